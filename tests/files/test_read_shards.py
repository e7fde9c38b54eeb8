"""Shards and partitions read as one file would, with one rule for nulls in every format."""

import json
from pathlib import Path

import numpy as np
import pytest

import batchloom as bl
from batchloom.cli import main
from batchloom.io import read
from sample_files import need, rows_of, write_encrypted

pa, pandas = need("pyarrow"), need("pandas")
pytestmark = pytest.mark.usefixtures("in_empty_folder")

NAN = np.nan
FORMATS = ["csv", "jsonl", "parquet", "arrow"]


def write_table(name, columns):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".jsonl":
        path.write_text("\n".join(map(json.dumps, pa.table(columns).to_pylist())))
    elif path.suffix == ".csv":
        pandas.DataFrame(columns, dtype=object).to_csv(path, index=False)
    elif path.suffix == ".parquet":
        need("pyarrow.parquet").write_table(pa.table(columns), path)
    else:
        with pa.ipc.new_stream(name, pa.table(columns).schema) as writer:
            writer.write_table(pa.table(columns), max_chunksize=1)


def assert_reads(path, expected, **options):
    """`convert` too, which must know each type before its first chunk."""
    np.testing.assert_equal(rows_of(read(path, **options)), expected)
    if not options:
        assert main(["convert", path, "out"]) == 0
        np.testing.assert_equal(rows_of(bl.load("out")), expected)


@pytest.mark.parametrize("suffix", FORMATS)
def test_a_missing_number_or_boolean_is_nan(suffix):
    table = {"id": [5, 6], "n": [1, None], "ok": [True, None], "x": [0.5, None]}
    write_table(f"a.{suffix}", table)
    assert_reads(f"a.{suffix}", {"id": [5, 6], "n": [1, NAN], "ok": [1, NAN], "x": [0.5, NAN]})


@pytest.mark.parametrize(
    "kind", [pa.timestamp("ms"), pa.date32(), pa.duration("us"), pa.time32("ms")], ids=str
)
def test_a_missing_time_is_nat(kind):
    write_table("a.parquet", {"t": pa.array([7, None], kind)})
    write_table("b.parquet", {"t": pa.array([7], kind)})
    times, whole = np.asarray(read("a.parquet")["t"]), np.asarray(read("b.parquet")["t"])
    assert (times.dtype, times[0], np.isnat(times[1])) == (whole.dtype, whole[0], True)


def test_a_nan_in_the_arrays_of_pandas():
    arrays = [np.array([1, NAN], "f4"), np.array([2], "f4")]
    pandas.DataFrame({"x": arrays}).to_parquet("a.parquet")
    assert_reads("a.parquet", {"x": [[1, NAN], [2]]})
    assert read("a.parquet")["x"][0].dtype == np.float32


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ({"x": [1]}, {"x": [2.5]}, {"x": [1, 2.5]}),
        ({"x": [None]}, {"x": [2]}, {"x": [NAN, 2]}),
        ({"x": [1]}, {"x": [None]}, {"x": [1, NAN]}),
        ({}, {"x": [2]}, {"x": [NAN, 2]}),
        ({"x": [1]}, {"y": [2]}, {"x": [1, NAN], "y": [NAN, 2]}),
    ],
)
def test_shards_that_differ(suffix, first, second, expected):
    write_table(f"set/part-0.{suffix}", {"id": [5], **first})
    write_table(f"set/part-1.{suffix}", {**second, "id": [6]})
    assert_reads("set", {"id": [5, 6], **expected})
    assert_reads("set", {"id": [5, 6]}, columns=["id"])


@pytest.mark.parametrize("suffix", FORMATS[1:])
@pytest.mark.parametrize(
    ("first", "second"),
    [
        (2**62 + 1, 0.5),
        (2**62 + 1, None),
        (1, "a"),
        (None, "a"),
        ([], [1]),
        ([1], None),
        (["a"], []),
    ],
)
def test_shards_keep_each_value(suffix, first, second):
    write_table(f"set/a.{suffix}", {"x": [first]})
    write_table(f"set/b.{suffix}", {"x": [second]})
    assert repr(rows_of(read("set"))["x"]) == repr([first, second])
    assert main(["convert", "set", "out"]) == 0


