import copy
import inspect
import pickle

import numpy as np
import pytest

import batchloom as bl
from support import numbered, run_script, snapshots


def batches(column, plan=None, **options):
    return snapshots(bl.Loader({"x": column}, plan or bl.Shuffled(16), **options))


def whole(column, **options):
    return next(iter(bl.Loader({"x": column}, bl.Sequential(len(column)), **options)))["x"]


LAYOUTS = {
    "plain": lambda x: x,
    "Fortran": np.asfortranarray,
    "swapped": lambda x: x.astype(x.dtype.newbyteorder()),
    "reversed": lambda x: np.flip(x),
    "gaps": lambda x: x.repeat(2, -1)[..., : x.shape[-1]],
    "swapped gaps": lambda x: x.astype(x.dtype.newbyteorder()).repeat(2, -1)[..., ::2],
    "broadcast": lambda x: np.broadcast_to(x[..., :1], x.shape),
    "unaligned": lambda x: np.frombuffer(b"." + x.tobytes(), x.dtype, offset=1).reshape(x.shape),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shape", [(3000,), (2500, 7), (40, 3, 0), (40, 300), (5, 3, 7, 501)])
def test_any_layout(layout, shape):
    values = LAYOUTS[layout](np.random.default_rng(0).integers(-999, 999, shape, np.int32))
    for dtype in ("int16", "float64", "float16"):
        plan = bl.Shuffled(2100)
        assert batches(bl.Cast(values, dtype), plan, threads=2) == batches(
            values.astype(dtype), plan
        )


@pytest.mark.parametrize("width", [1, 100, 9000])
@pytest.mark.parametrize("layout", ["plain", "swapped"])
def test_a_value_that_does_not_fit_spoils_only_its_batch(width, layout):
    values = np.zeros((100, width), np.int32)
    values[83, -1] = 300
    parts = [bl.Cast(LAYOUTS[layout](part), "uint8") for part in (values[:10], values[10:])]
    iterator = iter(bl.Loader({"x": bl.Concat(parts)}, bl.Sequential(90)))
    with pytest.raises(ValueError, match="column 'x': row 83 holds 300, which does not fit uint8"):
        next(iterator)
    assert len(next(iterator)["x"]) == 10


def test_spellings():
    torch, ml_dtypes = pytest.importorskip("torch"), pytest.importorskip("ml_dtypes")
    for expected, spellings in {
        torch.float32: ["float32", "f4", ">f4", np.float32, np.dtype("f4"), torch.float32],
        torch.bfloat16: ["bfloat16", "torch.bfloat16", torch.bfloat16, ml_dtypes.bfloat16],
        torch.bool: [bool, "?", torch.bool],
    }.items():
        column = bl.Concat([bl.Cast([1], spelling) for spelling in spellings])
        batch = whole(column, to="torch")
        assert (batch.dtype, batch.tolist()) == (expected, [1] * len(spellings))
    assert whole(bl.Cast([3], torch.bfloat16)).dtype == ml_dtypes.bfloat16
    assert whole(bl.Cast(np.array([3], ml_dtypes.bfloat16), "int8")).tolist() == [3]
    assert list(inspect.signature(bl.Cast).parameters) == ["values", "dtype"]


def test_bfloat16_with_neither_library():
    script = """
        import sys
        sys.modules["ml_dtypes"] = None
        column = bl.Ragged([1], [0, 1], dtype="bfloat16", pad_value=-2.5, pad_multiple=2)
        print(next(iter(bl.Loader({"x": column.replace(dtype="f4")}, bl.Sequential(1))))["x"][0, 1])
    """
    assert run_script(script).strip() == "-2.5"


@pytest.mark.parametrize(
    ("values", "dtype", "message"),
    [
        ([1], None, "dtype must be one of"),
        ([1], "complex64", "not 'complex64'"),
        ([1], "floaty", "not 'floaty'"),
        ([1j], "float32", "a cast takes bool, .* not complex128"),
        (["a"], "float32", "not <U1"),
        (numbered([1]), "float32", r"replace\(dtype="),
        (bl.Cast([1], "int8"), "float32", "cast its values"),
    ],
)
def test_bad_arguments(values, dtype, message):
    with pytest.raises(TypeError, match=message):
        bl.Cast(values, dtype)


def mixed_parts():
    arrays = [np.arange(20, dtype=dtype).reshape(10, 2) for dtype in ("u1", "f4", ">i8", "u1")]
    arrays.insert(2, np.empty((0, 2), "f8"))
    parts = [each if each.dtype == "f4" else bl.Cast(each, "float32") for each in arrays]
    return bl.Concat(parts), bl.Concat([each.astype("f4") for each in arrays])


def test_parts_of_different_dtypes_are_mixed_pickled_and_saved(tmp_path):
    column, expected = mixed_parts()
    bl.save(tmp_path, {"x": column})
    plan = bl.Mixture(8, [1, 2, 0, 3, 1])
    for each in (column, pickle.loads(pickle.dumps(column)), bl.load(tmp_path)["x"]):
        assert batches(each, plan) == batches(expected, plan)
    with pytest.raises(ValueError, match="part 1 of Concat: its dtype is float64"):
        bl.Concat([bl.Cast([1], "float32"), [1.0]])


def test_chunks_of_one_file_must_be_stored_alike(tmp_path):
    chunks = [{"x": bl.Cast(np.array([300], dtype), "float32")} for dtype in ("i2", "i4")]
    with pytest.raises(ValueError, match="column 'x' of chunk 1: it is stored as int32"):
        bl.save(tmp_path, chunks)


def test_a_cast_of_loaded_parts_stays_mapped_and_keeps_them(tmp_path):
    parts = [np.arange(5000), np.arange(3000)]
    bl.save(tmp_path, {"x": bl.Concat(parts)})
    column, plan = bl.Cast(bl.load(tmp_path)["x"], "float32"), bl.Mixture(500, [1, 5])
    assert len(pickle.dumps(column)) < 2000
    expected = bl.Concat([part.astype("f4") for part in parts])
    assert batches(copy.deepcopy(column), plan) == batches(expected, plan)


def test_the_source_is_read_where_it_lies():
    torch = pytest.importorskip("torch")
    tensor = torch.zeros(4, 3, dtype=torch.uint8).T
    column = bl.Cast(tensor, "float32")
    tensor.share_memory_().add_(2)
    assert whole(column).tolist() == [[2] * 4] * 3


def test_a_frame_goes_straight_to_its_dtype():
    pd = pytest.importorskip("pandas")
    ids = [2**62 + 1, 5]
    columns = {"id": ids, "size": [1.0, 2.0], "flag": [True, False]}
    columns |= {"nullable": pd.array(ids, "Int64"), "maybe": pd.array([False, True], "boolean")}
    frame = pd.DataFrame({**columns, "kind": pd.Categorical([7, 9])}, index=[9, 3])
    expected = [[ids[0], 1, 1, ids[0], 0, 7], [5, 2, 0, 5, 1, 9]]
    assert whole(bl.Cast(frame, "int64")).tolist() == expected
    assert bl.Cast(frame, "float32").values.dtype == np.float32
    assert whole(bl.Cast(frame["nullable"], "uint64")).tolist() == ids
    with pytest.raises(ValueError, match=f"frame's column 'id': row 0 holds {ids[0]}"):
        bl.Cast(frame, "int32")
    with pytest.raises(TypeError, match="frame's column 'name': it holds 'a'"):
        bl.Cast(frame.assign(name=["a", "b"]), "float32")


@pytest.mark.parametrize("kind", ["Int64", "boolean", "float64", "category", "object"])
def test_a_missing_value_is_nan_or_an_error(kind):
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame({"a": pd.Series([1, None], dtype=kind)})
    for values in (frame, frame["a"]):
        np.testing.assert_array_equal(whole(bl.Cast(values, "float32")).ravel(), [1, np.nan])
        for dtype in ("int64", "bool"):
            with pytest.raises(ValueError, match="row 1 is missing"):
                bl.Cast(values, dtype)


def test_an_arrow_table():
    pa = pytest.importorskip("pyarrow")
    table = pa.table({"a": pa.chunked_array([[2**62 + 1], [2]]), "b": [True, False]})
    assert whole(bl.Cast(table, "int64")).tolist() == [[2**62 + 1, 1], [2, 0]]
