"""The advice that errors give about pandas, polars, Arrow and `datasets`, followed."""

import decimal

import numpy as np
import pytest

import batchloom as bl
from remedies import advises, first, rows

pd = pytest.importorskip("pandas")
pl = pytest.importorskip("polars")
pa = pytest.importorskip("pyarrow")
pc = pytest.importorskip("pyarrow.compute")
datasets = pytest.importorskip("datasets")
from pictures import Image

ODD = 2**53 + 1
LEAVE_OUT = "leave it out with from_arrow(table, columns=[...])"


def column(table, **options):
    return rows(bl.from_arrow(table, **options)["x"])


def test_ids_with_a_gap():
    ids = pd.Series([ODD, None], dtype="Int64")
    with advises(
        "fill in what is missing and use one integer dtype, or convert to floats yourself"
    ):
        rows(ids)
    assert rows(ids.fillna(-1)) == [ODD, -1]
    assert rows(ids.astype("float64"))[0] == 2.0**53


def test_strings_with_a_gap():
    texts = pd.Series(["a", None], dtype=object)
    with advises("fill it in, or wrap the column in Objects to keep it"):
        rows(texts)
    assert (rows(texts.fillna("")), rows(bl.Objects(texts))) == (["a", ""], ["a", None])


@pytest.mark.parametrize("make", [pd.Series, pl.Series, pa.array])
def test_flags_with_a_gap(make):
    with advises("or give the column as Objects(values)"):
        rows(make([True, None]))
    assert rows(bl.Objects(make([True, None]))) == [True, None]


def test_a_series_of_sequences():
    for series in (pd.Series([[1], [2, 3]]), pl.Series([[1], [2, 3]]), pa.array([[1], [2, 3]])):
        with advises("use Ragged.from_list"):
            rows(series)
        assert rows(bl.Ragged.from_list(series)) == [[1, 0], [2, 3]]


def test_a_missing_embedding():
    series = pd.Series([[1, 2], None])
    with advises("fill it in, or drop the row"):
        rows(series)
    assert rows(series.map(lambda row: row or [0, 0])) == [[1, 2], [0, 0]]
    assert rows(series.dropna()) == [[1, 2]]


def test_permuted_tensors():
    values = np.arange(12).reshape(2, 2, 3).transpose(0, 2, 1)
    table = pa.table({"x": pa.FixedShapeTensorArray.from_numpy_ndarray(values)})
    with advises("pass its table to from_arrow"):
        rows(table["x"])
    assert column(table) == values.tolist()


def test_a_damaged_dictionary():
    def table(code):
        return pa.table({"x": pa.DictionaryArray.from_arrays([code], ["a"], safe=False)})

    with advises("the table is damaged, so make it again"):
        column(table(1))
    assert column(table(0)) == ["a"]


def test_a_frame_that_is_no_matrix():
    frame = pd.DataFrame({"a": [1, 2], "b": pd.array([True, None]), "c": [[1, 2], [3, 4]]})
    for name in "bc":
        with advises("fill in what is missing, or make it a column of its own"):
            rows(frame[["a", name]])
    with advises("make it a column of its own"):
        bl.Cast(frame[["a", "c"]], "float32")
    batch = first({"x": frame[["a", "b"]].fillna(False), "c": frame["c"]})
    assert (batch["x"].tolist(), batch["c"].tolist()) == ([[1, 1], [2, 0]], [[1, 2], [3, 4]])


def test_what_a_cast_cannot_start_from():
    gap, frame = pd.Series([1, None], dtype="Int64"), pd.DataFrame({"a": [1], "b": ["s"]})
    with advises("fill it in, or cast to floats"):
        bl.Cast(gap, "int8")
    assert rows(bl.Cast(gap.fillna(0), "int8")) == [1, 0]
    np.testing.assert_array_equal(rows(bl.Cast(gap, "float32")), [1, np.nan])

    with advises("encode such values as numbers, or leave them out"):
        bl.Cast(frame, "int8")
    assert rows(bl.Cast(frame.assign(b=frame.b.factorize()[0]), "int8")) == [[1, 0]]
    assert rows(bl.Cast(frame[["a"]], "int8")) == [[1]]

    with advises("convert it to floats"):
        bl.Cast(pd.Series([2**70]), "float32")
    assert rows(bl.Cast(pd.Series([2**70]).astype(float), "float32")) == [2**70]


def test_a_null_in_each_librarys_table():
    data = {"x": [1, None]}
    table, frame, dataset = pa.table(data), pl.DataFrame(data), datasets.Dataset.from_dict(data)
    pandas = pd.DataFrame(data, dtype="Int64")
    for given, advice, dropped, filled in [
        (
            table,
            "filter(pyarrow.compute.field('x').is_valid()), or fill them in with fill_null",
            table.filter(pc.field("x").is_valid()),
            pa.table({"x": table["x"].fill_null(0)}),
        ),
        (
            frame,
            "drop_nulls('x'), or fill them in with fill_null",
            frame.drop_nulls("x"),
            frame.fill_null(0),
        ),
        (
            pandas,
            "dropna(subset=['x']), or fill them in with fillna",
            pandas.dropna(subset=["x"]),
            pandas.fillna(0),
        ),
        (
            dataset,
            "filter(lambda row: row['x'] is not None), or fill them in with map",
            dataset.filter(lambda row: row["x"] is not None),
            dataset.map(lambda row: {"x": row["x"] or 0}),
        ),
    ]:
        with advises(f"drop such rows with {advice}"):
            column(given)
        assert (column(dropped), column(filled)) == ([1], [1, 0])


