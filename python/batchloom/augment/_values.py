"""Checks on the arguments of steps. Each returns a plain value, or says what is wrong."""

from numbers import Real
from typing import Any, TypeAlias

from batchloom._util.checks import integer

Bounds: TypeAlias = tuple[float, float]
Colour: TypeAlias = int | tuple[int, int, int]


def number(name: str, value: Any, least: float, most: float) -> float:
    if not isinstance(value, Real) or isinstance(value, bool):
        raise TypeError(f"{name} must be a number, not {value!r:.60}")
    if not least <= float(value) <= most:
        raise ValueError(f"{name} must be from {least:g} to {most:g}, not {value!r:.60}")
    return float(value)


def pair(name: str, value: Any, least: float, most: float) -> Bounds:
    """Two numbers, or one that stands for both."""
    both = value if isinstance(value, (tuple, list)) else (value, value)
    if len(both) != 2:
        raise ValueError(f"{name} must be one number or two, not {value!r:.60}")
    return number(name, both[0], least, most), number(name, both[1], least, most)


def bounds(name: str, value: Any, least: float, most: float) -> Bounds:
    """The ends of a range, or the one number in it."""
    low, high = pair(name, value, least, most)
    if low > high:
        raise ValueError(f"{name} must be in rising order, not {value!r:.60}")
    return low, high


def around(name: str, value: Any, centre: float, least: float, most: float) -> Bounds:
    """The ends of a range, or how far it reaches to both sides of `centre`."""
    if isinstance(value, (tuple, list)):
        return bounds(name, value, least, most)
    reach = number(name, value, 0, most - centre)
    return max(centre - reach, least), centre + reach


def colour(name: str, value: Any) -> Colour:
    if not isinstance(value, (tuple, list)):
        return integer(name, value, maximum=255)
    if len(value) != 3:
        raise ValueError(f"{name} must be one level or three, not {value!r:.60}")
    red, green, blue = (integer(name, level, maximum=255) for level in value)
    return red, green, blue


def levels_of(name: str, value: Colour, channels: int) -> tuple[int, int, int]:
    """A checked colour as C++ takes it."""
    if isinstance(value, int):
        return value, value, value
    if channels != 3:
        raise ValueError(f"{name}={value} needs RGB images; give one level")
    return value
