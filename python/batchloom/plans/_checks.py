"""Checks that several plans share."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from batchloom._arrays.vectors import copy_vector
from batchloom._schema.sizes import DataSizes, Sequences
from batchloom._util.checks import choice, integer

Overlong = Literal["error", "skip", "truncate", "split"]

_MAX_PIECES = 2**32


def checked_overlong(overlong: object, overlap: object) -> tuple[Overlong, int]:
    options: tuple[Overlong, ...] = ("error", "skip", "truncate", "split")
    checked = choice("overlong", overlong, options), integer("overlap", overlap)
    if overlap and overlong != "split":
        raise ValueError("overlap needs overlong='split'")
    return checked


def ragged_columns(data_sizes: DataSizes, plan: str) -> dict[str, Sequences]:
    if not data_sizes.sequences:
        raise TypeError(f"{plan} batches sequences, but no column is a Ragged")
    return data_sizes.sequences


def common_lengths(data_sizes: DataSizes, plan: str) -> NDArray[np.int64]:
    """The lengths that all ragged columns must have, for a plan that cuts or places frames."""
    first, model = next(iter(ragged_columns(data_sizes, plan).items()))
    for name, column in data_sizes.sequences.items():
        if column.lengths is not model.lengths and (column.lengths != model.lengths).any():
            row = int(np.argmax(column.lengths != model.lengths))
            raise ValueError(
                f"{plan} needs the same lengths in all ragged columns, but sequence {row} has "
                f"{model.lengths[row]} frames in {first!r} and {column.lengths[row]} in {name!r}"
            )
    return model.lengths


def count_overlong(limits: dict[str, tuple[NDArray[np.int64], int]], policy: Overlong) -> int:
    """The rows in which some column, given as its lengths and its limit, is too long."""
    over = None
    for name, (lengths, limit) in limits.items():
        if lengths.max(initial=0) <= limit:
            continue
        too_long = lengths > limit
        if policy == "error":
            row = int(too_long.argmax())
            raise ValueError(
                f"sequence {row} of column {name!r} has {lengths[row]:,} frames, but at most "
                f"{limit:,} fit ({too_long.sum():,} in all are too long); allow more, or set "
                "overlong to 'skip', 'truncate' or 'split'"
            )
        over = too_long if over is None else over | too_long
    return 0 if over is None else int(over.sum())


def require_few_pieces(lengths: NDArray[np.int64], limit: int, overlap: int) -> None:
    """A plan lists them all, so one wrong length could otherwise fill the memory slowly."""
    pieces = -((overlap - lengths[lengths > limit]) // (limit - overlap))
    count = int(pieces.sum(dtype=np.float64))
    integer("the number of pieces that overlong='split' makes", count, maximum=_MAX_PIECES)


def require_progress(overlap: int, limit: int) -> None:
    if overlap >= limit:
        raise ValueError(f"overlap must be less than a piece's {limit:,} frames, not {overlap:,}")


def checked_weights(values: ArrayLike) -> NDArray[np.float64]:
    """A read-only copy. Weights are finite, not negative, and not all zero."""
    weights = copy_vector("weights", values, "biuf", "real numbers").astype(np.float64, copy=False)
    valid = np.isfinite(weights) & (weights >= 0)
    if not valid.all():
        at = int(valid.argmin())
        raise ValueError(
            f"weights must be finite and not negative, but weights[{at}] is {weights[at]}"
        )
    if weights.size and not weights.any():
        raise ValueError("weights are all zero; at least one must be positive")
    weights.flags.writeable = False
    return weights
