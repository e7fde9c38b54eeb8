"""A value comes out of a loader as it went in, or is refused by name."""

import decimal
import re
from collections.abc import Sequence

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import batchloom as bl
from batchloom.compat import graph_nets
from support import assert_same

pd = pytest.importorskip("pandas")
pa = pytest.importorskip("pyarrow")
pl = pytest.importorskip("polars")

ODD = 2**53 + 1  # the least integer that float64 rounds
MASKED = np.ma.masked_equal([1, 2], 2)
NO_EDGES = {"n_edge": [0], "senders": [], "receivers": []}


class Rows(Sequence):
    def __init__(self, *rows):
        self.rows = rows

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, row):
        return self.rows[row]


def whole(column, key="x"):
    return next(iter(bl.Loader({"x": column}, bl.Sequential(99))))[key]


def saved(values, folder):
    bl.save(folder / "set", {"x": values})
    return whole(bl.load(folder / "set")["x"])


DOORS = {
    "Loader": lambda values, _: whole(values),
    "Concat": lambda values, _: whole(bl.Concat([values])),
    "Ragged": lambda values, _: whole(bl.Ragged(values, [0, len(values)]))[0],
    "Ragged.from_list": lambda values, _: whole(bl.Ragged.from_list([values]))[0],
    "Graphs": lambda values, _: whole(
        bl.Graphs(n_node=[len(values)], nodes=values, **NO_EDGES), "x_nodes"
    ),
    "Graphs.from_list": lambda values, _: whole(
        bl.Graphs.from_list([{"nodes": values}]), "x_nodes"
    ),
    "save": saved,
}

KEPT = {
    "past int64": ([2**63 + 1, 5], np.array([2**63 + 1, 5], "u8")),
    "nested": ([[5], [2**63 + 1]], np.array([[5], [2**63 + 1]], "u8")),
    "a class of one's own": (Rows(2**63 + 1, 5), np.array([2**63 + 1, 5], "u8")),
    "Arrow's tensors": (
        pa.FixedShapeTensorArray.from_numpy_ndarray(np.arange(12).reshape(2, 3, 2)),
        np.arange(12).reshape(2, 3, 2),
    ),
    "scalars": ([np.uint64(ODD), np.int64(-1)], np.array([ODD, -1])),
    "arrays": ([np.array([2**63 + 1], "u8"), np.array([5])], np.array([[2**63 + 1], [5]], "u8")),
    "large floats": ([1e300, 2**60, -np.inf], np.array([1e300, 2.0**60, -np.inf])),
    "nothing masked": ([np.ma.array([1, 2])], np.array([[1, 2]])),
    "nullable": (pd.Series([ODD, 5], dtype="Int64"), np.array([ODD, 5])),
    "nullable flags": (pd.Series([True, False], dtype="boolean"), np.array([True, False])),
    "small with a gap": (pd.Series([3, None], dtype="Int64"), np.array([3, np.nan])),
    "boxed": (pd.Series([2**63 + 1, 5], dtype=object), np.array([2**63 + 1, 5], "u8")),
    "categories": (pd.Series([ODD, 5], dtype="category"), np.array([ODD, 5])),
    "embeddings": (pd.Series(list(np.eye(2, dtype="f4"))), np.eye(2, dtype="f4")),
    "lists": (pd.Series([[ODD, 1], [2, 3]]), np.array([[ODD, 1], [2, 3]])),
    "Arrow": (pa.chunked_array([[ODD], [5]]), np.array([ODD, 5])),
    "Arrow's embeddings": (pa.array([[ODD, 1], [2, 3]]), np.array([[ODD, 1], [2, 3]])),
    "a dictionary with a gap": (
        pa.chunked_array([pa.array([3, None]).dictionary_encode()]),
        np.array([3, np.nan]),
    ),
    "polars": (pl.Series([ODD, 5]), np.array([ODD, 5])),
    "128 bits": (pl.Series([ODD, 5], dtype=pl.Int128), np.array([ODD, 5])),
    "floats and flags": (
        pd.DataFrame({"a": [0.5, 2], "b": [True, False]}),
        np.array([[0.5, 1], [2, 0]]),
    ),
    "nullable frame": (pd.DataFrame({"a": [ODD, 5]}, dtype="Int64"), np.array([[ODD], [5]])),
}

