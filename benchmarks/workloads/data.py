"""The tables that several workloads share: (rows, widths of float32 columns, batch size)."""

import numpy as np

SMALL = (20_000, (16, 8, 1), 32)
TABLE = (1_000_000, (64, 16, 1), 256)
WIDE = (2**18, (1024,), 128)


def make_table(rows, widths):
    """Each value is its row's number."""
    numbers = np.arange(rows, dtype=np.float32)[:, None]
    return {f"width {width}": numbers.repeat(width, axis=1) for width in widths}


def shuffled_batches(rows, batch_size):
    order = np.random.default_rng().permutation(rows)
    return (order[first : first + batch_size] for first in range(0, rows, batch_size))


def rows_checker(rows, widths, to_numpy=np.asarray):
    def check(name, batches):
        seen = []
        for batch in batches:
            arrays = list(map(to_numpy, batch.values() if hasattr(batch, "values") else batch))
            assert sorted(array.shape[1] for array in arrays) == sorted(widths), name
            assert all((array == arrays[0][:, :1]).all() for array in arrays), name
            seen.append(arrays[0][:, 0].copy())
        order = np.concatenate(seen)
        if name != "sequential copy":
            assert len(np.unique(order)) == len(order), name
            assert (np.diff(order) < 0).mean() > 0.4, name
            assert not batches.whole or len(order) == rows, name

    return check
