"""Batches of sparse rows are those that SciPy gives."""

import pickle

import numpy as np
import pytest

import batchloom as bl
from arrow_tables import pickled
from support import run_script, thread_setup

sparse = pytest.importorskip("scipy.sparse")


def make_matrix(rows=50, width=30, dtype="f4", *, tidy=False, index="i4", longest=12, seed=0):
    """Unless it is tidy, every third row has its indices in any order, and repeats some."""
    random = np.random.default_rng(seed)
    lengths = random.integers(longest + 1, size=rows)
    indices = [
        np.sort(random.choice(width, n, replace=False))
        if tidy or row % 3
        else random.integers(min(width, 5), size=n)
        for row, n in enumerate(lengths)
    ]
    values = random.uniform(-120, 120, lengths.sum())
    kind = np.dtype(dtype).kind
    values = {"b": values > 0, "u": abs(values), "c": values + 1j * values[::-1]}.get(kind, values)
    matrix = sparse.csr_matrix((rows, width), dtype=dtype)
    matrix.data, matrix.indices = values.astype(dtype), np.concatenate(indices).astype(index)
    matrix.indptr = np.cumsum([0, *lengths]).astype(index)
    return matrix


def assert_rows(loader, expected):
    seen = 0
    for batch in loader:
        got, wanted = batch["x"], expected[batch["index"]]
        if sparse.issparse(got):
            got.check_format()
            assert got.format == "csr"
            assert got.has_canonical_format
            got = got.toarray()
        assert (got.dtype, got.shape, got.tobytes()) == (
            wanted.dtype,
            wanted.shape,
            wanted.tobytes(),
        )
        seen += len(wanted)
    assert seen


def loader_of(column, plan=None, **options):
    return bl.Loader({"x": column}, plan or bl.Shuffled(8), index=True, **options)


both_forms = pytest.mark.parametrize("dense", [False, True])


@both_forms
@pytest.mark.parametrize("index", ["i4", "i8"])
@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "i4", "i8", "f4", "f8", "c8", "c16"])
def test_repeated_entries_add_up_as_in_scipy_and_the_matrix_is_left_alone(dtype, index, dense):
    matrix = make_matrix(dtype=dtype, index=index)
    before = matrix.indices.copy(), matrix.data.copy()
    assert_rows(loader_of(bl.Sparse(matrix, dense=dense)), matrix.toarray())
    assert all(map(np.array_equal, before, (matrix.indices, matrix.data)))


@both_forms
@pytest.mark.parametrize(
    ("stored", "dtype"), [("f8", "f4"), ("i1", "i8"), ("?", "f4"), ("f4", "i2")]
)
def test_values_are_cast_after_they_add_up(stored, dtype, dense):
    matrix = make_matrix(dtype=stored)
    column = bl.Sparse(matrix).replace(dense=dense, dtype=dtype)
    assert_rows(loader_of(column), matrix.toarray().astype(dtype))


@both_forms
def test_a_value_that_does_not_fit_names_its_row(dense):
    column = bl.Sparse(sparse.csr_matrix([[1, 0], [0, 300]]), dense=dense, dtype="uint8")
    with pytest.raises(ValueError, match="column 'x': row 1 holds 300"):
        list(loader_of(column))


def test_a_matrix_is_a_column_and_a_batch_is_a_csr_array_of_its_own():
    matrix = make_matrix(tidy=True)
    batches = list(loader_of(matrix, bl.Sequential(20)))
    assert {type(batch["x"]) for batch in batches} == {sparse.csr_array}
    batches[0]["x"].data[:] = 0
    assert (batches[1]["x"] != matrix[20:40]).nnz == 0
    assert np.allclose(batches[2]["x"] @ np.ones(30), matrix[40:] @ np.ones(30))


@both_forms
@pytest.mark.parametrize("shape", [(3, 4), (3, 0)])
def test_a_matrix_without_entries(shape, dense):
    assert_rows(loader_of(bl.Sparse(sparse.csr_matrix(shape), dense=dense)), np.zeros(shape))


def test_indices_past_int32():
    matrix = sparse.csr_array(([1.0, 2.0, 3.0], [2**40, 5, 2**40], [0, 3, 3]), (2, 2**41))
    (batch,) = loader_of(matrix, bl.Sequential(2))
    found = batch["x"]
    assert (found.indices.tolist(), found.data.tolist()) == ([5, 2**40], [2, 4])
    assert (found.indptr.tolist(), found.shape) == ([0, 2, 2], matrix.shape)


@both_forms
def test_batches_that_threads_share(dense):
    matrix = make_matrix(600, 2000, "f8", longest=900)
    loader = loader_of(bl.Sparse(matrix, dense=dense), bl.Shuffled(400), threads=3)
    assert_rows(loader, matrix.toarray())


@both_forms
def test_concat_subsets_ranks_pickles_and_saved_sets(dense, tmp_path):
    parts = [make_matrix(9, dtype="f8"), make_matrix(20, dtype="i2", index="i8", seed=1)]
    column = bl.Concat(parts[:1] * 2).replace(dense=dense, dtype="f4")
    column = bl.Concat([column, bl.Sparse(parts[1], dense=dense, dtype="f4")])
    expected = np.concatenate([parts[n].toarray().astype("f4") for n in (0, 0, 1)])
    bl.save(tmp_path / "set", {"x": column})
    loaded = bl.load(tmp_path / "set")["x"]
    for each in (column, pickled(column), loaded, pickled(loaded)):
        assert_rows(loader_of(each, bl.Mixture(4, [1, 1])), expected)
        assert_rows(pickled(loader_of(each, rows=[37, 2, 2, 11])), expected)
    ranks = [loader_of(loaded, bl.Shuffled(19), rank=rank, world_size=2) for rank in (0, 1)]
    for loader in ranks:
        assert_rows(loader, expected)
    assert ranks[0].report().rows == 38
    assert ranks[0].spec()["x"] == (np.float32, (19, 30))
    assert {batch["x"].shape for batch in loader_of(column, static=True)} == {(8, 30)}
    with pytest.raises(ValueError, match="its width is 3, but that of part 0 is 30"):
        bl.Concat([parts[0], parts[0][:, :3]])


