"""The lengths that a column of text stands for."""

import re
from collections.abc import Sequence
from contextlib import suppress

from batchloom.cli._lengths.names import is_shape, is_tokens, speaks_of_lengths, unit_of
from batchloom.io._internal import FILE_NAME, is_word

_CLOCK = re.compile(r"(?:(\d{1,9}):)?(\d{1,9}):([0-5]\d(?:[.,]\d+)?)", re.A)
_SHAPE = re.compile(r"[(\[]?(\d{1,15})(?:(?: ?[,x] ?[1-9]\d*)+|,?)[)\]]?", re.A)  # as in 161,80
_WITH_UNIT = re.compile(r"(\d+(?:\.\d+)?) ?([^\W\d]+)", re.A)
_QUOTED = re.compile(r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'""")


def holds_lengths(cells: Sequence[str]) -> bool:
    """Whether most of the first cells are numbers, times, shapes or lists."""
    known = [c[:1] == "[" or _CLOCK.fullmatch(c) or _SHAPE.fullmatch(c) for c in cells[:100]]
    return 2 * sum(map(bool, known)) > len(known)


def read_cells(cells: Sequence[str], name: str) -> tuple[list[float], str | None, str]:
    """The numbers, their unit if the cells show it, and a remark on how they were read."""

    def matches(pattern: re.Pattern[str]) -> list[re.Match[str]]:
        found = list(filter(None, map(pattern.fullmatch, cells)))
        return found if len(found) == len(cells) else []

    with suppress(ValueError):
        return list(map(float, cells)), None, ""
    if times := matches(_CLOCK):
        seconds = [
            3600 * int(m[1] or 0) + 60 * int(m[2]) + float(m[3].replace(",", ".")) for m in times
        ]
        return seconds, "seconds", "with minutes before the last colon"
    are_lists = all(cell.startswith("[") and cell.endswith("]") for cell in cells)
    if (is_shape(name) or not are_lists) and (shapes := matches(_SHAPE)):
        return [int(each[1]) for each in shapes], "frames", "the first axis of each shape"
    if are_lists or is_tokens(name):
        return list(map(_items_in, cells)), "frames", "counting the items of each cell"
    units = {unit_of(f"in {each[2]}") for each in matches(_WITH_UNIT)}
    if len(units) == 1 and None not in units:
        return [float(each[1]) for each in matches(_WITH_UNIT)], units.pop(), ""
    if speaks_of_lengths(name) or holds_lengths(cells):
        odd = next(filter(is_word, cells), cells[0])
        raise ValueError(f"row {cells.index(odd) + 1:,} has {odd!r:.60}, which is not a number")
    if all(map(FILE_NAME.search, cells)):
        raise ValueError(
            f"{cells[0]!r:.60} names a file, and is no length; give the folder of the recordings, "
            "or a column of their durations"
        )
    return list(map(len, cells)), "frames", "in characters"


def _items_in(cell: str) -> int:
    """The length of a list as Python, JSON or NumPy prints it, or of tokens between spaces."""
    if not cell.startswith("["):
        return len(cell.split())
    inner = _QUOTED.sub("0", cell[1:-1])
    if "..." in inner or "[" in inner:
        raise ValueError(f"{cell!r:.60} is shortened or nested, so its items cannot be counted")
    return len(inner.replace(",", " ").split())
