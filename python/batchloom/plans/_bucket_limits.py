"""The limits of `Buckets` in whole numbers: of frames, or of ticks where lengths are in seconds."""

import math
from collections.abc import Callable, Sequence
from copy import copy
from typing import NamedTuple

import numpy as np

from batchloom._schema.sizes import Durations, Sequences
from batchloom._util.limits import MAX_COUNT, MAX_LENGTH


class BucketLimits(NamedTuple):
    """What decides how long a column's rows may be."""

    by: list[str]
    budgets: dict[str, int]
    boundaries: list[int]  # none if they are to be fitted
    quadratic_length: int  # or 0


def whole_limits(
    by: list[str],
    budgets: dict[str, float],
    boundaries: Sequence[float] | None,
    quadratic_length: float | None,
    ragged: dict[str, Sequences],
) -> tuple[BucketLimits, dict[str, Sequences]]:
    """The limits, and the columns to hold to them. No rounding lets a batch exceed a budget."""
    if len({isinstance(ragged[name], Durations) for name in by}) > 1:
        raise ValueError(f"the lengths of {by} must all be in seconds, or none; take one as by")

    def whole(setting: str, value: float, name: str, rounded: Callable[[float], int]) -> int:
        if isinstance(ragged[name], Durations):
            return min(rounded(value * Durations.TICKS), MAX_COUNT)
        if not isinstance(value, int):
            raise TypeError(
                f"{setting} must be an integer, not {value}, since the lengths of {name!r} are"
            )
        return value

    tops = boundaries or ()
    limits = BucketLimits(
        by,
        {name: whole("max_tokens", each, name, math.floor) for name, each in budgets.items()},
        [min(whole("a boundary", each, by[0], math.ceil), MAX_LENGTH) for each in tops],
        whole("quadratic_length", quadratic_length or 0, by[0], math.floor),
    )
    columns = dict(ragged)
    for name, column in ragged.items():
        if isinstance(column, Durations):
            columns[name] = _kept_beside(column, tops if name in by else (), budgets.get(name))
    return limits, columns


def _kept_beside(column: Durations, boundaries: Sequence[float], budget: float | None) -> Durations:
    """The column with each row on that side of each limit on which its seconds are.

    A row within a tick of a limit could be rounded to its other side.
    """
    ticks = column.lengths
    if boundaries:
        least = [0, *(min(math.ceil(each * column.TICKS), MAX_LENGTH) + 1 for each in boundaries)]
        ticks = np.maximum(ticks, np.array(least)[np.searchsorted(boundaries, column.seconds)])
    if budget:  # a row that is cut to it can have no other beside it
        most = min(math.floor(budget * column.TICKS), MAX_LENGTH)
        ticks = np.where(column.seconds <= budget, np.minimum(ticks, most), ticks)
    kept = copy(column)
    kept.lengths = ticks
    return kept