def test_a_loaded_matrix_pickles_as_its_path_and_its_indices_are_checked_as_used(tmp_path):
    matrix = make_matrix(20, 5000, tidy=True, longest=2000)
    bl.save(tmp_path / "set", [{"x": matrix}, {"x": make_matrix(3, 5000, index="i8")}])
    assert len(pickle.dumps(bl.load(tmp_path / "set"))) < matrix.data.nbytes / 10

    (path,) = (tmp_path / "set").glob("*indices.npy")
    np.load(path, "r+")[matrix.indptr[4] - 1] = 5000
    for dense in (False, True):
        batches = iter(
            loader_of(bl.load(tmp_path / "set")["x"].replace(dense=dense), bl.Sequential(4))
        )
        with pytest.raises(
            ValueError, match=r"column 'x': row 3 has the index 5000, but .* 5000 columns"
        ):
            next(batches)
        assert next(batches)["index"].tolist() == [4, 5, 6, 7]


@both_forms
def test_a_pass_follows_what_scipy_has_done_to_the_matrix(dense):
    matrix = make_matrix(dtype="i4")
    loader = loader_of(bl.Sparse(matrix, dense=dense))
    matrix.sum_duplicates()
    assert_rows(loader, matrix.toarray())
    matrix.data[5:] = 0
    matrix.eliminate_zeros()
    matrix.data = np.arange(10, dtype="i4")[::2]
    for _ in range(2):
        matrix.data += 1
        assert_rows(loader, matrix.toarray())
    matrix.resize(2, 30)
    with pytest.raises(ValueError, match=r"has become int32\[2, 30\]"):
        list(loader)


@pytest.mark.parametrize("tidy", [False, True])
def test_threads_do_not_read_ahead_in_a_matrix_that_scipy_may_sort_under_them(tidy):
    loader = loader_of(make_matrix(tidy=tidy), threads=2)
    assert thread_setup(loader).look_ahead == tidy


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"indices": [0, 3, 1]}, "row 0 has the index 3, but the matrix has 3 columns"),
        ({"indices": [0, 2, -1]}, "row 1 has the index -1"),
        ({"indices": [0.0, 2, 1]}, "indices must be integers"),
        ({"indices": [0, 2]}, "data has 3 entries, but indices has 2"),
        ({"indptr": [0, 3, 2]}, "indptr: .* must not fall"),
        ({"indptr": [0, 2, 4]}, "indptr: .* overruns"),
        ({"indptr": [1, 2, 3]}, "indptr must begin with 0"),
        ({"indptr": [0, 3]}, "indptr has 2 entries, but 2 rows need 3"),
        ({"data": [[1], [2], [3]]}, "data must be a one-dimensional array"),
        ({"data": ["a", "b", "c"]}, "cannot hold <U1"),
    ],
)
def test_a_malformed_matrix_is_refused(changes, message):
    matrix = sparse.csr_matrix([[1, 0, 2], [0, 3, 0]])
    vars(matrix).update({name: np.array(values) for name, values in changes.items()})
    with pytest.raises((TypeError, ValueError), match=f"column 'x': .*{message}"):
        loader_of(matrix)


def test_bad_arguments():
    matrix = sparse.csr_matrix(np.eye(2))
    for make, message in [
        (lambda: loader_of(matrix.tocoo()), r"must be CSR, not coo; pass its tocsr\(\)"),
        (lambda: bl.Sparse(np.eye(2)), "not a ndarray"),
        (lambda: bl.Sparse(matrix, dense="no"), "dense must be True or False"),
        (lambda: bl.Sparse(matrix * 1j, dtype="f4"), "not complex128"),
        (lambda: loader_of(bl.Sparse(matrix, dtype="f2")), "SciPy has no float16.*dense=True"),
        (lambda: bl.Cast(matrix, "f4"), r"Sparse\(matrix, dtype="),
    ]:
        with pytest.raises(TypeError, match=message):
            make()


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "int64"])
def test_torch_gets_a_valid_csr_tensor(dtype):
    torch = pytest.importorskip("torch")
    matrix = make_matrix()
    expected = torch.from_numpy(matrix.toarray()).to(getattr(torch, dtype))
    for batch in loader_of(bl.Sparse(matrix, dtype=dtype), to="torch"):
        x = batch["x"]
        assert (x.layout, x.dtype) == (torch.sparse_csr, expected.dtype)
        parts = x.crow_indices(), x.col_indices(), x.values()
        checked = torch.sparse_csr_tensor(*parts, x.shape, check_invariants=True)
        assert torch.equal(checked.to_dense(), expected[batch["index"]])


def test_jax_gets_a_bcsr():
    pytest.importorskip("jax")
    # In a process of its own, since one that has started JAX's threads must not fork.
    run_script("""
        import scipy.sparse
        matrix = scipy.sparse.csr_array(([1, 2, 3], [2, 0, 2], [0, 3, 3]), (2, 3), "f4")
        (batch,) = bl.Loader({"x": matrix}, bl.Sequential(2), to="jax")
        assert type(batch["x"]).__name__ == "BCSR"
        assert batch["x"].todense().tolist() == [[2, 0, 4], [0, 0, 0]]
    """)