def test_arrow_types_that_one_file_would_absorb():
    narrow = {"n": pa.array([1], "int8"), "s": pa.array(["a"]).dictionary_encode(), "m": [{"a": 1}]}
    wide = {"n": [300], "s": pa.array(["b"], "large_string"), "m": [{"a": 2, "b": 3}]}
    write_table("set/a.parquet", narrow)
    write_table("set/b.parquet", wide)
    assert_reads("set", {"n": [1, 300], "s": ["a", "b"], "m.a": [1, 2], "m.b": [NAN, 3]})


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize(
    ("month", "expected"),
    [("01", ["12", "01"]), ("1", [12, 1]), ("__HIVE_DEFAULT_PARTITION__", [12, NAN])],
)
def test_partitions_have_one_type(suffix, month, expected):
    write_table(f"set/year=2023/month=12/part.{suffix}", {"x": [5]})
    write_table(f"set/year=2024/month={month}/part.{suffix}", {"x": [6]})
    assert_reads("set", {"x": [5, 6], "year": [2023, 2024], "month": expected})
    assert_reads("set", {"year": [2023, 2024]}, columns=["year"])
    assert_reads(f"set/year=2023/month=12/part.{suffix}", {"x": [5]}, columns=["x"])


def test_what_a_writer_marks_as_no_part_of_the_table():
    write_table("set/part-0.parquet", {"x": [5]})
    write_table("set/_temporary/0/part-1.parquet", {"x": [6]})
    write_table("set/_copy.parquet", {"x": [7]})
    assert_reads("set", {"x": [5]})


@pytest.mark.parametrize(
    ("log", "folder", "name"),
    [
        ("_delta_log/0.json", "", "Delta"),
        ("_delta_log/0.json", "year=1", "Delta"),
        ("metadata/v1.metadata.json", "data", "Iceberg"),
        (".hoodie/hoodie.properties", "", "Hudi"),
        ("_spark_metadata/0", "", "Spark"),
    ],
)
def test_a_table_whose_log_says_which_rows_are_live(log, folder, name):
    write_table(Path("set", folder, "old.parquet"), {"x": [5]})
    Path("set", log).parent.mkdir()
    Path("set", log).write_text("{}")
    for path in ("set", f"set/{folder}", "set/**/*.parquet"):
        with pytest.raises(ValueError, match=name):
            read(path)


@pytest.mark.parametrize("plaintext_footer", [True, False])
@pytest.mark.parametrize("path", ["set", "set/1.parquet"])
def test_an_encrypted_file_is_refused(path, plaintext_footer):
    write_table("set/0.parquet", {"open": [0], "secret": [0]})
    write_encrypted("set/1.parquet", plaintext_footer=plaintext_footer)
    with pytest.raises((OSError, ValueError), match=r"1\.parquet.* encrypted"):
        read(path)


def test_a_clone_from_the_hub():
    write_table("set/data/train-00000-of-00002.parquet", {"x": [5]})
    write_table("set/data/train-00001-of-00002.parquet", {"x": [6]})
    Path("set/README.md").touch()
    assert_reads("set", {"x": [5, 6]})
    write_table("set/data/test-00000-of-00001.parquet", {"x": [7]})
    with pytest.raises(ValueError, match=r"splits 'test', 'train'; .* as in set/data/\*test\*"):
        read("set")
    assert rows_of(read("set/data/*test*")) == {"x": [7]}
    assert rows_of(read("set/*/train-*.parquet")) == {"x": [5, 6]}
    with pytest.raises(FileNotFoundError, match=r"no file matches set/\*\.csv"):
        read("set/*.csv")
