"""Checks that several plans share."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from batchloom._arrays.vectors import copy_vector
from batchloom._schema.sizes import DataSizes, Sequences

_COMPARED_AT_ONCE = 1 << 18

_BYTES_AN_ENTRY = 32  # its row, its window and its length
_SURELY_FITS = 2**27  # bytes


def ragged_columns(data_sizes: DataSizes, plan: str) -> dict[str, Sequences]:
    if not data_sizes.sequences:
        raise TypeError(
            f"{plan} batches sequences, but no column is a Ragged, or a Map that is given the "
            "length of each row"
        )
    return data_sizes.sequences


def common_lengths(data_sizes: DataSizes, plan: str) -> NDArray[np.int64]:
    """The lengths that all ragged columns must have, for a plan that cuts or places frames."""
    require_common_lengths(data_sizes, plan)
    return next(iter(data_sizes.sequences.values())).lengths


def require_common_lengths(data_sizes: DataSizes, plan: str) -> None:
    """Refuses ragged columns of different lengths, at no cost where they share their offsets."""
    columns = ragged_columns(data_sizes, plan)
    model = next(iter(columns.values()))
    if all(column.shares_lengths_with(model) for column in columns.values()):
        return
    for start in range(0, data_sizes.rows, _COMPARED_AT_ONCE):
        require_same_lengths(columns, start, min(start + _COMPARED_AT_ONCE, data_sizes.rows), plan)


def require_same_lengths(columns: dict[str, Sequences], start: int, end: int, plan: str) -> None:
    """Refuses ragged columns whose lengths differ in the rows from `start` to before `end`."""
    first, model = next(iter(columns.items()))
    for name, column in columns.items():
        if column.shares_lengths_with(model):
            continue
        ours, theirs = column.lengths_between(start, end), model.lengths_between(start, end)
        if (ours != theirs).any():
            at = int(np.argmax(ours != theirs))
            raise ValueError(
                f"{plan} needs the same lengths in all ragged columns, but sequence "
                f"{start + at} has {theirs[at]} frames in {first!r} and {ours[at]} in {name!r}"
            )


def require_packable(data_sizes: DataSizes, plan: str, length: int, *, segments: bool) -> None:
    """Refuses columns that cannot be laid into lines of `length` frames."""
    require_right_padding(data_sizes, plan)
    for name, column in data_sizes.sequences.items():
        if segments and column.time_major:
            raise ValueError(f"column {name!r} is time-major, but cu_seqlens runs along rows")
        if length % column.pad_multiple:
            raise ValueError(
                f"length {length} is not a multiple of the pad_multiple of column "
                f"{name!r}, {column.pad_multiple}"
            )


def require_right_padding(data_sizes: DataSizes, plan: str) -> None:
    for name, column in data_sizes.sequences.items():
        if column.pad_left:
            raise ValueError(
                f"column {name!r} has pad_side='left', but {plan} fills each line from its start; "
                "use replace(pad_side='right')"
            )


def checked_weights(values: ArrayLike, name: str = "weights") -> NDArray[np.float64]:
    """A read-only copy. Weights are finite, not negative, and not all zero."""
    weights = copy_vector(name, values, "biuf", "real numbers").astype(np.float64, copy=False)
    valid = np.isfinite(weights) & (weights >= 0)
    if not valid.all():
        at = int(valid.argmin())
        raise ValueError(
            f"{name} must be finite and not negative, but {name}[{at}] is {weights[at]}"
        )
    if weights.size and not weights.any():
        subject = name if name == "weights" else f"the weights in {name}"
        raise ValueError(f"{subject} are all zero; at least one must be positive")
    weights.flags.writeable = False
    return weights


def require_room(
    lines: int,
    length: int,
    *,
    entries_a_line: int = 1,
    unit: str = "frames",
    settings: str = "length or batch_size",
) -> None:
    """Refuses a batch that cannot fit in memory, for a plan that may draw rows again and again.

    Listing its entries, which comes before any buffer is asked for, could take hours.
    """
    needed = lines * (length + entries_a_line * _BYTES_AN_ENTRY)
    if needed <= _SURELY_FITS:
        return
    from batchloom._util.cores import most_memory  # which imports pathlib, slowly

    if needed > (most := most_memory()):
        raise MemoryError(
            f"a batch of {lines:,} by {length:,} {unit} takes at least {needed:,} bytes, and this "
            f"process may have {most:,}; lower {settings}"
        )
