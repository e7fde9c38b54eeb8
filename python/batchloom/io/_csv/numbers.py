"""Numbers as they are written with a decimal point, or with a decimal comma."""

import re
from collections.abc import Collection

from batchloom.io._errors import question

MISSING = frozenset(["", "NA", "N/A", "n/a", "#N/A", "<NA>", "null", "NULL", "None", "?", "\\N"])
_SPACES = " \xa0\u202f'\u2019"  # which group thousands beside either mark
MINUS = "\u2212"


def _pattern(decimal: str, group: str) -> re.Pattern[str]:
    whole = rf"(?:[1-9]\d{{0,2}}(?:[{group}]\d{{3}})+|\d+)"
    # A space groups only before a fraction: "101 202" may be two tokens.
    spaced = rf"[1-9]\d{{0,2}}(?:[{_SPACES}]\d{{3}})+[{decimal}]\d+"
    tight = rf"[1-9]\d{{0,2}}(?:[{_SPACES[1:]}]\d{{3}})+"
    plain = rf"(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:e[+-]?\d+)?"
    return re.compile(rf"[+\-{MINUS}]?(?:{plain}|{spaced}|{tight}|nan|inf|infinity)", re.I | re.A)


PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}
_TO_PYTHON = {
    ".": str.maketrans(MINUS, "-", f",{_SPACES}"),
    ",": str.maketrans(f",{MINUS}", ".-", f".{_SPACES}"),
}


def is_number(cell: str) -> bool:
    cell = cell.strip()
    return bool(PATTERNS["."].fullmatch(cell) or PATTERNS[","].fullmatch(cell))


def marks_that_fit(cells: Collection[str], marks: str = ".,") -> str:
    """The decimal marks with which all these are numbers."""
    return "".join(mark for mark in marks if all(map(PATTERNS[mark].fullmatch, cells)))


def for_python(cell: str, mark: str) -> str:
    """As `int` or `float` reads it."""
    return cell.translate(_TO_PYTHON[mark])


def choose_mark(line: int, cell: str, separator: str, elsewhere: Collection[str]) -> str:
    """For a column that fits both, in which `cell` is like 1.234 or 1,234.

    `elsewhere` has the marks that the other columns leave no doubt of.
    """
    if len(elsewhere) == 1:
        return next(iter(elsewhere))
    if "." in cell and separator != ";":  # semicolons are the habit where commas are decimal
        return "."
    doubt = f"line {line:,} has {cell!r:.60}, which may be thousands or a fraction"
    raise question(doubt, "--decimal . or --decimal ,", "decimal=..., thousands=...")