ROUNDED = f"holds {ODD}, which would be rounded"
REFUSED = {
    "beside a float": ([ODD, 0.5], ROUNDED),
    "beside a row of floats": ([np.array([ODD]), np.array([0.5])], ROUNDED),
    "in a class of one's own": ([Rows(ODD), Rows(0.5)], ROUNDED),
    "a list of frames": ([pd.DataFrame({"a": [ODD], "b": [0.5]})], ROUNDED),
    "a missing embedding": (pd.Series([[1, 2], None]), "row 1 holds None in place of an array"),
    "masked in a class of one's own": (Rows(MASKED), "would lose its mask"),
    "too far apart": ([2**63 + 1, -1], f"holds {2**63 + 1}, which would be rounded"),
    "past uint64": ([1, 2**64], f"row 1 holds {2**64}"),
    "None": ([ODD, None], "row 1 holds None"),
    "a decimal": ([decimal.Decimal("0.1")], "row 0 holds Decimal"),
    "beside a string": ([1, "a"], "no one dtype holds"),
    "beside a time": ([np.timedelta64(1, "s"), 5], "no one dtype holds"),
    "times that overflow": (
        [np.datetime64("3000-01-01"), np.datetime64(1, "ns")],
        "no one dtype holds",
    ),
    "nullable": (pd.Series([ODD, None], dtype="Int64"), ROUNDED),
    "pandas' array": (pd.array([ODD, None], "UInt64"), ROUNDED),
    "pandas' index": (pd.Index([ODD, None], dtype="Int64"), ROUNDED),
    "pandas over Arrow": (pd.Series([ODD, None], dtype="int64[pyarrow]"), ROUNDED),
    "categories": (pd.Series(pd.Categorical.from_codes([0, -1], [ODD])), ROUNDED),
    "Arrow": (pa.array([ODD, None]), ROUNDED),
    "Arrow's chunks": (pa.chunked_array([[ODD], [None]], pa.int64()), ROUNDED),
    "Arrow's lists": (pa.array([[ODD, None], [1, 2]]), ROUNDED),
    "polars": (pl.Series([ODD, None]), ROUNDED),
    "polars' arrays": (pl.Series([[ODD, None]], dtype=pl.Array(pl.Int64, 2)), ROUNDED),
    "a list of series": ([pd.Series([ODD, None], dtype="Int64")], ROUNDED),
    "pandas' frame": (pd.DataFrame({"id": [ODD], "a": [0.5]}), f"'id': row 0 {ROUNDED}"),
    "polars' frame": (pl.DataFrame({"id": [ODD], "a": [0.5]}), f"'id': row 0 {ROUNDED}"),
    "Arrow's table": (pa.table({"id": [ODD], "a": [0.5]}), f"'id': row 0 {ROUNDED}"),
    "masked": (MASKED, "would lose its mask"),
    "masked rows": ([MASKED, MASKED], "would lose its mask"),
    "masked deep down": ([[MASKED]], "would lose its mask"),
    "masked scalars": (list(MASKED), "would lose its mask"),
    "masked embeddings": (pd.Series([MASKED, MASKED]), "would lose its mask"),
    "masked records": (np.ma.array(np.zeros(1, "i4,f4"), mask=[(0, 1)]), "would lose its mask"),
}


@pytest.mark.parametrize("door", DOORS)
@pytest.mark.parametrize("case", KEPT)
def test_what_one_dtype_holds_is_kept(case, door, tmp_path):
    values, expected = KEPT[case]
    assert_same(DOORS[door](values, tmp_path), expected)


@pytest.mark.parametrize("door", DOORS)
@pytest.mark.parametrize("case", REFUSED)
def test_what_would_change_is_refused(case, door, tmp_path):
    values, message = REFUSED[case]
    with pytest.raises((TypeError, ValueError), match=message) as caught:
        DOORS[door](values, tmp_path)
    assert re.match(r"(column 'x'|chunk 0|part 0|values|sequence 0|nodes)[: ]", str(caught.value))


@pytest.mark.parametrize("case", [case for case in REFUSED if "id" not in REFUSED[case][1]])
def test_a_cast_to_integers_never_starts_from_changed_values(case):
    with pytest.raises((TypeError, ValueError)):
        whole(bl.Cast(REFUSED[case][0], "int64"))


def test_who_asks_for_floats_gets_them_rounded():
    expected = np.array([2.0**53, np.nan])
    for values in (
        [ODD, np.nan],
        *(REFUSED[case][0] for case in ("nullable", "Arrow", "polars")),
    ):
        assert_same(whole(bl.Cast(values, "float64")), expected)
        assert_same(whole(bl.Ragged.from_list([values], dtype="float64"))[0], expected)
        assert_same(whole(bl.Ragged(values, [0, 2], dtype="float64"))[0], expected)


NUMBERS = st.one_of(
    st.booleans(),
    st.floats(allow_nan=False),
    st.builds(int.__add__, st.sampled_from([0, 2**53, -(2**63), 2**63, 2**64]), st.integers(-2, 2)),
)


@given(st.lists(st.lists(NUMBERS, min_size=1, max_size=2), min_size=1, max_size=3))
def test_any_lists_of_numbers(rows):
    flat = [value for row in rows for value in row]
    fits = any(
        all(isinstance(value, int) and low <= value < low + 2**64 for value in flat)
        for low in (0, -(2**63))
    )
    for read in (lambda: whole(flat), lambda: bl.Ragged.from_list(rows).values):
        try:
            found = read().tolist()
        except (TypeError, ValueError):
            assert not fits
        else:
            assert found == flat


