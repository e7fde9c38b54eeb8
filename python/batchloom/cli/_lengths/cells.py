"""The number that each cell of a column of text stands for."""

import json
import re
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from batchloom.cli._lengths.names import is_shape, is_tokens, unit_of
from batchloom.io._csv.numbers import for_python, is_number, marks_that_fit

_CLOCK = re.compile(r"(?:(\d{1,9}):)?(\d{1,9}):([0-5]\d(?:[.,]\d+)?)", re.A)
_SHAPE = re.compile(r"[(\[]?(\d{1,15})((?: ?[,x] ?[1-9]\d*)+|,?)[)\]]?", re.A)
_WITH_UNIT = re.compile(r"(.*\d) ?([^\W\d]+)")
_LIST = re.compile(r"\[.*\]", re.S)

Reading = tuple[dict[str, float], str | None, str]  # the values, their unit, and a remark


class BadCellError(ValueError):
    def __init__(self, cell: str, problem: str) -> None:
        super().__init__(f"has {cell!r:.60}, which {problem}")
        self.cell = cell


def as_text(value: Any, name: str) -> str:
    """A JSON value as a cell. A list stands for its length, or a shape for its first axis."""
    if isinstance(value, list):
        if is_tokens(name) and len(value) == 1 and isinstance(value[0], list):  # a batch of one
            value = value[0]
        return str(value[0] if value and is_shape(name) else len(value))
    return value if isinstance(value, str) else json.dumps(value)


def is_length(cell: str) -> bool:
    return is_number(cell) or bool(_CLOCK.fullmatch(cell) or _SHAPE.fullmatch(cell))


def read_cells(
    cells: Sequence[str], name: str, unit: str | None, decimal: str | None
) -> tuple[NDArray[np.float64], str | None, str]:
    """`unit` is that of plain numbers, as far as it is known."""
    distinct = dict.fromkeys(cells).keys()  # in order, so that an error is about the first
    values, own_unit, remark = (
        _clock_times(distinct)
        or (unit in (None, "frames") and not decimal and _shapes(distinct, name))
        or _lists(distinct, name)
        or _with_units(distinct, decimal)
        or (_numbers(distinct, unit, decimal), None, "")
    )
    return np.fromiter(map(values.__getitem__, cells), float, len(cells)), own_unit, remark


def _all_match(pattern: re.Pattern[str], cells: Collection[str]) -> dict[str, re.Match[str]]:
    matches = {}
    for cell in cells:
        if not (match := pattern.fullmatch(cell)):
            return {}
        matches[cell] = match
    return matches


def _clock_times(cells: Collection[str]) -> Reading | None:
    values = {
        cell: 3600 * int(match[1] or 0) + 60 * int(match[2]) + float(match[3].replace(",", "."))
        for cell, match in _all_match(_CLOCK, cells).items()
    }
    return (values, "seconds", "with minutes before the last colon") if values else None


def _shapes(cells: Collection[str], name: str) -> Reading | None:
    """As ESPnet writes them: 161,80. After a decimal comma, the digits would vary."""
    matches = _all_match(_SHAPE, cells)
    widths = {match[2] for match in matches.values()}
    if len(widths) != 1 or all(map(str.isdecimal, cells)):
        return None
    if not (is_shape(name) or len(matches) > 2) or (
        _LIST.fullmatch(min(cells)) and not is_shape(name)
    ):
        return None
    return (
        {cell: int(match[1]) for cell, match in matches.items()},
        "frames",
        "the first axis of each shape",
    )


def _lists(cells: Collection[str], name: str) -> Reading | None:
    count: Callable[[str], int]
    if cells and all(map(_LIST.fullmatch, cells)):
        count = _items_in
    elif (
        is_tokens(name)
        and not all(map(is_number, cells))
        and 2 * sum(" " in c for c in cells) > len(cells)
    ):
        count = lambda cell: len(cell.split())  # noqa: E731
    else:
        return None
    return {cell: count(cell) for cell in cells}, "frames", "counting the items of each cell"


def _items_in(cell: str) -> int:
    """Of a list as Python, JSON or NumPy prints it."""
    inner = re.sub(r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*\'""", "0", cell[1:-1])
    if "..." in inner or "[" in inner:
        raise BadCellError(cell, "is shortened or nested, so its items cannot be counted")
    return len(inner.replace(",", " ").split())


def _with_units(cells: Collection[str], decimal: str | None) -> Reading | None:
    matches = _all_match(_WITH_UNIT, cells)
    units = {unit_of(f"in {match[2]}") for match in matches.values()}
    if len(units) != 1 or None in units:
        return None
    unit = units.pop()
    try:
        numbers = _numbers([match[1] for match in matches.values()], unit, decimal)
    except BadCellError:
        return None
    return {cell: numbers[match[1]] for cell, match in matches.items()}, unit, ""


def _numbers(cells: Collection[str], unit: str | None, decimal: str | None) -> dict[str, float]:
    marks = marks_that_fit(cells, decimal or ".,")
    if not marks:
        usual = decimal or max(
            ".,", key=lambda mark: sum(bool(marks_that_fit([c], mark)) for c in cells)
        )
        odd = next(cell for cell in cells if not marks_that_fit([cell], usual))
        raise BadCellError(odd, "is not a number" + " like the others" * is_number(odd))
    marked = next((cell for cell in cells if "." in cell or "," in cell), None)
    mark = _decimal_mark(marked, cells, unit) if marked and len(marks) > 1 else marks[0]
    return {cell: float(for_python(cell, mark)) for cell in cells}


def _decimal_mark(cell: str, cells: Collection[str], unit: str | None) -> str:
    """For a column in which each mark has three digits after it, as in `cell`."""
    present, other = (".", ",") if "." in cell else (",", ".")
    if unit in ("seconds", "minutes", "hours"):
        return present
    whole = all(each.endswith("000") for each in cells if present in each)
    beside_hundreds = any(len(each) == 3 and each.isdecimal() for each in cells)
    if beside_hundreds or (unit is not None and not whole):
        return other
    raise BadCellError(
        cell,
        "may be thousands or a fraction; say which with --decimal . or --decimal , "
        "(and for seconds, pass --frame-rate)",
    )
