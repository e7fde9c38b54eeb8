"""Each of Arrow's types gives the rows that Arrow itself gives."""

import datetime
import decimal
from pathlib import Path

import numpy as np
import pytest

import batchloom as bl
from arrow_tables import in_chunks, pickled, rows_of

pa = pytest.importorskip("pyarrow")

ROWS = 41
NUMBERS = list(range(ROWS))
LISTS = [list(range(row, row + row % 5)) for row in NUMBERS]
WORDS = [f"{'é' * (row % 20)}{row % 7}" * (row % 3) for row in NUMBERS]
BYTES = [word.encode() for word in WORDS]
PAIRS = [[row, -row] for row in NUMBERS]
FRAMES = [[[value, -value] for value in each] for each in LISTS]
FLAGS = [[value % 3 == 0 for value in each] for each in LISTS]

CASES = {
    **{name: (NUMBERS, pa.type_for_alias(name)) for name in ["int8", "uint16", "int32", "uint64"]},
    "float32": ([row / 4 for row in NUMBERS], pa.float32()),
    "float64": ([row / 3 for row in NUMBERS], pa.float64()),
    "bool": ([row % 3 == 1 for row in NUMBERS], pa.bool_()),
    "date": ([datetime.date(1960 + row, 1, 2) for row in NUMBERS], pa.date32()),
    "timestamp": ([datetime.datetime(2000, 1, 1, 0, row) for row in NUMBERS], pa.timestamp("ms")),
    "duration": ([datetime.timedelta(row) for row in NUMBERS], pa.duration("s")),
    "fixed list": (PAIRS, pa.list_(pa.int16(), 2)),
    "fixed list of none": ([[]] * ROWS, pa.list_(pa.int16(), 0)),
    "fixed matrix": ([[pair] * 3 for pair in PAIRS], pa.list_(pa.list_(pa.int8(), 2), 3)),
    "fixed flags": (
        [[row % 2 == 0, row % 3 == 0, True] for row in NUMBERS],
        pa.list_(pa.bool_(), 3),
    ),
    "list": (LISTS, pa.list_(pa.int32())),
    "large list": (LISTS, pa.large_list(pa.float64())),
    "list view": (LISTS, pa.list_view(pa.int32())),
    "list of flags": (FLAGS, pa.list_(pa.bool_())),
    "list of fixed lists": (FRAMES, pa.list_(pa.list_(pa.int64(), 2))),
    "list of even lists": (FRAMES, pa.list_(pa.large_list(pa.int64()))),
    "list of dictionary": (LISTS, pa.list_(pa.dictionary(pa.int8(), pa.int64()))),
    "string": (WORDS, pa.string()),
    "large string": (WORDS, pa.large_string()),
    "string view": (WORDS, pa.string_view()),
    "binary": (BYTES, pa.binary()),
    "binary view": (BYTES, pa.binary_view()),
    "fixed binary": ([bytes([row, 0]) for row in NUMBERS], pa.binary(2)),
    "dictionary of strings": (WORDS, pa.dictionary(pa.int8(), pa.string())),
    "dictionary of numbers": (
        [row % 4 * 10 for row in NUMBERS],
        pa.dictionary(pa.int8(), pa.int64()),
    ),
    "runs": ([row // 6 for row in NUMBERS], pa.run_end_encoded(pa.int32(), pa.int64())),
}


@pytest.mark.parametrize("layout", ["whole", "slices", "own chunks", "empty"])
@pytest.mark.parametrize("case", CASES)
def test_rows_are_arrows(case, layout, tmp_path):
    values, kind = CASES[case]
    whole = pa.array(values, kind)
    column, expected = {
        "whole": lambda: (whole, values),
        "slices": lambda: (in_chunks(whole.slice(3), [0, 1, 9, 0, 11, 17]), values[3:]),
        "own chunks": lambda: (
            pa.chunked_array([values[:1], values[1:30], values[30:]], kind),
            values,
        ),
        "empty": lambda: (pa.chunked_array([], kind), []),
    }[layout]()
    columns = bl.from_arrow(pa.table({"x": column}))
    assert len(columns["x"]) == len(expected)
    assert rows_of(columns) == {"x": expected}
    one_by_one = [columns["x"][row] for row in range(len(expected))]
    assert [each.tolist() if hasattr(each, "tolist") else each for each in one_by_one] == expected
    assert rows_of(pickled(columns)) == {"x": expected}
    bl.save(tmp_path / "set", columns)
    assert rows_of(bl.load(tmp_path / "set")) == {"x": expected}


def test_dtypes_are_the_stored_ones_and_memory_is_shared():
    numbers = np.arange(12, dtype=np.float16)
    table = pa.table(
        {
            "plain": numbers[:4],
            "fixed": pa.FixedSizeListArray.from_arrays(numbers, 3),
            "lists": pa.ListArray.from_arrays([0, 1, 1, 5, 12], numbers),
        }
    )
    loader = bl.Loader(bl.from_arrow(table.to_batches()[0]), bl.Sequential(4))
    numbers[0] = 99
    batch = next(iter(loader))
    assert [batch[name].flat[0] for name in table.column_names] == [99] * 3
    assert {batch[name].dtype for name in table.column_names} == {numbers.dtype}


@pytest.mark.parametrize("axes", [(0, 1, 2, 3), (0, 2, 1, 3), (0, 3, 2, 1)])
def test_a_tensor_type_has_its_logical_shape(axes):
    stored = np.arange(5 * 24, dtype="f4").reshape(5, 2, 3, 4)
    kind = pa.fixed_shape_tensor(pa.float32(), [2, 3, 4], permutation=[a - 1 for a in axes[1:]])
    array = pa.ExtensionArray.from_storage(
        kind, pa.FixedSizeListArray.from_arrays(stored.ravel(), 24)
    )
    columns = bl.from_arrow(pa.table({"x": in_chunks(array, [2, 3])}))
    assert rows_of(columns)["x"] == array.to_numpy_ndarray().tolist()
    assert rows_of(columns)["x"] == stored.transpose(axes).tolist()


def test_an_ambiguous_permutation_is_refused():
    tensors = np.zeros((5, 2, 3, 4)).transpose(0, 2, 3, 1)
    with pytest.raises(ValueError, match=r"column 'x': .* permutation .* C-contiguous"):
        bl.from_arrow(pa.table({"x": pa.FixedShapeTensorArray.from_numpy_ndarray(tensors)}))


def test_a_struct_gives_a_column_for_each_field():
    rows = [
        {"id": n, "in": {"word": WORDS[n], "ids": LISTS[n]}, "spans": [{"a": v} for v in LISTS[n]]}
        for n in NUMBERS
    ]
    table = pa.table({"s": in_chunks(pa.array(rows).slice(1), [7, 33])})
    expected = {"s.id": NUMBERS, "s.in.word": WORDS, "s.in.ids": LISTS, "s.spans.a": LISTS}
    assert rows_of(bl.from_arrow(table)) == {name: each[1:] for name, each in expected.items()}
    assert list(bl.from_arrow(table, ["s.spans.a", "s.in"])) == [
        "s.spans.a",
        "s.in.word",
        "s.in.ids",
    ]


@pytest.mark.parametrize("sizes", [[7] * 3000, [1000] * 20 + [3, 1000], [9000] + [1, 0, 2] * 500])
def test_thousands_of_chunks_are_one_part(sizes):
    numbers = np.arange(sum(sizes))
    column = bl.from_arrow(pa.table({"x": in_chunks(pa.array(numbers), sizes)}))["x"]
    (batch,) = bl.Loader({"x": column}, bl.Shuffled(len(numbers)), index=True)
    assert np.array_equal(batch["x"], batch["index"])
    mixed = bl.Loader({"x": bl.Concat([column, -1 - numbers[:9]])}, bl.Mixture(10, [1, 1]))
    assert (next(iter(mixed))["x"] < 0).sum() == 5


@pytest.mark.parametrize(
    "values",
    [
        pa.array([1, 2, 3, None, None]),
        pa.array([True, True, False, None, True]),
        pa.array(["a", "b", "c", None, "d"]),
        pa.array(["a", "b", "a", None, "b"]).dictionary_encode(),
        pa.array(["a", "b", "a", None, "b"]).dictionary_encode(null_encoding="encode"),
        pa.array([[1], [], [2], None, [3]]),
        pa.array([[1], [4], [2], None, [3]], pa.list_(pa.int8(), 1)),
        pa.array([{"a": 1}, {"a": 1}, {"a": 1}, None, {"a": 1}]),
    ],
    ids=lambda values: str(values.type),
)
def test_a_null_is_refused_by_row_and_the_remedy_works(values):
    import pyarrow.compute

    table = pa.table({"x": in_chunks(values, [2, 3])})
    with pytest.raises(ValueError, match=r"column 'x(.a)?': row 3 holds a null") as raised:
        bl.from_arrow(table)
    remedy = str(raised.value).partition("drop such rows with ")[2].partition(", or")[0]
    kept = eval(f"table.{remedy}", {"table": table, "pyarrow": pyarrow})
    (column,) = bl.from_arrow(kept).values()
    assert len(column) == sum(value is not None for value in values.to_pylist())
    bl.from_arrow(table.slice(0, 3))


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([[1, 2], [], [], [None, 4]], "row 3 holds a null inside it"),
        ([[[1, 2]], [], [[3, 4], [5, None]]], "row 2 holds a null"),
        ([[[1, 2]], [], [[3, 4], None]], "row 2 holds a null"),
        ([[[1, 2]], [[1, 2]], [], [[3, 4], [5]]], r"inner lists of row 3 .* shape \(2,\)"),
        ([None, None], "row 0 holds a null"),
        ([{}, {}], "values of type struct<>"),
        ([["a"], ["b"]], "lists of strings"),
        ([decimal.Decimal(1)] * 2, "values of type decimal"),
        (pa.array([[(1, 2)]] * 2, pa.map_(pa.int8(), pa.int8())), "values of type map"),
    ],
)
def test_what_no_array_holds_is_refused_and_objects_take_it(values, message):
    table = pa.table(
        {"x": in_chunks(pa.array(values), [1, len(values) - 1]), "y": range(len(values))}
    )
    with pytest.raises((TypeError, ValueError), match=f"column 'x': .*{message}"):
        bl.from_arrow(table)
    columns = {**bl.from_arrow(table, columns=["y"]), "x": bl.Objects(table["x"])}
    assert rows_of(columns) == table.to_pydict()


