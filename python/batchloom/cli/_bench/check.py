"""Comparing batchloom's batches with those that are made by hand."""

from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from batchloom.cli._bench.by_hand import ByHand, Indexed, Pictures, Recordings, Rows
from batchloom.loader import Loader
from batchloom.plans import Permutation

_MOST_BYTES = 1 << 30
_MOST_ROWS_ONE_BY_ONE = 50_000
_MOST_FILES = 64


class WrongBatchError(Exception):
    pass


class Checked(NamedTuple):
    batches: int
    row_bytes: float  # the mean, as they are batched
    exact: bool  # or else resized pixels may differ by a level or two


def check(loader: Loader, columns: dict[str, ByHand], rows: Rows | int, batch_size: int) -> Checked:
    """Compares the first batches of an epoch with those that are made by hand."""
    count = rows if isinstance(rows, int) else len(rows)
    order = Permutation(count, epoch=loader.epoch)
    most = min(map(_most_rows, columns.values()))
    slack = {name: _slack(column) for name, column in columns.items()}
    step = done = size = 0
    for step, batch in enumerate(islice(loader, -(-min(most, count) // batch_size)), start=1):
        chosen = order[done : done + batch_size]
        taken = chosen if isinstance(rows, int) else rows[chosen]
        for name, key, expected in _expected(columns, taken):
            if not _agree(batch[key], expected, slack[name]):
                raise WrongBatchError(f"column {name!r} is wrong in batch {step}")
            size += getattr(expected.data if hasattr(expected, "indptr") else expected, "nbytes", 0)
        done += len(chosen)
        if size > _MOST_BYTES:
            break
    if done < min(most, count) and size <= _MOST_BYTES:
        raise WrongBatchError(f"the epoch ended after {step} batches")
    return Checked(step, size / done, not any(slack.values()))


def _expected(columns: dict[str, ByHand], rows: Rows) -> Iterator[tuple[str, str, Any]]:
    for name, column in columns.items():
        for suffix, value in column.take(rows).items():
            yield name, name + suffix, value


def _most_rows(column: ByHand) -> int:
    if isinstance(column, Indexed):
        return np.iinfo(np.int64).max
    return _MOST_FILES if isinstance(column, (Pictures, Recordings)) else _MOST_ROWS_ONE_BY_ONE


def _slack(column: ByHand) -> float:
    """batchloom resizes as Pillow 13 does, and other versions round otherwise."""
    if not isinstance(column, Pictures):
        return 0
    import PIL

    return 0 if PIL.__version__.startswith("13.") else 2.5 / 255


def _agree(found: Any, expected: Any, slack: float) -> bool:
    if isinstance(expected, list):
        return len(found) == len(expected) and all(
            a is b or a == b for a, b in zip(found, expected, strict=True)
        )
    if hasattr(expected, "indptr"):
        ours = (
            (found.indptr, found.indices, found.data)
            if hasattr(found, "indptr")
            else (found.crow_indices(), found.col_indices(), found.values())
        )
        theirs = expected.indptr, expected.indices, expected.data
        return all(map(_identical, map(np.asarray, ours), theirs))
    found = np.asarray(found)
    if slack:
        return found.shape == expected.shape and np.allclose(found, expected, rtol=0, atol=slack)
    return _identical(found, expected.astype(expected.dtype.newbyteorder("="), copy=False))


def _identical(left: Any, right: Any) -> bool:
    # Lengths and indices have the width that each library prefers.
    integers = left.dtype.kind == right.dtype.kind == "i"
    if left.shape != right.shape or (left.dtype != right.dtype and not integers):
        return False
    if left.dtype.names:  # by field, since the padding between fields holds anything
        return all(_identical(left[name], right[name]) for name in left.dtype.names)
    return left.tobytes() == right.tobytes() or bool((left == right).all())  # NaN, long double