def test_tensors_of_several_dtypes():
    torch = pytest.importorskip("torch")
    with pytest.raises(ValueError, match="sequence 0 holds 16777217, which would be rounded"):
        bl.Ragged.from_list([torch.tensor([2**24 + 1]), torch.tensor([0.5])])
    with pytest.raises(ValueError, match=ROUNDED):
        whole([torch.tensor(ODD), torch.tensor(0.5)])
    assert bl.Ragged.from_list([torch.tensor([3]), torch.tensor([0.5])]).values.tolist() == [3, 0.5]


@pytest.mark.parametrize("dtype", [object, "string", "string[pyarrow]", "category"])
def test_a_column_of_strings(dtype):
    assert whole(pd.Series(["a", "bc\0"], dtype=dtype)) == ["a", "bc\0"]
    with pytest.raises(ValueError, match=r"column 'x': row 1 holds .* among strings"):
        whole(pd.Series(["a", None], dtype=dtype))


@pytest.mark.parametrize("make", [list, pl.Series])
@pytest.mark.parametrize("strings", [[b"a\0", b"b"], ["a\0", "b"]])
def test_strings_keep_their_last_zeros(make, strings, tmp_path):
    assert whole(make(strings)) == saved(make(strings), tmp_path) == strings


COUNTS = {
    "offsets": lambda values: bl.Ragged(np.zeros(9), values),
    "n_node": lambda values: bl.Graphs(n_node=values, n_edge=[0, 0], senders=[], receivers=[]),
    "rows": lambda values: bl.Loader({"x": np.zeros(9)}, bl.Sequential(1), rows=values),
    "boundaries": lambda values: bl.Buckets(2, boundaries=values),
    "lengths": lambda values: pytest.importorskip("batchloom.torch").BatchSampler(
        bl.Buckets(2), values
    ),
    "weights": lambda values: bl.Weighted(2, values),
}


@pytest.mark.parametrize("name", COUNTS)
@pytest.mark.parametrize(
    "values", [MASKED, list(MASKED), pd.Series([1, None], dtype="Int64"), pa.array([1, None])]
)
def test_counts_and_weights_with_a_gap(name, values):
    with pytest.raises((TypeError, ValueError), match=rf"{name}.*(mask|\[1\] is (missing|nan))"):
        COUNTS[name](values)


def test_counts_past_int64_do_not_wrap():
    with pytest.raises(ValueError, match=rf"below 2\^63, but offsets\[1\] is {2**63 + 1}"):
        bl.Ragged([1], [0, 2**63 + 1])
    with pytest.raises(ValueError, match="senders: a node number must be at most"):
        bl.Graphs(n_node=[1], n_edge=[1], senders=[2**64 - 1], receivers=[0])


@pytest.mark.parametrize(
    ("dtype", "value"),
    [("f4", np.ma.masked), ("i8", 0.5), ("u1", -1), ("M8[D]", np.datetime64("2020-01-01T12"))],
)
def test_a_pad_value_is_not_changed_either(dtype, value):
    with pytest.raises(ValueError, match="is not a value of dtype"):
        bl.Ragged(np.zeros(1, dtype), [0, 1], pad_value=value)


def test_graph_nets_helpers():
    def graph(nodes):
        return graph_nets.GraphsTuple(nodes, None, None, None, None, np.array([2]), np.array([0]))

    halves = graph(np.full((2, 1), 0.5))
    for axis in (0, 1):
        with pytest.raises(ValueError, match=f"nodes: row 0 {ROUNDED}"):
            graph_nets.concat([graph(np.full((2, 1), ODD)), halves], axis)
        with pytest.raises(TypeError, match="nodes: a masked array would lose its mask"):
            graph_nets.concat([graph(MASKED[:, None]), halves], axis)
        assert graph_nets.concat([graph(np.full((2, 1), 3)), halves], axis).nodes.sum() == 7


@pytest.mark.parametrize("values", [MASKED, pd.Series([5, ODD], [1, 0], "Int64")])
def test_the_drop_in_leaves_them_to_torch(values):
    torch = pytest.importorskip("torch")
    from batchloom.compat.widedeep import WideDeepLoader
    from batchloom.torch import DataLoader

    dataset = WideDeepLoader({"wide": np.eye(2), "target": values})
    ours = DataLoader(dataset, 1)
    assert "is not a plain tensor or array" in ours.explain()
    assert_same(next(iter(ours)), next(iter(torch.utils.data.DataLoader(dataset, 1))))


def test_a_frame_of_one_dtype_is_not_copied():
    matrix = np.zeros((4, 3), "f4")
    assert np.shares_memory(bl.Ragged(pd.DataFrame(matrix, copy=False), [0, 4]).values, matrix)
