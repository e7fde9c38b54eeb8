"""Checks that several plans share."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from batchloom._arrays.vectors import copy_vector
from batchloom._schema.sizes import DataSizes, Sequences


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
