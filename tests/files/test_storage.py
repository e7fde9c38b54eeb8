import contextlib
import json
import os
import subprocess
import sys

import numpy as np
import pytest

import batchloom as bl
from support import numbered, real_frames, run_script, snapshots


def piece(first, count):
    rows = np.arange(first, first + count)
    return {
        "a/b": np.asfortranarray(rows[:, None].repeat(3, 1).astype(">f4")),
        "ragged": bl.Ragged.from_list(
            [np.full(row % 4, 1.0 * row) for row in rows], pad_value=np.nan
        ),
        "records": rows.astype("i2,U3"),
    }


def whole(data):
    return snapshots(bl.Loader(data, bl.Shuffled(4)))


def test_pieces_are_appended_into_plain_mapped_files(tmp_path):
    bl.save(tmp_path / "new/data", (piece(first, 5) for first in range(0, 20, 5)))
    loaded = bl.load(tmp_path / "new/data")
    assert whole(loaded) == whole(piece(0, 20))
    assert isinstance(loaded["a/b"], np.memmap)
    assert not loaded["ragged"].values.flags.writeable
    shapes = [np.load(path).shape for path in sorted(tmp_path.glob("new/data/*.npy"))]
    assert shapes == [(20, 3), (30,), (21,), (20,)]


def test_zero_rows_and_a_slice_of_offsets(tmp_path):
    column = numbered([1, 2, 3])
    bl.save(tmp_path / "slice", {"x": bl.Ragged(column.values, column.offsets[1:3])})
    assert real_frames(next(iter(bl.Loader(bl.load(tmp_path / "slice"), bl.Shuffled(1))))) == [
        [2000, 2001]
    ]
    bl.save(tmp_path / "none", {"x": np.empty((0, 3)), "y": numbered([])})
    assert whole(bl.load(tmp_path / "none")) == []


def test_dtypes_that_numpy_lacks(tmp_path):
    torch, ml_dtypes = pytest.importorskip("torch"), pytest.importorskip("ml_dtypes")
    bl.save(
        tmp_path, {"t": torch.arange(3).bfloat16(), "n": np.arange(3).astype(ml_dtypes.bfloat16)}
    )
    loaded = bl.load(tmp_path)
    assert (loaded["t"].dtype, loaded["n"].dtype) == (torch.bfloat16, ml_dtypes.bfloat16)
    assert loaded["t"].tolist() == loaded["n"].tolist() == [0, 1, 2]


def test_a_failed_save_leaves_the_old_data_and_nothing_else(tmp_path):
    bl.save(tmp_path / "data", piece(0, 5))
    mapped = bl.load(tmp_path / "data")
    with pytest.raises(FileExistsError, match="overwrite=True"):
        bl.save(tmp_path / "data", piece(5, 5))
    with pytest.raises(ValueError, match=r"column 'x' of chunk 1: its dtype is int64, .*chunk 0"):
        bl.save(tmp_path / "data", [{"x": [1.0]}, {"x": [1]}], overwrite=True)
    assert [path.name for path in tmp_path.iterdir()] == ["data"]
    assert whole(bl.load(tmp_path / "data")) == whole(piece(0, 5))

    bl.save(tmp_path / "data", piece(5, 5), overwrite=True)
    assert whole(bl.load(tmp_path / "data")) == whole(piece(5, 5))
    assert whole(mapped) == whole(piece(0, 5))


def test_overwrite_spares_a_folder_with_other_files(tmp_path):
    bl.save(tmp_path, {"x": [1]})
    (tmp_path / "notes.txt").touch()
    with pytest.raises(FileExistsError):
        bl.save(tmp_path, {"x": [2]}, overwrite=True)


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: os.truncate(path, path.stat().st_size - 1),
        lambda path: os.truncate(path, 20),
        lambda path: os.truncate(path, path.stat().st_size + 8),
        lambda path: np.save(path, np.arange(4)),
        lambda path: np.save(path, np.arange(3.0)),
        lambda path: np.save(path, np.array([None] * 3)),
        lambda path: path.unlink(),
    ],
)
def test_a_damaged_file_is_refused_by_name(tmp_path, damage):
    bl.save(tmp_path, {"x": np.arange(3)})
    (path,) = tmp_path.glob("*.npy")
    damage(path)
    with pytest.raises(OSError, match=path.name):
        bl.load(tmp_path)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 3', '"version": 99', "needs a newer batchloom"),
        ('"rows": 3', '"rows": 4', "column 'x': it has 3 rows"),
        ('"file": "', '"file": "../', "not inside the folder"),
        ('"array"', '"video"', "does not know"),
        ('"parts"', '"pats"', "damaged"),
        ("{", "", "manifest.json"),
    ],
)
def test_a_damaged_manifest(tmp_path, old, new, message):
    bl.save(tmp_path, {"x": np.arange(3)})
    path = tmp_path / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text())).replace(old, new))
    with pytest.raises(ValueError, match=message):
        bl.load(tmp_path)


