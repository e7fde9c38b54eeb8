import numpy as np
from numpy.typing import ArrayLike, NDArray

from batchloom._source import copy_vector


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
