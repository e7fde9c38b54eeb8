import json
import os
import pty
import subprocess
import sys
import tarfile
import tracemalloc
from contextlib import suppress
from decimal import Decimal
from pathlib import Path

import numpy as np
import pytest

import batchloom as bl
from batchloom.cli import _convert, main
from sample_files import ARRAYS, WRITERS, X, need, rows_of, write

pytestmark = pytest.mark.usefixtures("in_empty_folder")


def converted(*arguments):
    assert main(["convert", *arguments[:1], "out", *arguments[1:]]) == 0
    return rows_of(bl.load("out"))


def refusal(capsys, *arguments):
    assert main(["convert", *arguments]) == 2
    return capsys.readouterr().err


@pytest.mark.parametrize("name", WRITERS)
def test_each_format(name, capsys):
    expected = write(name)
    assert converted(name) == expected
    assert capsys.readouterr().out.startswith("wrote 3 rows")


@pytest.mark.parametrize("columns", [["id", "x"], ["id,x"]])
def test_columns_choose_among_arrays_of_unequal_length(columns, capsys):
    np.savez("a.npz", **ARRAYS, x_test=X[:1])
    assert "--columns" in refusal(capsys, "a.npz", "out")
    assert converted("a.npz", "--columns", *columns) == ARRAYS


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("a;b\nx;1.234\n", ["--decimal", "."], {"a": ["x"], "b": [1.234]}),
        ("a;b\nx;1.234\n", ["--decimal", ","], {"a": ["x"], "b": [1234]}),
        ("0,1\n1,0\n1,1\n", ["--header"], {"0": [1, 1], "1": [0, 1]}),
        ("a;b|c\nd;e|f\n", ["--separator", "|"], {"a;b": ["d;e"], "c": ["f"]}),
        ("by,Ann\na,b\nx,1\ny,2\n", ["--skip", "1"], {"a": ["x", "y"], "b": [1, 2]}),
        ('s,n\n"a,1\n', ["--format", "tsv", "--separator", ","], {"s": ['"a'], "n": [1]}),
    ],
)
def test_each_question_is_settled_by_the_option_that_it_names(text, options, expected, capsys):
    Path("a.csv").write_text(text)
    assert options[0] in refusal(capsys, "a.csv", "out")
    assert converted("a.csv", *options) == expected


def test_what_no_array_holds_is_saved_as_text_and_reported(capsys):
    records = [{"words": ["a", "b"], "title": "c"}, {"words": [], "title": None}]
    Path("a.json").write_text(json.dumps(records))
    assert converted("a.json") == {"words": ['["a", "b"]', "[]"], "title": ["c", ""]}
    notes = capsys.readouterr().err
    assert "'words' is saved as JSON text" in notes
    assert "'title' is saved with empty strings" in notes


def test_decimals_and_the_json_in_shards_are_saved_as_text():
    need("pyarrow.parquet").write_table(
        need("pyarrow").table({"x": [Decimal("1.50")]}), "a.parquet"
    )
    assert converted("a.parquet") == {"x": ["1.50"]}
    Path("0.json").write_text('{"a": [1]}')
    with tarfile.open("a.tar", "w") as tar:
        tar.add("0.json")
    assert converted("a.tar", "--overwrite") == {"__key__": ["0"], "json": ['{"a": [1]}']}


def test_several_text_files_whose_numbers_differ_in_type():
    Path("a.csv").write_text("id,price\n1,2\n")
    Path("b.csv").write_text("price,id\n2.5,3\n")
    assert main(["convert", "a.csv", "b.csv", "out"]) == 0
    assert rows_of(bl.load("out")) == {"id": [1, 3], "price": [2, 2.5]}


@pytest.mark.parametrize(
    ("option", "expected"), [("--quotes", ["a,1\nb", "c"]), ("--no-quotes", ['"a', 'b"', "c"])]
)
def test_quotes_enclose_cells_or_are_text(option, expected):
    Path("a.csv").write_text('s,n\n"a,1\nb",2\nc,3\n')
    assert main(["convert", "a.csv", "out", option]) == 0
    assert rows_of(bl.load("out"))["s"] == expected


def test_only_a_saved_set_is_replaced_and_only_when_asked(capsys):
    write("plain.npz")
    write("x.npy")
    converted("plain.npz")
    assert "--overwrite" in refusal(capsys, "x.npy", "out")
    assert converted("x.npy", "--overwrite") == {"x": X}
    assert "holds the source" in refusal(capsys, "out", "out", "--overwrite")
    Path("mine").mkdir()
    Path("mine/notes").touch()
    assert "mine" in refusal(capsys, "x.npy", "mine", "--overwrite")
    assert Path("mine/notes").exists()


def test_a_fault_in_the_last_rows_leaves_all_as_it_was(capsys):
    write("x.npy")
    converted("x.npy")
    table = need("pyarrow").table({"id": [[]] * 100_000 + [[b"a"]]})
    need("pyarrow.parquet").write_table(table, "a.parquet")
    assert "bytes" in refusal(capsys, "a.parquet", "out", "--overwrite")
    assert sorted(each.name for each in Path().iterdir()) == ["a.parquet", "out", "x.npy"]
    assert rows_of(bl.load("out")) == {"x": X}


def _long_text(path, rows):
    line = '{"s": "%s"}\n' if path.suffix == ".jsonl" else "1,%s\n"
    path.write_text("".join(line % f"x{row:4000}" for row in range(rows)))


def _long_array(path, rows):
    np.savez_compressed(path, x=np.zeros((rows, 25_000), np.uint8))


@pytest.mark.parametrize(
    ("name", "writer"), [("a.csv", _long_text), ("a.jsonl", _long_text), ("a.npz", _long_array)]
)
def test_memory_does_not_grow_with_the_rows(name, writer, monkeypatch):
    arrow, held = need("pyarrow"), []

    def savable(*arguments, original=_convert._savable):
        held.append(arrow.total_allocated_bytes())  # which tracemalloc does not see
        return original(*arguments)

    monkeypatch.setattr(_convert, "_savable", savable)
    # Small blocks, since the thread that reads ahead may or may not hold one.
    monkeypatch.setattr("batchloom.io._csv.rows._BLOCK", 1 << 18)
    peaks = []
    for rows in (4000, 12_000):  # which differ by 32 MB or more
        writer(Path(name), rows)
        tracemalloc.start()
        assert main(["convert", name, "out", "--overwrite"]) == 0
        peaks.append(tracemalloc.get_traced_memory()[1] + max(held))
        tracemalloc.stop()
        assert all(len(column) == rows for column in bl.load("out").values())
    assert peaks[1] < 1.05 * peaks[0] + 2**20


def test_a_terminal_shows_a_progress_bar():
    Path("a.csv").write_text("a,b\n" + "".join(f"{n},{n}.5\n" for n in range(200_000)))
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "batchloom", "convert", "a.csv", "out"]
    shown = b""
    with subprocess.Popen(command, stderr=theirs, stdout=subprocess.DEVNULL) as process:
        os.close(theirs)
        with os.fdopen(ours, "rb", buffering=0) as terminal, suppress(OSError):
            while block := terminal.read(4096):
                shown += block
    assert process.returncode == 0
    assert b"%" in shown
    assert b"written" in shown
