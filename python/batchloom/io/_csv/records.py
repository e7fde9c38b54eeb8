"""From lines to cells."""

import csv
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Literal, NamedTuple

from batchloom._util.limits import MAX_CELL, MAX_COLUMNS

SPACES = " "  # as a separator: any run of spaces and tabs
NONE = "\0"  # as a separator: there is one column

# How a quote is written inside a quoted cell, unless quotes are ordinary characters.
Quoting = Literal["doubled", "backslash", "none"]
QUOTINGS: tuple[Quoting, ...] = ("doubled", "backslash", "none")


class Dialect(NamedTuple):
    separator: str
    quoting: Quoting = "doubled"
    padded: bool = False  # whether spaces follow each separator


class Record(NamedTuple):
    line: int  # on which it begins
    cells: list[str]
    is_empty_cell: bool = False  # whether the line is "", which is a row if there is one column

    @property
    def is_blank(self) -> bool:
        return not any(map(str.strip, self.cells))

    @property
    def has_comment_mark(self) -> bool:
        return self.cells[0].lstrip().startswith("#")


class SplitError(ValueError):
    """Another quoting may fit."""

    def __init__(self, line: int, problem: str) -> None:
        super().__init__(f"line {line:,} {problem}")
        self.line = line


@contextmanager
def long_cells() -> Iterator[None]:
    """The csv module has one limit for the whole process, so ours holds only while we read."""
    before = csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL))
    try:
        yield
    finally:
        csv.field_size_limit(before)


def split(lines: Iterable[str], dialect: Dialect, first_line: int = 1) -> Iterator[Record]:
    """Take the records inside `long_cells`."""
    separator = dialect.separator
    if separator == SPACES:
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    if dialect.quoting == "backslash":  # the csv module would drop those that escape nothing
        escapes = re.compile(rf'(\\[\\"\r\n{re.escape(separator)}])|\\')
        lines = (escapes.sub(lambda match: match[1] or "\\\\", line) for line in lines)
    reader = csv.reader(
        lines,
        delimiter="\x1f" if separator == NONE else separator,
        quoting=csv.QUOTE_NONE if dialect.quoting == "none" else csv.QUOTE_MINIMAL,
        escapechar="\\" if dialect.quoting == "backslash" else None,
        skipinitialspace=dialect.padded or separator == SPACES,
        strict=True,
    )
    line = first_line
    try:
        for cells in reader:
            if len(cells) > MAX_COLUMNS:
                raise SplitError(line, f"has more than the limit of {MAX_COLUMNS:,} cells")
            yield Record(line, cells or [""], cells == [""])
            line = first_line + reader.line_num
    except csv.Error as error:
        if "limit" in str(error):
            problem = f"has a cell longer than the limit of {MAX_CELL:,} characters"
            raise SplitError(line, problem) from None
        raise SplitError(line, "has a quote that is not closed where its cell ends") from None