def test_a_code_outside_its_dictionary_is_refused():
    def chunk(codes):
        return pa.DictionaryArray.from_arrays(pa.array(codes), pa.array(["a", "b"]), safe=False)

    with pytest.raises(ValueError, match=r"column 'x': row 1 refers to entry 2, but there are 2"):
        bl.from_arrow(pa.table({"x": pa.chunked_array([chunk([0, 2]), chunk([1])])}))


def test_bad_arguments():
    table = pa.table({"a": [1], "s": [{"b": 2}], "s.b": [3]})
    for given, columns, message in [
        (table, "a", "list of names, not 'a'"),
        (table, [0], "must be a string"),
        (table, ["s.c"], "no column 's.c'; it has 'a', 's', 's.b'"),
        (table, None, "column 's.b': two columns have this name"),
        (table.rename_columns(["a", "a", "b"]), None, "two columns are called 'a'"),
        (table.to_reader(), None, r"pass its read_all\(\)"),
        ({"a": [1]}, None, "not a dict"),
        (table["a"], None, "not a ChunkedArray"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            bl.from_arrow(given, columns)


def test_polars():
    pl = pytest.importorskip("polars")
    values = {"n": NUMBERS, "word": WORDS, "ids": LISTS, "pair": PAIRS, "kind": WORDS}
    frame = pl.DataFrame(values).cast({"pair": pl.Array(pl.Int8, 2), "kind": pl.Categorical})
    frame = pl.concat([frame[5:], frame[:9]], rechunk=False)
    assert rows_of(bl.from_arrow(frame)) == frame.to_dict(as_series=False)

    numbers = np.arange(4)
    assert np.shares_memory(bl.from_arrow(pl.DataFrame({"n": numbers[None]}))["n"][0], numbers)
    holed = pl.DataFrame({"n": [1, None]})
    with pytest.raises(ValueError, match=r"column 'n': row 1 holds a null.*drop_nulls\('n'\)"):
        bl.from_arrow(holed)
    assert rows_of(bl.from_arrow(holed.drop_nulls("n"))) == {"n": [1]}
    with pytest.raises(TypeError, match=r"pass its collect\(\)"):
        bl.from_arrow(frame.lazy())
    with pytest.raises(TypeError, match=r"column 'o': .*Object"):
        bl.from_arrow(pl.DataFrame({"o": pl.Series([object()], dtype=pl.Object)}))


def test_the_process_mappings_are_listed_once_for_a_table(monkeypatch):
    paths, read = [], Path.read_bytes
    monkeypatch.setattr(Path, "read_bytes", lambda path: paths.append(str(path)) or read(path))
    assert len(bl.from_arrow(pa.table({name: [1] for name in "abc"}))) == 3
    assert paths.count("/proc/self/maps") == 1
