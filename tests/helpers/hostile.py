"""Spoils one part of a valid call. It must then be refused clearly, or give the right result."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from hypothesis import strategies as st

REFUSALS = (TypeError, ValueError, IndexError, OSError, MemoryError)
# The words of pybind11 and the C++ library, which mean that no check of ours came first.
_LEAKS = ("incompatible function", "incompatible constr", "Unable to cast", "std::", "vector::")

ABSENT = type("Absent", (), {"__repr__": lambda self: "absent"})()
INTEGERS = [-(2**63) - 1, -(2**63), -1, 0, 1, 2, 7, 2**31 - 1, 2**31, 2**32, 2**40, 2**62]
INTEGERS += [2**63 - 1, 2**63, 2**64, 10**400]
FLOATS = [np.nan, np.inf, -np.inf, 0.5, 2.0, 1e308, 5e-324]
OTHERS = [None, True, "", "text", "\0", "\ud800", b"\xff", 1j, [], [[]], [None], {}, {"a": 1}]
OTHERS += [np.array(3), np.array([1, 2]), np.zeros((2, 0)), ABSENT]


class Entry(NamedTuple):
    call: Callable  # takes the arguments, and does all that may be refused
    arguments: dict  # valid ones
    check: Callable  # takes the result and the arguments
    # Arguments that ask for memory or time in proportion. A large one is costly, but not wrong.
    sizes: tuple = ()
    original: Callable | None = None  # of a drop-in, which may raise whatever this raises


def attempt(call, original=None):
    """The result in a list, or an empty list after a proper refusal."""
    try:
        return [call()]
    except Exception as error:
        clear = str(error) and not any(leak in str(error) for leak in _LEAKS)
        if (isinstance(error, REFUSALS) and clear) or (original and raises(original, type(error))):
            return []
        raise


def raises(call, kind):
    try:
        call()
    except Exception as error:
        return isinstance(error, kind)
    return False


def places(value, path=()):
    """The path and value of everything inside, and of three elements of each array."""
    if isinstance(value, np.ndarray):
        inner = {at: value.flat[at] for at in (0, value.size // 2, value.size - 1) if value.size}
    elif isinstance(value, (list, tuple)):
        inner = dict(enumerate(value))
    else:
        inner = value if isinstance(value, dict) else {}
    for key, each in inner.items():
        yield (*path, key), each
        yield from places(each, (*path, key))


def near_misses(value):
    if isinstance(value, np.ndarray) and value.ndim:
        with np.errstate(all="ignore"):
            kinds = ["?", "u1", ">i2", "u8", "f4", "c8", "U3", "O", "m8[s]"]
            casts = [value.astype(kind) for kind in kinds]
        return [*casts, value[:-1], value[:0], value[::-1], value[None], value[..., None]]
    if isinstance(value, (list, tuple)):
        return [value[:-1], value[::-1], value * 2, [value]]
    return [int(value) - 1, int(value) + 1] if isinstance(value, (int, np.integer)) else []


def replaced(value, path, new):
    if not path:
        return new
    key, *rest = path
    if isinstance(value, np.ndarray):
        if isinstance(new, int) and not isinstance(new, bool) and 2**63 <= new < 2**64:
            copy = value.astype(np.uint64)
        elif isinstance(new, float) or (isinstance(new, int) and abs(new) < 2**63):
            copy = value.astype(np.result_type(value, np.array([new])))
        else:
            copy = value.astype(object)
            copy[np.unravel_index(key, value.shape)] = None if new is ABSENT else new
            return copy.tolist()
        copy.flat[key] = new
        return copy
    copy = dict(value) if isinstance(value, dict) else list(value)
    copy[key] = replaced(value[key], rest, new)
    if copy[key] is ABSENT:
        del copy[key]
    return type(value)(copy)


def is_costly(entry, path, new):
    return bool({*path} & {*entry.sizes}) and isinstance(new, int) and 2**12 < new < 2**63


def single_faults(entry):
    for path, value in places(entry.arguments):
        for new in [*near_misses(value), *INTEGERS, *FLOATS, *OTHERS]:
            # An argument that is left out has a default, or is Python's to refuse.
            if not (is_costly(entry, path, new) or (new is ABSENT and len(path) == 1)):
                yield path, new


@st.composite
def several_faults(draw, entry):
    """Mostly integers, which get past the checks on types and reach the native code."""
    arguments = entry.arguments
    for _ in range(draw(st.integers(1, 3))):
        numbers = [
            path
            for path, value in places(arguments)
            if isinstance(value, (int, float, np.number)) and not isinstance(value, bool)
        ]
        path = draw(st.sampled_from(numbers or [(name,) for name in arguments]))
        new = draw(st.integers(-2, 12) | st.sampled_from(INTEGERS[:-3]) | st.integers(0, 2**63))
        if not is_costly(entry, path, new):
            arguments = replaced(arguments, path, new)
    return arguments


def holds(entry, arguments):
    """Whether the call was accepted."""
    original = entry.original and partial(entry.original, **arguments)
    results = attempt(partial(entry.call, **arguments), original)
    for result in results:
        entry.check(result, **arguments)
    return bool(results)


def survives_each_fault(entry):
    entry.check(entry.call(**entry.arguments), **entry.arguments)
    accepted = set()
    for path, new in single_faults(entry):
        try:
            accepted.add(holds(entry, replaced(entry.arguments, path, new)))
        except Exception as error:
            raise AssertionError(f"with {new!r:.80} at {path}") from error
    assert accepted == {False, True}
