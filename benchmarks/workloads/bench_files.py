"""Reading tables in text, and converting one that is larger than memory."""

import gzip
import json
import shutil
import subprocess
import sys
import time
from functools import partial

import numpy as np
import pytest

import batchloom as bl
from harness.race import OURS, Target

pytestmark = pytest.mark.unscaled

_SLOWEST = 1 / 1.5  # of the peer's speed
# Not ru_maxrss, which a process inherits from its parent.
_CONVERT = """
import pathlib, sys
from batchloom.cli import main
assert main(["convert", *sys.argv[1:]]) == 0
print(pathlib.Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
"""


def write_floats(path, rows):
    values = np.random.default_rng(0).normal(size=(rows, 20))
    pytest.importorskip("pandas").DataFrame(values).add_prefix("x").to_csv(path, index=False)


def write_tokens(path, rows):
    random = np.random.default_rng(0)
    lists = (
        random.integers(0, 50_000, length).tolist() for length in random.integers(20, 500, rows)
    )
    path.write_text("".join(json.dumps({"input_ids": each}) + "\n" for each in lists))


def once(read):
    """A contender whose epoch is one batch: the whole file."""
    return lambda: lambda: (read() for _ in range(1))


@pytest.mark.parametrize("table", ["adult", "floats"])
def test_read_csv(race, request, tmp_path, table):
    pandas, path = pytest.importorskip("pandas"), tmp_path / "table.csv"
    if table == "adult":
        packed = request.getfixturevalue("reference") / "data/tabular/adult.csv.gz"
        header, _, rows = gzip.decompress(packed.read_bytes()).partition(b"\n")
        path.write_bytes(header + b"\n" + 2 * rows)
    else:
        write_floats(path, 50_000)
    expected = pandas.read_csv(path, float_precision="round_trip")

    def check(name, tables):
        (columns,) = tables
        if OURS in name:
            (batch,) = bl.Loader(columns, bl.Sequential(len(expected)))
            assert all(list(batch[each]) == expected[each].tolist() for each in expected)
        assert list(columns) == list(expected), name

    race.run(
        {OURS: once(partial(bl.io.read, path)), "pandas": once(partial(pandas.read_csv, path))},
        batches=1,
        batch_bytes=path.stat().st_size,
        check=check,
        targets=[Target(_SLOWEST, "pandas")],
    )


def test_read_json_lines(race, tmp_path):
    path = tmp_path / "tokens.jsonl"
    write_tokens(path, 10_000)

    def load_each_line():
        with path.open() as file:
            return [json.loads(line) for line in file]

    expected = [row["input_ids"] for row in load_each_line()]

    def check(name, tables):
        (table,) = tables
        rows = table["input_ids"] if OURS in name else [row["input_ids"] for row in table]
        assert [list(rows[at]) for at in range(len(rows))] == expected, name

    race.run(
        {OURS: once(partial(bl.io.read, path)), "json.loads": once(load_each_line)},
        batches=1,
        batch_bytes=path.stat().st_size,
        check=check,
        targets=[Target(_SLOWEST, "json.loads")],
    )


@pytest.mark.parametrize(
    ("name", "write", "rows"),
    [("a.csv", write_floats, 50_000), ("a.jsonl", write_tokens, 10_000)],
    ids=["csv", "jsonl"],
)
def test_read_ten_times_the_rows(race, tmp_path, name, write, rows):
    path = tmp_path / name
    write(path, rows)

    def seconds(count, reads):
        """The tables are kept, so that ten short reads need as much new memory as a long one."""
        start = time.process_time()
        tables = [bl.io.read(path) for _ in range(reads)]
        assert {len(each) for table in tables for each in table.values()} == {count}
        return (time.process_time() - start) / reads

    seconds(rows, 1)  # which imports the libraries
    few = seconds(rows, 10)
    repeat_rows(path, 10)
    ratio = race.measure(partial(seconds, 10 * rows, 1)) / few
    race.record("its CPU time, against a tenth of the rows", ratio, at_most=11, unit="x")


def repeat_rows(path, times):
    rows = path.read_bytes().partition(b"\n")[2] if path.suffix == ".csv" else path.read_bytes()
    with path.open("ab") as file:
        for _ in range(times - 1):
            file.write(rows)


# Most of a cap goes to the interpreter and the libraries that the format imports.
@pytest.mark.parametrize(
    ("name", "write", "rows", "cap"),
    [("a.csv", write_floats, 50_000, 176 << 20), ("a.jsonl", write_tokens, 10_000, 64 << 20)],
    ids=["csv", "jsonl"],
)
def test_convert_ten_times_its_memory(race, tmp_path, name, write, rows, cap):
    if sys.platform != "linux":
        pytest.skip("only Linux tells a process its own peak memory")
    path, folder = tmp_path / name, tmp_path / "set"
    write(path, rows)
    times = 10 * cap // path.stat().st_size + 1
    repeat_rows(path, times)
    command = [sys.executable, "-c", _CONVERT, path, folder]
    peak = 1024 * int(race.measure(lambda: subprocess.check_output(command)).split()[-1])
    assert {len(each) for each in bl.load(folder).values()} == {times * rows}
    race.record(
        "the file's size over its peak memory", path.stat().st_size / peak, at_least=10, unit="x"
    )
    path.unlink()
    shutil.rmtree(folder)
