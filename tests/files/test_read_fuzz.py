"""`io.read` on mutations of valid files. What it accepts agrees with the format's own library."""

import csv
import io
import json
import logging
import re
import zipfile
from pathlib import Path

import numpy as np
import pytest

from batchloom.io import read
from fuzzing import Parser, survives_mutations
from sample_files import rows_of, write

pytestmark = [
    pytest.mark.usefixtures("in_empty_folder"),
    pytest.mark.filterwarnings("ignore:Reading `.npy` or `.npz` file required additional"),
]


def same(value, original):
    original = None if isinstance(original, dict) else original  # whose keys are other columns
    if isinstance(value, list) and isinstance(original, list) and value != original:
        return len(value) == len(original) and all(map(same, value, original))
    return value == original or (value != value and (original is None or original != original))


def test_tables_in_text(caplog):
    pytest.importorskip("pyarrow")  # since a mutation may begin as its files do
    caplog.set_level(logging.INFO, "batchloom")

    def read_table(name):
        caplog.clear()
        return rows_of(read(name))

    def check(rows, data):
        if caplog.messages != ["a.csv: separated by commas, with names in line 1"]:
            return
        text = io.StringIO(data.decode("utf-8-sig").rstrip("\x1a"), newline="")
        text.readline()
        records = list(csv.reader(text))
        for values, cells in zip(rows.values(), zip(*records, strict=False), strict=False):
            for value, cell in zip(values, cells, strict=True):
                if isinstance(value, bool):
                    assert str(value).lower() == cell.strip().lower()
                else:
                    plain = cell if isinstance(value, str) else re.sub(r"[\s,']", "", cell)
                    assert same(value, type(value)(plain))

    samples = [
        b'id,text,share,ok\n9007199254740993,"a, ""b""",0.5,true\n2,"c\nd",1e3,false\n',
        b"a,b\n1,2\n3,4\n5,6\n",
        "Title;\n\nname;price\né;1.234,5\nb;\n".encode("utf-16"),
        b'# x y\n1 "a b"\n3 c\n',
        b'text\tn\n"a\t1\nb\t2\n',
    ]
    survives_mutations(Parser("a.csv", samples, read_table, check))


def test_json_lines():
    def check(rows, data):
        try:
            records = [json.loads(line) for line in data.splitlines() if line.strip()]
        except ValueError:  # such as two records in one line
            return
        for name in rows.keys() & {"id", "ids", "text", "share"}:
            originals = [each.get(name) if isinstance(each, dict) else None for each in records]
            assert all(same(*pair) for pair in zip(rows[name], originals, strict=True))

    sample = b'{"id": 1, "ids": [1, 2], "text": "a\\n", "share": 0.5, "m": {"a": [[1], [2]]}}\n'
    sample += b'{"id": 2, "ids": [], "text": "b", "share": 7, "m": {"a": []}}\n'
    survives_mutations(Parser("a.jsonl", [sample], lambda name: rows_of(read(name)), check))


JSON_TABLES = {  # a sample, and where its column of some name is
    "records": (
        b'[{"a": 1, "b": [1.5]}, {"a": 2, "b": [2, 3]}]',
        lambda t, n: [r.get(n) for r in t],
    ),
    "lists": (b'{"a": [1, 2], "b": ["x", null], "version": 1}', lambda t, n: t[n]),
    "split": (
        b'{"columns": ["a", "b"], "data": [[1, 2], [3, 4]]}',
        lambda t, n: [row[t["columns"].index(n)] for row in t["data"]],
    ),
    "columns": (
        b'{"a": {"0": 1, "1": 2}, "b": {"0": true, "1": false}}',
        lambda t, n: list(t[n].values()),
    ),
}


@pytest.mark.parametrize(("sample", "column_of"), JSON_TABLES.values(), ids=JSON_TABLES)
def test_json(sample, column_of):
    compared = set()

    def check(rows, data):
        assert len(set(map(len, rows.values()))) == 1
        try:
            table = json.loads(data)
        except ValueError:  # such as two values, which are then two rows
            return
        for name in rows.keys() & {"a", "b"}:
            assert same(rows[name], column_of(table, name))
            compared.add(data)

    survives_mutations(Parser("a.json", [sample], lambda name: rows_of(read(name)), check))
    assert len(compared) > 10


def without_checksum(name, key):
    """NumPy's reading of a stored member. Checking the sum of a mapped one would read it all."""
    with zipfile.ZipFile(name) as archive:
        member = archive.getinfo(f"{key}.npy" if f"{key}.npy" in archive.namelist() else key)
        del member.CRC
        with archive.open(member) as file:
            return np.lib.format.read_array(file)


@pytest.mark.parametrize("name", ["x.npy", "plain.npz", "packed.npz", "arrays.safetensors"])
def test_files_of_arrays(name):
    write(name)

    def check(columns, _):
        if name.endswith(".safetensors"):
            originals = pytest.importorskip("safetensors.numpy").load_file(name)
        elif name == "plain.npz":
            originals = {key: without_checksum(name, key) for key in columns}
        elif name == "packed.npz":
            with np.load(name) as archive:
                originals = {key: archive[key] for key in columns}
        else:
            originals = {"x": np.load(name)}
        for key, column in columns.items():
            assert (column.dtype, column.shape) == (originals[key].dtype, originals[key].shape)
            assert column.tobytes() == originals[key].tobytes()

    survives_mutations(Parser(name, [Path(name).read_bytes()], read, check))
