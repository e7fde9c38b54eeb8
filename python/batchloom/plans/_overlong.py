"""What becomes of sequences that are longer than a plan allows."""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import NDArray

from batchloom import _core
from batchloom._arrays.dtype import INT64
from batchloom._schema.fields import Field
from batchloom._schema.generated import generated_keys
from batchloom._schema.sizes import Durations, Sequences
from batchloom._util.checks import choice, integer
from batchloom.plans._plan import BoundPlan

Overlong = Literal["error", "skip", "truncate", "split", "crop"]

START = generated_keys(_core.window_starts, Field("start", INT64, 1))

_MAX_WINDOWS = 2**32


def checked_overlong(overlong: object, overlap: object) -> tuple[Overlong, int]:
    checked = choice("overlong", overlong, get_args(Overlong)), integer("overlap", overlap)
    if overlap and overlong != "split":
        raise ValueError("overlap needs overlong='split'")
    return checked


def count_overlong(limits: dict[str, tuple[Sequences, int]], policy: Overlong) -> int:
    """The rows in which some column, given with its limit, is too long."""
    over = None
    for name, (column, limit) in limits.items():
        lengths = column.lengths
        if lengths.max(initial=0) <= limit:
            continue
        too_long = lengths > limit
        if policy == "error":
            row = int(too_long.argmax())
            if isinstance(column, Durations):
                raise ValueError(
                    f"row {row} of {name!r} has {column.seconds[row]:.9g} seconds, but at most "
                    f"{column.as_given(limit):.2f} fit ({too_long.sum():,} in all are too long); "
                    "allow more, or set overlong='skip'"
                )
            raise ValueError(
                f"sequence {row} of column {name!r} has {lengths[row]:,} frames, but at most "
                f"{limit:,} fit ({too_long.sum():,} in all are too long); allow more, or set "
                "overlong to 'skip', 'truncate', 'crop' or 'split'"
            )
        over = too_long if over is None else over | too_long
    return 0 if over is None else int(over.sum())


def binder(policy: Overlong, overlong: int, *generated: Any) -> Callable[..., BoundPlan]:
    """A maker of `BoundPlan`s that adds the policy's keys, and its count of overlong rows."""
    return partial(
        BoundPlan,
        generated=(*generated, START) if policy == "crop" else generated,
        truncated=overlong * (policy in ("truncate", "crop")),
        split=overlong * (policy == "split"),
    )


def require_progress(overlap: int, limit: int) -> None:
    if overlap >= limit:
        raise ValueError(f"overlap must be less than a window's {limit:,} frames, not {overlap:,}")


def require_few_windows(lengths: NDArray[np.int64], limit: int, overlap: int) -> None:
    """A plan lists them all, so one wrong length could otherwise fill the memory slowly."""
    windows = _core.count_windows(lengths[lengths > limit], limit, overlap)
    count = int(windows.sum(dtype=np.float64))
    integer("the number of windows that overlong='split' makes", count, maximum=_MAX_WINDOWS)


def split_into_windows(
    lengths: NDArray[np.int64], limit: int, overlap: int
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The row and the first frame of each window that `overlong="split"` makes, in order.

    A window has `limit` frames, or what is left of its sequence. An empty sequence has one window.

    >>> [each.tolist() for each in split_into_windows(np.array([3, 8]), 4, 1)]
    [[0, 1, 1, 1], [0, 0, 3, 6]]
    """
    require_progress(overlap, limit)
    require_few_windows(lengths, limit, overlap)
    return _core.list_windows(lengths, limit, overlap)
