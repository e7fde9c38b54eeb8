"""Shuffled batches of a mapped `datasets.Dataset` and of sparse rows."""

from functools import partial

import numpy as np
import pytest

import batchloom as bl
from harness.race import OURS, Target
from workloads.data import TABLE, make_table, rows_checker, shuffled_batches

CHUNK = 1000  # rows, as `Dataset.map` writes them
ON_ARRAYS = "the same loader on arrays"
SPARSE = (20_000, 20_000, 1500, 256)  # rows, columns, values in a row, batch size


@pytest.mark.gate
def test_dataset(race, tmp_path):
    datasets, pa = map(pytest.importorskip, ["datasets", "pyarrow"])
    rows, widths, batch_size = TABLE
    rows = race.sized(rows)
    arrays = make_table(rows, widths)
    table = pa.table(
        {k: pa.FixedSizeListArray.from_arrays(v.ravel(), v.shape[1]) for k, v in arrays.items()}
    )
    path = tmp_path / "table.arrow"
    with pa.ipc.new_stream(path, table.schema) as writer:
        writer.write_table(table, CHUNK)
    dataset = datasets.Dataset.from_file(str(path)).shuffle(0)

    def ours(columns):
        return bl.Loader(columns(), bl.Shuffled(batch_size), to="torch").__iter__

    def theirs(form):
        formatted = dataset.with_format(form)
        return lambda: (formatted[each] for each in shuffled_batches(rows, batch_size))

    def take_from_one_chunk():
        def take(batch):
            columns = table.take(batch).columns
            return [each.chunk(0).values.to_numpy().reshape(len(batch), -1) for each in columns]

        return lambda: map(take, shuffled_batches(rows, batch_size))

    def polars_rows():
        import polars

        frame = polars.from_arrow(table)
        batches = partial(shuffled_batches, rows, batch_size)
        return lambda: ([column.to_numpy() for column in frame[each]] for each in batches())

    race.run(
        {
            OURS: partial(ours, lambda: bl.from_arrow(dataset)),
            ON_ARRAYS: partial(ours, lambda: arrays),
            "datasets": partial(theirs, "torch"),
            "datasets, as NumPy": partial(theirs, "numpy"),
            "polars, one chunk": polars_rows,
            "pyarrow.take, one chunk": take_from_one_chunk,
        },
        batches=-(-rows // batch_size),
        batch_bytes=4 * sum(widths) * batch_size,
        check=rows_checker(rows, widths),
        targets=[Target(150, "datasets"), Target(0.5, ON_ARRAYS)],
        limits=[ON_ARRAYS],
    )
    path.unlink()


def make_matrix(rows, width, values):
    """Each value is its row's number plus one, and each row has its last column."""
    sparse, random = pytest.importorskip("scipy.sparse"), np.random.default_rng(0)
    lengths = random.integers(values * 2 // 3, values * 4 // 3, rows)
    indices = [
        np.append(np.sort(random.choice(width - 1, n - 1, False)), width - 1) for n in lengths
    ]
    data = np.arange(1, rows + 1, dtype=np.float32).repeat(lengths)
    offsets = np.cumsum([0, *lengths], dtype=np.int32)
    return sparse.csr_array((data, np.concatenate(indices, dtype=np.int32), offsets))


@pytest.mark.gate
@pytest.mark.parametrize("form", ["kept", "dense"])
def test_sparse(race, form):
    rows, width, values, batch_size = SPARSE
    rows = race.sized(rows)
    matrix, dense = make_matrix(rows, width, values), form == "dense"

    def ours():
        loader = bl.Loader({"x": bl.Sparse(matrix, dense=dense)}, bl.Shuffled(batch_size))

        def epoch():
            loader.seek(0, 0)  # another order could need a larger buffer, which counts would see
            return (batch["x"] for batch in loader)

        return epoch

    def scipy_rows():
        batches = (matrix[each] for each in shuffled_batches(rows, batch_size))
        return (batch.toarray() for batch in batches) if dense else batches

    def check(name, batches):
        seen = []
        for batch in batches:
            assert isinstance(batch, np.ndarray) == dense, name
            whole = batch if dense else batch.toarray()
            seen.append(whole[:, -1].astype(int) - 1)
            assert np.array_equal(whole, matrix[seen[-1]].toarray()), name
        order = np.concatenate(seen)
        assert len(np.unique(order)) == len(order), name
        assert (np.diff(order) < 0).mean() > 0.4, name

    race.run(
        {OURS: ours, "SciPy": lambda: scipy_rows},
        batches=-(-rows // batch_size),
        batch_bytes=batch_size * (4 * width if dense else 8 * values),
        check=check,
        targets=[Target(2, "SciPy")],
    )
