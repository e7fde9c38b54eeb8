"""Part of a recording at another sample rate, through soxr."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from batchloom._util.optional import require

Samples = NDArray[np.float32]

_FILTER_REACH = 192  # frames at the lower rate, beyond which soxr's filter is below float32's noise


def require_soxr() -> Any:
    return require("soxr", "resampling audio", "audio")


def resampled_length(frames: Any, old_rate: Any, new_rate: int) -> Any:
    """The frames that soxr makes of so many: the nearest number. They may be arrays."""
    return (2 * frames * new_rate + old_rate) // (2 * old_rate)


def resampled(
    read: Callable[[int, int], Samples], length: int, rates: tuple[int, int], wanted: range
) -> Samples:
    """The `wanted` frames of a clip once it is resampled, from the old frames around them alone.

    Args:
        read: From a first frame and an end, to those frames at the old rate.
        length: The clip's frames at the old rate.
        rates: The old and the new.
    """
    # The two rates share an instant once in each period.
    old, new = (rate // math.gcd(*rates) for rate in rates)
    reach = -(-_FILTER_REACH // min(old, new))
    first, end = max(wanted.start // new - reach, 0), -(-wanted.stop // new) + reach
    samples: Samples = require_soxr().resample(read(first * old, min(end * old, length)), *rates)
    return samples[wanted.start - first * new : wanted.stop - first * new]