@pytest.mark.parametrize("make", [pa.table, pl.DataFrame, datasets.Dataset.from_dict])
@pytest.mark.parametrize(
    ("values", "advice"),
    [
        ([[1, None]], "fill that in, give it as Objects(table['y'])"),
        ([[[1], [2, 3]]], "give it as Objects(table['y'])"),
        ([[decimal.Decimal(1)]], "give it as Objects(table['y'])"),
    ],
)
def test_a_column_that_no_array_holds(make, values, advice):
    table = make({"x": [5], "y": values})
    with advises(f"{advice}, or {LEAVE_OUT}"):
        column(table)
    assert rows(bl.Objects(table["y"])) == values
    assert column(table, columns=["x"]) == [5]


def test_python_objects_in_polars():
    table = pl.DataFrame({"x": [5], "y": pl.Series([{1}], dtype=pl.Object)})
    with advises(f"give it as Objects(table['y']), or {LEAVE_OUT}"):
        column(table)
    assert (rows(bl.Objects(table["y"])), column(table, columns=["x"])) == ([{1}], [5])


def test_what_is_nearly_a_table():
    table, lazy = pa.table({"x": [5]}), pl.LazyFrame({"x": [5]})
    splits = datasets.DatasetDict(train=datasets.Dataset(table))
    for given, advice, mended in [
        (table.to_reader(), "pass its read_all()", table.to_reader().read_all()),
        (lazy, "pass its collect()", lazy.collect()),
        (splits, "pass one split, such as data['train']", splits["train"]),
    ]:
        with advises(advice):
            first(given)
        assert first(mended)["x"].tolist() == [5]


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")  # datasets' files
def test_a_streamed_data_set(tmp_path):
    (tmp_path / "rows.jsonl").write_text('{"x": 5}\n')
    source = {"path_or_paths": str(tmp_path / "rows.jsonl"), "cache_dir": tmp_path}
    with advises("load it without streaming=True"):
        column(datasets.Dataset.from_json(**source, streaming=True))
    assert column(datasets.Dataset.from_json(**source)) == [5]


def test_a_data_set_that_computes_its_rows():
    def doubled(batch):
        return {"x": [2 * x for x in batch["x"]]}

    class Doubled(datasets.Dataset):
        def __getitem__(self, key):
            return doubled(super().__getitem__(key))

    transformed = datasets.Dataset.from_dict({"x": [5]}).with_transform(doubled)
    with advises("remove it with with_format(None), and apply it once with map"):
        column(transformed)
    assert column(transformed.with_format(None).map(doubled, batched=True)) == [10]
    own = Doubled(transformed.data)
    with advises("apply its changes once with map, to a plain Dataset"):
        column(own)
    assert column(datasets.Dataset(own.data).map(doubled, batched=True)) == [10]


def test_a_feature_that_is_decoded_in_python():
    table = datasets.Dataset.from_dict({"x": [5], "y": [Image.new("L", (1, 1), 7)]})
    ways = "give it as Images(table['y']), ask for what it stores, such as columns=['y.bytes']"
    with advises(f"{ways}, or {LEAVE_OUT}"):
        column(table)
    files = rows(bl.from_arrow(table, columns=["y.bytes"])["y.bytes"])
    for source in (table["y"], files):
        assert rows(bl.Images(source, size=1, mode="raw")) == [[[[7]]]]
    assert column(table, columns=["x"]) == [5]

    texts = datasets.Dataset.from_dict({"x": ["[1]"]}, datasets.Features(x=datasets.Json()))
    with advises("cast it to Json(decode=False)"):
        column(texts)
    assert column(texts.cast_column("x", datasets.Json(decode=False))) == ["[1]"]


def test_names_that_repeat():
    table = pa.table([[1], [2]], ["x", "x"])
    with advises("rename one"):
        column(table)
    renamed = table.rename_columns(["x", "y"])
    with advises("rename one, or ask for it once"):
        column(renamed, columns=["x", "x"])
    assert column(renamed) == column(renamed, columns=["x"]) == [1]


def test_an_ambiguous_tensor():
    def table(values):
        return pa.table({"x": pa.FixedShapeTensorArray.from_numpy_ndarray(values)})

    values = np.arange(48).reshape(2, 2, 3, 4).transpose(0, 2, 3, 1)
    with advises("make the column from a C-contiguous array"):
        column(table(values))
    assert column(table(np.ascontiguousarray(values))) == values.tolist()


def test_a_column_of_lists_as_weights():
    lists = bl.from_arrow(pa.table({"x": [[1], [2, 3]]}))["x"]
    with advises("give it to a Loader as a column"):
        np.asarray(lists)
    assert rows(lists) == [[1, 0], [2, 3]]
