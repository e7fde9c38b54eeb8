"""NumPy arrays and their like as columns: every dtype, layout and row size."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import batchloom as bl
from layouts import laid_out, noise
from support import ROOT, run_python


def assert_batches_match(column, expected, batch_size=7, **options):
    expected = expected.astype(expected.dtype.newbyteorder("="))
    for plan in (bl.Shuffled(batch_size), bl.Sequential(batch_size)):
        seen = 0
        for batch in bl.Loader({"x": column}, plan, index=True, **options):
            got, wanted = batch["x"], expected[batch["index"]]
            assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
            assert got.flags.c_contiguous
            assert got.flags.writeable
            assert got.tobytes() == wanted.tobytes()
            seen += len(got)
        assert seen == len(expected)


DTYPES = ["?", "i1", "u2", "i4", "i8", "f2", "f4", "f8", "c8", "c16", "S3", "U2", "M8[ns]", "V5"]
row_shapes = arrays.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=4)


@pytest.mark.parametrize("dtype", DTYPES)
@given(data=st.data())
def test_any_layout(dtype, data):
    array = data.draw(laid_out((data.draw(st.integers(0, 20)), *data.draw(row_shapes)), dtype))
    assert_batches_match(array, array)


@given(st.lists(st.integers(0, 12), min_size=1, max_size=9), row_shapes, st.booleans(), st.data())
def test_concat_of_any_layouts(sizes, row_shape, alike, data):
    shapes = [(size, *row_shape) for size in sizes]
    parts = [noise(s, "i4", s[0]) if alike else data.draw(laid_out(s, "i4")) for s in shapes]
    assert_batches_match(bl.Concat(parts), np.concatenate(parts))


def test_every_row_size():
    for size in [*range(1, 200), 255, 256, 257, 2047, 2048, 2049, 4096, 8193, 16383, 16384, 20001]:
        array = noise((70, size), "u1")
        assert_batches_match(array, array, batch_size=61)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("size", [2048, 2051, 70_001])
def test_batches_written_past_the_cache(size, threads):
    rows = 5 * 2**20 // size
    array = noise((rows, size + 1), "u1")[:, 1:]
    column = bl.Concat([array[:7], np.asfortranarray(array[7:9]), array[9:]])
    assert_batches_match(column, array, batch_size=rows // 2 + 1, threads=threads)


@pytest.mark.parametrize("threads", [1, 3])
def test_sequences_written_past_the_cache(threads):
    lengths = np.random.default_rng(0).integers(3000, size=600)
    lengths[::7] = np.arange(86)
    column = bl.Ragged(noise((lengths.sum(), 3), "u1"), np.r_[0, lengths.cumsum()], pad_value=9)
    for batch in bl.Loader({"x": column}, bl.Shuffled(300), index=True, threads=threads):
        wanted = np.full_like(batch["x"], 9)
        for padded, row in zip(wanted, batch["index"], strict=True):
            padded[: lengths[row]] = column[row]
        assert wanted.nbytes > 2**21
        assert batch["x"].tobytes() == wanted.tobytes()


@pytest.mark.parametrize("level", ["baseline", "avx2"])
def test_narrower_vector_paths_agree(level):
    chosen = "every_row_size or big_endian or past_the_cache or golden"
    arguments = [
        "-m",
        "pytest",
        "columns/test_dense.py",
        "stability/test_golden_batches.py",
        "-k",
        chosen,
    ]
    output = run_python(*arguments, cwd=ROOT / "tests", BATCHLOOM_SIMD=level)
    assert " passed" in output
    script = "import batchloom; print(batchloom.build_config()['simd'])"
    assert run_python("-c", script, BATCHLOOM_SIMD=level).strip() in (level, "baseline")


@pytest.mark.parametrize("dtype", [">i2", ">f4", ">f8", ">c16"])
def test_big_endian(dtype):
    array = noise((50, 37), dtype)
    assert_batches_match(array, array)


def test_records_of_mixed_byte_order():
    dtype = [("a", ">i4"), ("b", "u1"), ("c", ">f2", (3,)), ("d", [("e", "<i2"), ("f", ">c8")])]
    array = noise((30, 2), dtype)
    assert_batches_match(array, array)


@pytest.mark.parametrize("threads", [1, 2, 4])
@pytest.mark.parametrize(("shape", "batch_size"), [((300, 9000), 130), ((200_000, 1), 90_000)])
def test_batches_large_enough_to_split(threads, shape, batch_size):
    array = noise(shape, "f4")
    assert_batches_match(bl.Concat(np.split(array, 4)), array, batch_size, threads=threads)


def test_unaligned_and_broadcast_arrays():
    unaligned = np.frombuffer(bytes(range(241)), "f8", offset=1).reshape(10, 3)
    assert_batches_match(unaligned, unaligned)
    repeated = np.broadcast_to(np.arange(4)[:, None], (10, 4, 3))
    assert_batches_match(repeated, repeated)


def test_a_read_only_memmap_past_four_gigabytes(tmp_path):
    path, rows = tmp_path / "sparse.bin", 5 * 2**30
    marked = [0, 2**31 + 1, 2**32 + 1, rows - 1]
    with path.open("wb") as file:
        for value, row in enumerate(marked, start=1):
            file.seek(row)
            file.write(bytes([value]))
    loader = bl.Loader({"x": np.memmap(path, "u1", "r")}, bl.Sequential(1), index=True)
    for value, row in enumerate(marked, start=1):
        loader.load_state_dict({**loader.state_dict(), "epoch": 0, "step": row})
        batch = next(iter(loader))
        assert (batch["x"].tolist(), batch["index"].tolist()) == ([value], [row])

    wide = np.memmap(path, "u1", "r", shape=(5, 2**30))[:, :2]
    assert_batches_match(wide, np.array(wide))


def test_arrays_are_borrowed_and_lists_converted_once():
    array, values = np.zeros(3), [0, 0, 0]
    loader = bl.Loader({"array": bl.Concat([array]), "list": values}, bl.Sequential(3))
    array[:], values[:] = 7, [7, 7, 7]
    (batch,) = loader
    assert (batch["array"].tolist(), batch["list"].tolist()) == ([7, 7, 7], [0, 0, 0])


def test_a_nested_concat_is_one_part():
    column = bl.Concat([bl.Concat([[0], [1]]), [2, 3]])
    (batch,) = bl.Loader({"x": column}, bl.Mixture(4, [1, 0]))
    assert sorted(batch["x"]) == [0, 0, 1, 1]


def test_pandas_columns_go_by_position():
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame({"a": [1.5, 2.5, 3.5], "b": [4, 5, 6]}, index=[2, 0, 1])
    assert_batches_match(frame["b"], np.array([4, 5, 6]))
    assert_batches_match(frame["b"].astype("category"), np.array([4, 5, 6]))
    assert_batches_match(frame, frame.to_numpy())
    (batch,) = bl.Loader(frame, bl.Sequential(3))
    assert {name: values.tolist() for name, values in batch.items()} == frame.to_dict("list")
