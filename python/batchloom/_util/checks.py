"""Checks on arguments. Each returns the value as a plain Python object, or says what is wrong."""

import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np

from batchloom._util.limits import MAX_COUNT

_Text = TypeVar("_Text", bound=str)


def integer(name: str, value: Any, *, minimum: int = 0, maximum: int = MAX_COUNT) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        number = None
    if number is None or isinstance(value, (bool, np.bool_)):
        raise TypeError(f"{name} must be an integer, not {value!r:.60}")
    if number < minimum:
        raise ValueError(f"{name} must be at least {minimum:,}, not {number:,}")
    if number > maximum:
        raise ValueError(f"{name} must be at most {maximum:,}, not {number:,}")
    return number


def optional_integer(
    name: str, value: Any, *, minimum: int = 0, maximum: int = MAX_COUNT
) -> int | None:
    return None if value is None else integer(name, value, minimum=minimum, maximum=maximum)


def random_seed(value: Any) -> int:
    return integer("seed", value, maximum=2**64 - 1)


def flag(name: str, value: object) -> bool:
    # Not bool(value), which would read the string "false" from a config file as true.
    if isinstance(value, (int, np.integer, np.bool_)) and value in (0, 1):
        return bool(value)
    raise TypeError(f"{name} must be True or False, not {value!r:.60}")


def choice(name: str, value: object, options: Sequence[_Text]) -> _Text:
    for option in options:
        if isinstance(value, str) and value == option:
            return option
    raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}, not {value!r:.60}")


def mapping(name: str, value: Any) -> Any:
    if not hasattr(value, "keys"):
        raise TypeError(f"{name} must be a dict, not {type(value).__name__}")
    return value


@contextmanager
def naming(subject: str) -> Iterator[None]:
    """Puts `subject`, such as "column 'x'", in front of the message of a bad-input error."""
    try:
        yield
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        message = f"{subject}: {str(error).removeprefix(f'{subject}: ')}"
        raise kind(message).with_traceback(error.__traceback__) from error.__cause__


def checked_fields(stored: object, version: int, keys: Iterable[str]) -> Mapping[str, Any]:
    """A stored dict with these keys, in a format no newer than `version`."""
    if not isinstance(stored, Mapping):
        raise TypeError(f"it must be a dict, not {type(stored).__name__}")
    found = integer("version", stored.get("version", version), minimum=1)
    if found > version:
        raise ValueError(f"its format is version {found}, which needs a newer batchloom")
    missing = [key for key in keys if key not in stored]
    if missing:
        raise ValueError(f"it lacks {', '.join(map(repr, missing))}")
    return stored
