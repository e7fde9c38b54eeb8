"""The arguments of transforms, in the forms that the kernels take. Other forms are refused."""

from typing import Any

import numpy as np

from batchloom.torch._fused import arguments
from batchloom.torch._fused.pillow import FILTERS
from batchloom.torch._recognise.spec import Unsupported

Size = tuple[int, int]  # height and width
Bounds = tuple[float, float]
Sides = tuple[int, int, int, int]  # left, top, right and bottom

INTERPOLATIONS = ("nearest", "bilinear", "bicubic", "lanczos", "box", "hamming")  # as in C++
LONGEST_SIDE = 8192  # larger crops would meet Pillow's limit on pixels


def lengths(name: str, value: Any, counts: tuple[int, ...], minimum: int) -> list[int]:
    found = list(value) if type(value) in (list, tuple) else [value]
    if len(found) not in counts or not all(
        type(each) is int and minimum <= each <= LONGEST_SIDE for each in found
    ):
        raise Unsupported(f"has {name}={value!r}, not ints from {minimum} to {LONGEST_SIDE}")
    return found


def size_of(value: Any) -> Size:
    height, width = lengths("size", value, (2,), 1)
    return height, width


def sides_of(padding: Any) -> Sides:
    return arguments.sides_of(lengths("padding", padding, (1, 2, 4), 0))


def number(name: str, value: Any, minimum: float, maximum: float) -> float:
    if type(value) not in (int, float, np.float64) or not minimum <= value <= maximum:
        raise Unsupported(f"has {name}={value!r}, not a number from {minimum} to {maximum}")
    return float(value)


def whole(name: str, value: Any, minimum: int, maximum: int) -> int:
    if type(value) is not int or not minimum <= value <= maximum:
        raise Unsupported(f"has {name}={value!r}, not an int from {minimum} to {maximum}")
    return value


def pair(name: str, value: Any, minimum: float, maximum: float) -> tuple[float, float]:
    if type(value) not in (list, tuple) or len(value) != 2:
        raise Unsupported(f"has {name}={value!r}, not a pair")
    return number(name, value[0], minimum, maximum), number(name, value[1], minimum, maximum)


def bounds(name: str, value: Any, minimum: float, maximum: float) -> Bounds:
    low, high = pair(name, value, minimum, maximum)
    return low, number(name, high, low, maximum)


def interpolation_of(transform: Any, allowed: tuple[str, ...]) -> int:
    mode = transform.interpolation
    is_pillows = isinstance(mode, int) and mode in FILTERS
    name = INTERPOLATIONS[FILTERS[mode]] if is_pillows else getattr(mode, "value", mode)
    name = "nearest" if name == "nearest-exact" else name  # Pillow has only that
    if name not in allowed:
        raise Unsupported(f"has interpolation={mode}, not one of {', '.join(allowed)}")
    return INTERPOLATIONS.index(name)


def require_per_channel(name: str, value: Any) -> None:
    if np.shape(value)[1:] not in ((), (1, 1)):
        raise Unsupported(
            f"has a {name} of shape {tuple(np.shape(value))}, not one for each channel"
        )
