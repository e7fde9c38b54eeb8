"""What the parsers of binary and text records share."""

from mmap import mmap
from typing import Any, NamedTuple

from numpy.typing import NDArray

Data = bytes | mmap


class Posterior(NamedTuple):
    counts: NDArray[Any]  # of pairs, in each frame
    pairs: NDArray[Any]  # of a label and a weight, as float64


KaldiValue = NDArray[Any] | Posterior


class RecordError(Exception):
    """Why a record cannot be read, and at which byte if that helps."""

    def __init__(self, reason: str, at: int | None = None) -> None:
        super().__init__(reason)
        self.at = at