def start(source, *arguments):
    command = [sys.executable, "-c", f"import sys, numpy as np, batchloom as bl\n{source}"]
    pipes = dict.fromkeys(["stdin", "stdout"], subprocess.PIPE)
    return subprocess.Popen([*command, *map(str, arguments)], text=True, **pipes)


def test_loads_during_overwrites_give_one_whole_save(tmp_path):
    folder, names = tmp_path / "data", "abcdefghijkl"
    bl.save(folder, dict.fromkeys(names, np.zeros(1, int)))
    seen = set()
    with start(
        f"for n in range(25): bl.save(sys.argv[1], dict.fromkeys({names!r}, [n]), overwrite=True)",
        folder,
    ) as saver:
        while saver.poll() is None:
            with contextlib.suppress(OSError):
                seen.add(frozenset(int(column[0]) for column in bl.load(folder).values()))
    assert saver.returncode == 0
    assert len(seen) > 1
    assert {len(saves) for saves in seen} == {1}


def test_a_load_that_an_overwrite_interrupts_starts_again(tmp_path, monkeypatch):
    bl.save(tmp_path, {"a": [1], "b": [1]})
    read_magic = np.lib.format.read_magic

    def overwrite_first(file):
        monkeypatch.undo()
        bl.save(tmp_path, {"a": [2], "b": [2]}, overwrite=True)
        return read_magic(file)

    monkeypatch.setattr(np.lib.format, "read_magic", overwrite_first)
    assert [column[0] for column in bl.load(tmp_path).values()] == [2, 2]


RANK = """
def chunks():
    print(flush=True)
    input()
    yield dict.fromkeys("ab", [int(sys.argv[2])])
try:
    bl.save(sys.argv[1], chunks(), overwrite=True)
except FileExistsError as error:
    print(error)
"""


@pytest.mark.parametrize("over_older_data", [False, True])
def test_one_of_the_ranks_that_save_to_a_folder_wins(tmp_path, over_older_data):
    folder = tmp_path / "data"
    if over_older_data:
        bl.save(folder, {"old": [0]})
    ranks = [start(RANK, folder, rank) for rank in range(3)]
    for rank in ranks:
        rank.stdout.readline()
    for rank in ranks:
        print(file=rank.stdin, flush=True)
    said = [rank.communicate()[0] for rank in ranks]
    assert [rank.returncode for rank in ranks] == [0, 0, 0]
    assert sum("another process wrote to" in each and "one rank" in each for each in said) == 2
    assert [column[0] for column in bl.load(folder).values()] == [said.index("")] * 2
    assert [path.name for path in tmp_path.iterdir()] == ["data"]
    with pytest.raises(FileExistsError, match="one rank"):
        bl.save(folder, {"late": [0]})


def test_overwrite_spares_a_file_that_appears_during_the_save(tmp_path):
    def chunks():
        (tmp_path / "notes.txt").touch()
        yield {"x": [2]}

    bl.save(tmp_path, {"x": [1]})
    os.utime(tmp_path, (0, 0))
    with pytest.raises(FileExistsError, match="during this save"):
        bl.save(tmp_path, chunks(), overwrite=True)
    assert (tmp_path / "notes.txt").exists()
    assert bl.load(tmp_path)["x"][0] == 1


def test_more_parts_than_a_process_may_have_open_files(tmp_path):
    script = """
        import pickle, resource
        resource.setrlimit(resource.RLIMIT_NOFILE, (32, 32))
        bl.save("data", {"x": bl.Concat([np.full((1, 999), part) for part in range(40)])})
        sent = pickle.dumps(bl.Loader(bl.load("data"), bl.Sequential(40)))
        (batch,) = pickle.loads(sent)
        print(len(sent) < 20_000, batch["x"][:, -1].tolist() == list(range(40)))
    """
    assert run_script(script, cwd=tmp_path).split() == ["True", "True"]
