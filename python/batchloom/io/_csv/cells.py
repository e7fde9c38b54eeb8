"""From cells of text to numbers, if every cell keeps its value."""

import re
from collections.abc import Container
from functools import cache
from typing import Any

import numpy as np

from batchloom._util.optional import require
from batchloom.io._values import ColumnType

MISSING = ("", "NA", "N/A", "n/a", "#N/A", "<NA>", "null", "NULL", "None", "?", "\\N")
_SPACES = " \xa0\u202f'\u2019"  # which group thousands beside either mark
_MINUS = "\u2212"
# As codes, 007 and 7 differ, and so do a telephone number with its plus and without.
_CODE = r"^([+-]?0\d+|\+\d{8,})$"
GROUPED = r"^\W*[1-9]\d?\d?\.\d{3}\s*$"  # its point may group thousands
# Whoever writes fractions as 1.610 writes 980.000 too, so 1.610 beside 980 may be thousands.
POINT_SIGNS = {
    "fraction": r"(^\W*0?|\d{4})\.\d|\.(\d\d?|\d{4,})(\D|$)",
    "zero": r"^\W*[1-9]\d?\d?\.\d\d0\s*$",
    "bare": r"^\s*[1-9]\d\d?\s*$",
}


def _pattern(mark: str, group: str) -> str:
    """The pattern of a number, for both Python's and Arrow's regular expressions."""
    whole = rf"([1-9]\d{{0,2}}([{group}{_SPACES[1:]}]\d{{3}})+|\d+)"
    # A space groups only before a fraction: "101 202" may be two tokens.
    spaced = rf"[1-9]\d{{0,2}}( \d{{3}})+[{mark}]\d+"
    plain = rf"({whole}([{mark}]\d*)?|[{mark}]\d+)(e[+-]?\d+)?"
    return rf"(?i)^[+\-{_MINUS}]?({plain}|{spaced}|nan|inf|infinity)$"


_NUMBERS = {".": _pattern(".", ","), ",": _pattern(",", ".")}
_WITH_POINT, _WITH_COMMA = (re.compile(each, re.ASCII).match for each in _NUMBERS.values())


@cache
def libraries() -> tuple[Any, Any]:
    """pyarrow, and its functions."""
    purpose = "reading a table in text"
    return require("pyarrow", purpose, "arrow"), require("pyarrow.compute", purpose, "arrow")


def marks_of(cell: str) -> str:
    """The decimal marks with which a cell is a number."""
    return "." * bool(_WITH_POINT(cell)) + "," * bool(_WITH_COMMA(cell))


def is_word(cell: str) -> bool:
    """Whether a cell is neither a number nor missing."""
    return not (cell in MISSING or _WITH_POINT(cell) or _WITH_COMMA(cell))


def may_be_thousands(signs: Container[str]) -> bool:
    """Whether a column's points are in doubt, if its cells match just these of `POINT_SIGNS`."""
    return "zero" in signs and "bare" in signs and "fraction" not in signs


def from_cells(cells: Any, seen: ColumnType, mark: str) -> Any:
    """Arrow's strings as an array of the type that fits all that was seen, or else as they are."""
    values: Any = None if str in seen.kinds else _parsed(cells, seen, mark)
    if values is None:
        seen.kinds.add(str)
    else:
        seen.missing |= bool(values.null_count)
    if (dtype := seen.dtype) is None:
        return cells
    if values.null_count:
        values = values.cast("float64")  # or booleans would become objects
    return values.to_numpy(zero_copy_only=False).astype(dtype)


def _parsed(cells: Any, seen: ColumnType, mark: str) -> Any:
    arrow, pc = libraries()
    # A cast that fails is slow, so the first cells choose which to try.
    head = [(cell or "").strip() for cell in cells[:4].to_pylist()]
    plain = mark == "." and all(map(_WITH_POINT, head))
    if not plain and any(is_word(cell) and cell.lower() not in ("true", "false") for cell in head):
        return None
    if plain and head and (values := _numbers(cells, seen)) is not None:
        return values
    cells = pc.utf8_trim_whitespace(cells)
    missing = pc.is_in(cells, value_set=arrow.array(MISSING))
    cells = pc.if_else(missing, None, cells)
    if cells.null_count == len(cells):
        return cells.cast("float64")
    if pc.all(pc.match_substring_regex(cells, "(?i)^(true|false)$")).as_py():
        seen.kinds.add(bool)
        return cells.cast("bool")
    if not pc.all(pc.match_substring_regex(cells, _NUMBERS[mark])).as_py():
        return None
    groups = _SPACES + ("," if mark == "." else ".")
    cells = pc.replace_substring_regex(cells, f"[{groups}]", "")
    cells = pc.replace_substring(pc.replace_substring(cells, _MINUS, "-"), ",", ".")
    return _numbers(cells, seen)


def _numbers(cells: Any, seen: ColumnType) -> Any:
    """Cells with a decimal point and no groups as numbers, or None if one would change."""
    arrow, pc = libraries()
    try:
        floats = cells.cast("float64")
    except ValueError:
        return None
    # Only a cell whose value is whole can be a code, be too large, or have overflowed.
    values = floats.to_numpy(zero_copy_only=False)
    is_whole = values == np.floor(values)
    if not is_whole.any():
        seen.kinds.add(float)
        return floats
    whole = cells
    if not is_whole.all():
        whole, values = cells.filter(arrow.array(is_whole)), values[is_whole]
    _, offsets, data = whole.buffers()
    starts = np.frombuffer(offsets, np.int32, len(whole) + 1, 4 * whole.offset)
    first = np.frombuffer(data, np.uint8)[starts[:-1]]
    is_plain = (first > ord("0")) & (values != 0) | (np.diff(starts) == 1)
    if not (is_plain.all() and np.isfinite(values).all()):
        for suspects, pattern in [
            (~is_plain, _CODE),
            (values == 0, "^[^eE]*[1-9]"),  # as in 1e-999
            (np.isinf(values), r"\d"),  # as in the hash 12e45678
        ]:
            if pc.match_substring_regex(whole.filter(arrow.array(suspects)), pattern).true_count:
                return None
    are_integers = pc.ascii_is_decimal(whole if is_plain.all() else pc.ascii_ltrim(whole, "+-"))
    seen.kinds.add(int if are_integers.true_count + cells.null_count == len(cells) else float)
    if are_integers.true_count == 0 or np.abs(values).max() < 2**53:
        seen.see_integers(-int(values.min() < 0), 0)
        return floats
    exact = [int(cell[:40]) for cell in whole.filter(are_integers).to_pylist()]
    seen.see_integers(min(exact), max(exact))
    is_integer = seen.dtype in (np.int64, np.uint64)
    return pc.ascii_ltrim(cells, "+").cast(np.dtype(seen.dtype).name) if is_integer else floats
