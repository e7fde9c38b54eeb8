"""What is known of element types, by the names that NumPy and torch share."""

from typing import Any

INTEGERS: dict[str, tuple[int, int]] = {
    "bool": (0, 1),
    **{f"int{bits}": (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": (0, 2**bits - 1) for bits in (8, 16, 32, 64)},
}
FLOATS = {"bfloat16": 8, "float16": 11, "float32": 24, "float64": 53}  # bits of precision
COMPLEX = ("complex64", "complex128")  # copied, but never converted
NUMBERS = {*INTEGERS, *FLOATS, *COMPLEX}

_OF_PYTHON = {bool: "bool", int: "int64", float: "float64"}


def dtype_of(value: Any) -> str:
    """The name of the dtype of an array, a tensor or a number."""
    return _OF_PYTHON.get(type(value)) or str(value.dtype).removeprefix("torch.")


def holds(target: str, source: str) -> bool:
    """Whether every value of `source` is one of `target` too."""
    if source in INTEGERS:
        low, high = INTEGERS[source]
        if target in INTEGERS:
            return INTEGERS[target][0] <= low and high <= INTEGERS[target][1]
        return max(-low, high) <= 1 << FLOATS[target]
    return source == target or FLOATS.get(target, 0) >= max(FLOATS[source], FLOATS["float32"])
