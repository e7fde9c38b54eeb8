import os
import pickle
import struct
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import batchloom as bl
from batchloom.io import read_megatron
from megatron_files import CODES, write_megatron
from support import snapshots

LENGTHS = np.random.RandomState(0).randint(0, 30, 200)
TOKENS = np.arange(LENGTHS.sum()) % 127
MANY = 2**20 + 5  # from here on, offsets in a file are checked only as they are used


@pytest.fixture
def prefix(tmp_path):
    return write_megatron(tmp_path / "web.v2_text_document", LENGTHS, TOKENS)


def labelled(tokens):
    return {"x": tokens.replace(dtype="int64"), "y": tokens.replace(dtype="int64", shift=1)}


def overwrite(path, at, data):
    with Path(path).open("r+b") as file:
        file.seek(at)
        file.write(data)


@pytest.mark.parametrize("dtype", CODES)
def test_it_is_the_column_that_was_written(tmp_path, dtype):
    (tokens,) = read_megatron(write_megatron(tmp_path / "a", LENGTHS, TOKENS, dtype)).values()
    model = bl.Ragged(TOKENS.astype(dtype), np.cumsum([0, *LENGTHS]))
    assert tokens.values.dtype == dtype
    assert (tokens.offsets.tolist(), tokens[-1].tolist()) == (
        model.offsets.tolist(),
        model[-1].tolist(),
    )
    for plan in bl.Chunks(3, 16), bl.Chunks(3, 16, block=3), bl.Packed(3, 32), bl.Shuffled(7):
        ours, theirs = (bl.Loader(labelled(each), plan) for each in (tokens, model))
        assert ours.state_dict() == theirs.state_dict()
        assert snapshots(ours) == snapshots(theirs)


def test_a_file_that_megatron_wrote(tmp_path):
    """By IndexedDatasetBuilder of megatron-core 0.16: documents of two sequences and of one."""
    (tmp_path / "a.bin").write_bytes(bytes.fromhex("010002000300040050c30600"))
    (tmp_path / "a.idx").write_bytes(
        bytes.fromhex(
            "4d4d4944494458000001000000000000000803000000000000000300000000000000030000000100"
            "00000200000000000000000000000600000000000000080000000000000000000000000000000200"
            "0000000000000300000000000000"
        )
    )
    tokens = read_megatron(tmp_path / "a")["tokens"]
    assert [row.tolist() for row in tokens] == [[1, 2, 3], [4], [50_000, 6]]


def test_either_file_names_the_pair_and_an_empty_pair_opens(prefix, tmp_path):
    assert (
        len(read_megatron(f"{prefix}.bin")["tokens"])
        == len(read_megatron(f"{prefix}.idx")["tokens"])
        == 200
    )
    empty = read_megatron(write_megatron(tmp_path / "empty", []))
    assert list(bl.Loader(empty, bl.Chunks(2, 4))) == []


def test_it_pickles_as_paths_and_saves(prefix, tmp_path):
    data = labelled(read_megatron(prefix)["tokens"])
    expected = snapshots(bl.Loader(data, bl.Chunks(3, 16)))
    assert len(pickle.dumps(data["x"])) < 8 * len(LENGTHS)
    bl.save(tmp_path / "set", data)
    for copy in pickle.loads(pickle.dumps(data)), bl.load(tmp_path / "set"):
        assert snapshots(bl.Loader(copy, bl.Chunks(3, 16))) == expected


def test_nothing_is_copied_or_listed(tmp_path):
    prefix = write_megatron(tmp_path / "a", np.full(MANY, 3), repeats=2)
    bl.save(tmp_path / "set", labelled(read_megatron(prefix)["tokens"]))
    for read in (
        lambda: labelled(read_megatron(prefix)["tokens"]),
        lambda: bl.load(tmp_path / "set"),
    ):
        tracemalloc.start()
        try:
            loader = bl.Loader(read(), bl.Chunks(64, 2048), threads=1)
            next(iter(loader)), loader.state_dict(), loader.spec(), loader.report()
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
        assert peak < 6 * 2 * MANY


@pytest.mark.parametrize(
    ("suffix", "damage", "message"),
    [
        ("bin", lambda path: os.truncate(path, 100), "is cut short, or does not belong to"),
        ("bin", lambda path: os.truncate(path, 10**6), "bin does not belong to"),
        ("bin", os.remove, "No such file"),
        ("idx", os.remove, "No such file"),
        ("idx", lambda path: os.truncate(path, 0), "is cut short"),
        ("idx", lambda path: os.truncate(path, 900), "is cut short: it has 900 bytes"),
        ("idx", lambda path: os.truncate(path, 10**6), "is damaged"),
        ("idx", lambda path: overwrite(path, 0, b"TNTIDX\0\0"), "not a Megatron index"),
        ("idx", lambda path: overwrite(path, 9, b"\2"), "version 2"),
        ("idx", lambda path: overwrite(path, 17, b"\7"), "dtype code 7"),
        ("idx", lambda path: overwrite(path, 17, b"\4"), "tokens of int32, but lies from byte"),
        ("idx", lambda path: overwrite(path, 18, b"\xff" * 8), "is cut short"),
        ("idx", lambda path: overwrite(path, 34 + 4 * 7, b"\x63"), "sequence 7 has 99 tokens"),
    ],
)
def test_a_bad_file_is_named(prefix, suffix, damage, message):
    damage(f"{prefix}.{suffix}")
    with pytest.raises(OSError, match=message) as error:
        read_megatron(prefix)
    assert f"{prefix}.{suffix}" in str(error.value)


@pytest.mark.parametrize("position", [-2, 0, 6 * 500_000 + 1, 2**62])
def test_damage_deep_inside_a_large_index_is_found_when_it_is_read(tmp_path, position):
    prefix = write_megatron(tmp_path / "a", np.full(MANY, 3))
    overwrite(f"{prefix}.idx", 34 + 4 * MANY + 8 * 500_000, struct.pack("<q", position))
    data = read_megatron(prefix)
    with pytest.raises(ValueError, match="column 'tokens': the offsets of row 499999 are damaged"):
        bl.Loader(data, bl.Chunks(2, 64))
    loader = bl.Loader(data, bl.Chunks(1, 30, shuffle=False, block=1001), threads=1)
    loader.seek(0, 49_999)
    with pytest.raises(ValueError, match="column 'tokens': the offsets of row"):
        next(iter(loader))
    with pytest.raises(ValueError, match=r"sequence 500000 |offsets\[50000[01]\]"):
        bl.Loader(data, bl.Packed(2, 64))
