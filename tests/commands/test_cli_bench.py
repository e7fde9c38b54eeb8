import importlib.util
import json

import numpy as np
import pytest

import batchloom as bl
from batchloom.cli import main
from batchloom.cli._bench import check
from sample_files import WRITERS, write

HAS_TORCH = importlib.util.find_spec("torch") is not None


def bench(capsys, *arguments):
    status = main(["bench", "--seconds", "0.02", *map(str, arguments)])
    return status, *capsys.readouterr()


def test_a_generated_table(capsys):
    status, table, progress = bench(capsys)
    assert status == 0
    assert "1,000,000 rows" in table
    assert "3,907, all equal" in table
    assert ("torch DataLoader" in table) == HAS_TORCH
    assert "checking" in progress


@pytest.mark.parametrize("options", [[], ["--mmap", "--threads", "2"]])
def test_files_to_json(capsys, tmp_path, options):
    np.save(tmp_path / "x.npy", np.asfortranarray(np.full((100, 3), np.nan, ">f4")))
    np.savez_compressed(tmp_path / "more.npz", index=np.arange(100), x=np.ones(100, bool))
    paths = [tmp_path / "x.npy", tmp_path / "more.npz"]
    status, output, _ = bench(capsys, *paths, "--json", "--batch-size", 8, *options)
    result = json.loads(output)
    assert (status, result["rows"], result["checked_batches"]) == (0, 100, 13)
    assert list(result["columns"].values()) == [">f4[3]", "int64[]", "bool[]"]
    assert len(result["results"]) == (4 if HAS_TORCH else 2)
    assert all(entry["rows_per_second"] > 0 for entry in result["results"])


@pytest.mark.usefixtures("in_empty_folder")
@pytest.mark.parametrize("name", WRITERS)
def test_each_format_beside_the_usual_way_to_load_it(capsys, name):
    expected = write(name)
    status, output, errors = bench(capsys, name, "--json", "--batch-size", 2, "--threads", 1)
    assert status == 0, errors
    result = json.loads(output)
    assert (result["rows"], result["columns"].keys()) == (3, expected.keys())
    assert result["checked_batches"] >= 2
    assert [each["name"] == "batchloom" for each in result["results"]] == [True, False] * (
        1 + HAS_TORCH
    )


def test_a_saved_set_of_graphs_and_of_columns_with_options(capsys, tmp_path):
    graphs = [
        {"nodes": [[1.5]] * size, "senders": [0], "receivers": [size - 1], "marked": [size - 1]}
        for size in (1, 3, 2)
    ]
    data = {
        "graph": bl.Graphs.from_list(graphs, index_fields=["marked"], graph_index=True),
        "cast": bl.Cast(np.arange(3), "float32"),
        "tokens": bl.Ragged(np.arange(7), [0, 2, 4, 7], shift=1, pad_value=-1, pad_side="left"),
    }
    bl.save(tmp_path / "set", data)
    status, output, _ = bench(capsys, tmp_path / "set", "--batch-size", 2)
    assert status == 0
    assert "graph graphs, cast int64[], tokens sequences of int64" in output


@pytest.mark.parametrize("path", ["tabular/adult.csv.gz", "images/coco/train"])
def test_real_data_as_it_is(capsys, reference, path):
    status, output, _ = bench(capsys, reference / "data" / path, "--batch-size", 4)
    assert status == 0
    assert "by hand" in output


def test_data_that_torch_cannot_hold(capsys, tmp_path):
    np.save(tmp_path / "names.npy", np.array(["a", "bc"]))
    status, output, _ = bench(capsys, tmp_path / "names.npy")
    assert status == 0
    assert "DataLoader was left out" in output


def test_the_check_notices_a_wrong_batch(capsys, tmp_path, monkeypatch):
    np.save(tmp_path / "x.npy", np.arange(100))
    real = check.Permutation
    monkeypatch.setattr(check, "Permutation", lambda n, epoch: real(n, seed=1))
    status, output, errors = bench(capsys, tmp_path / "x.npy")
    assert (status, output) == (1, "")
    assert "column 'x' is wrong in batch 1" in errors


def _cut_short(path, save):
    with path.open("wb") as file:
        save(file, np.arange(1000))
        file.truncate(500)


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda path: None, "No such file"),
        (lambda path: path.mkdir(), "It holds nothing"),
        (lambda path: path.write_text("1,2\n"), "bad.npy is not a .npy or .npz file"),
        (lambda path: path.touch(), "bad.npy is not a .npy or .npz file"),
        (lambda path: _cut_short(path, np.save), "cannot read"),
        (lambda path: _cut_short(path, np.savez), "cannot read"),
        (lambda path: np.save(path, np.array([None])), "Object arrays"),
        (lambda path: np.save(path, 1.0), "not a single value"),
        (lambda path: np.save(path, np.zeros(0)), "no rows"),
    ],
)
def test_bad_files(capsys, tmp_path, write, message):
    write(tmp_path / "bad.npy")
    status, output, errors = bench(capsys, tmp_path / "bad.npy")
    assert (status, output) == (2, "")
    assert message in errors
