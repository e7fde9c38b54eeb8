"""From numbers in some unit to whole frames."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from batchloom._util.limits import MAX_LENGTH
from batchloom.cli._lengths.names import is_duration, unit_of

_SECONDS_IN = {
    **{"seconds": 1, "milliseconds": 1e-3, "microseconds": 1e-6, "nanoseconds": 1e-9},
    **{"minutes": 60, "hours": 3600},
}
UNITS = ["frames", *_SECONDS_IN]
_DEFAULT_FRAME_RATE = 100.0
_TOO_LONG_FOR_SECONDS = 500


class Request(NamedTuple):
    """What the user said."""

    frame_rate: float | None = None
    unit: str | None = None

    def unit_for(self, name: str) -> str | None:
        """The unit of numbers that have this name, or None if nothing hints at one."""
        stated = unit_of(name)
        if self.unit or stated not in (None, "frames"):
            return self.unit or stated
        return "seconds" if self.frame_rate or (is_duration(name) and not stated) else stated


class Numbers(NamedTuple):
    values: NDArray[np.float64]
    name: str  # of the column, or else of the file
    origin: str  # for the user, such as "column length"
    unit: str | None = None  # if the cells themselves show it


def in_frames(numbers: Numbers, request: Request) -> tuple[NDArray[np.int64], str]:
    """The numbers as whole frames, and words on how they were converted, if they were."""
    values = numbers.values
    unit = numbers.unit or request.unit_for(numbers.name) or "frames"
    frames: Any = values
    conversion = ""
    if unit != "frames":
        stated = numbers.unit or request.unit or request.frame_rate or unit_of(numbers.name)
        if not stated and "2dur" not in numbers.name:  # Kaldi's files are always in seconds
            _require_seconds(values)
        rate = request.frame_rate or _DEFAULT_FRAME_RATE
        with np.errstate(over="ignore"):  # infinity is refused next
            frames = np.rint(values * (_SECONDS_IN[unit] * rate))
        conversion = f"as {unit} at {rate:g} frames a second"
    for wrong, rule in (
        (~((values >= 0) & (frames <= MAX_LENGTH)), "a length must be from 0 to 2^40"),
        (frames != np.rint(frames), "a length must be whole; for seconds, pass --frame-rate"),
    ):
        if wrong.any():
            at = int(wrong.argmax())
            value = "no number" if np.isnan(values[at]) else f"{values[at]:.15g}"
            raise ValueError(f"row {at + 1:,} has {value}, but {rule}")
    return frames.astype(np.int64), conversion


def _require_seconds(durations: NDArray[np.float64]) -> None:
    whole = len(durations) and (durations == np.rint(durations)).all()
    if whole and (median := np.median(durations)) >= _TOO_LONG_FOR_SECONDS:
        raise ValueError(
            f"a typical duration is {median:,.0f}, which may be seconds, milliseconds or frames; "
            "say which with --unit"
        )
