"""Arrow's tables, and a loader's rows as the Python values that Arrow gives."""

import pickle
from itertools import accumulate

import batchloom as bl


def in_chunks(array, sizes):
    import pyarrow as pa

    assert sum(sizes) == len(array)
    slices = map(array.slice, accumulate(sizes, initial=0), sizes)
    return pa.chunked_array(slices, array.type)


def pickled(value):
    return pickle.loads(pickle.dumps(value))


def rows_of(columns):
    """By column, without padding. They are read in a shuffled order."""
    found = {name: {} for name in columns}
    for batch in bl.Loader(columns, bl.Shuffled(16), index=True):
        for name, rows in found.items():
            values = batch[name] if isinstance(batch[name], list) else batch[name].tolist()
            if f"{name}_lengths" in batch:
                values = [v[:n] for v, n in zip(values, batch[f"{name}_lengths"], strict=True)]
            rows.update(zip(batch["index"].tolist(), values, strict=True))
    return {name: [rows[row] for row in range(len(rows))] for name, rows in found.items()}
