"""Finding the line that names a table's columns, and where its rows begin."""

from itertools import takewhile
from typing import NamedTuple

from batchloom.io._csv.numbers import MISSING, is_number
from batchloom.io._csv.records import SPACES, Record
from batchloom.io._csv.separator import Trial, fits
from batchloom.io._errors import question
from batchloom.io._source import Options

_YEARS = range(1900, 2101)


class Top(NamedTuple):
    header: Record | None
    first_line: int  # of those that may be rows; the others above it are titles and comments
    evident: bool  # whether words stand above numbers


def find_top(trial: Trial, options: Options, *, is_csv: bool) -> Top:
    numeric = trial.numeric_columns
    filled = [each for each in trial.records if not each.is_blank]
    above = list(takewhile(lambda each: not _may_be_first(each, trial, numeric), filled))
    if len(above) == len(filled) and not trial.body:
        return Top(None, 1, evident=False)
    first = filled[len(above)] if len(above) < len(filled) else None
    header = _among(above, trial) if numeric else None
    if header is not None and options.header is not False:
        return Top(header, header.line + 1, evident=True)
    first = header or first or trial.body[0]
    named = options.header
    if named is None:
        named = (
            _has_numbers_as_names(first, trial, options, is_csv)
            if numeric
            else _is_new(first, trial)
        )
    if not named:
        return Top(None, first.line, evident=False)
    return Top(first, first.line + 1 + sum(cell.count("\n") for cell in first.cells), evident=False)


def is_row(record: Record, width: int, numeric: list[int]) -> bool:
    """Whether it has the table's width, and numbers where the table has them."""
    if not fits(record, width):
        return False
    cells = [record.cells[at].strip() for at in numeric]
    return all(is_number(cell) or cell in MISSING for cell in cells)


def _may_be_first(record: Record, trial: Trial, numeric: list[int]) -> bool:
    if not is_row(record, trial.width, numeric):
        return False
    if record.has_comment_mark and not numeric:
        return trial.width > 1 and trial.dialect.separator != SPACES
    # A spreadsheet pads a title with empty cells.
    is_title = trial.width > 1 and not any(map(str.strip, record.cells[1:]))
    return not is_title or is_number(record.cells[0])


def _among(above: list[Record], trial: Trial) -> Record | None:
    """The header, if one of the lines above the first row is one."""
    candidates = [found for each in above if (found := _as_header(each, trial, above[-1]))]
    if not candidates:
        return None
    # Titles tend to end at a blank line, to be comments, and to leave cells empty.
    blanks = [each.line for each in trial.records if each.is_blank]
    after = max((line for line in blanks if line < candidates[-1].line), default=0)
    comments = {each.line for each in above if each.has_comment_mark}

    def rank(record: Record) -> tuple[object, ...]:
        cells = sum(bool(cell.strip()) for cell in record.cells[1:])
        last_is_best = record.line in comments or trial.width == 1
        order = record.line if last_is_best else -record.line
        return record.line not in comments, record.line > after, cells, order

    return max(candidates, key=rank)


def _as_header(record: Record, trial: Trial, last: Record) -> Record | None:
    cells, width = record.cells, trial.width
    if record.has_comment_mark and ": " in " ".join(cells):  # as in "# source: the web"
        return None
    if record.has_comment_mark and record is last:  # as numpy.savetxt writes one
        bare = cells[0].strip().lstrip("#").strip()
        if bare or trial.dialect.separator == SPACES:
            cells = [bare] * bool(bare) + cells[1:]
    elif len(cells) == width - 1 and record is last and _has_row_names(trial):  # as R writes one
        cells = ["", *cells]
    header = Record(record.line, cells)
    named = width == 1 or any(map(str.strip, cells[1:]))
    return header if fits(header, width) and named else None


def _has_row_names(trial: Trial) -> bool:
    names = [each.cells[0] for each in trial.body]
    if names == [str(number + 1) for number in range(len(names))]:
        return True
    return trial.width > 2 and 0 not in trial.numeric_columns and len(set(names)) == len(names)


def _is_new(first: Record, trial: Trial) -> bool:
    """In a table without numbers, a header is a line whose cells do not come again below."""
    if all(cell.rstrip().endswith((".", "!", "?", "\u3002")) for cell in first.cells):  # sentences
        return False
    below = [
        each.cells for each in trial.body if each.line > first.line and each.cells != first.cells
    ]
    return not any(
        a == b and a for cells in below for a, b in zip(first.cells, cells, strict=False)
    )


def _has_numbers_as_names(first: Record, trial: Trial, options: Options, is_csv: bool) -> bool:
    """pandas calls nameless columns 0, 1, 2, and people call them by years."""
    cells = _bare(first)
    start = int(len(cells) > 1 and not cells[0].isdecimal())
    names = cells[start:]
    below = [_bare(each)[start:] for each in trial.body if each.line > first.line]
    if not (below and all(name.isascii() and name.isdecimal() and len(name) < 7 for name in names)):
        return False
    counted = [str(int(names[0]) + at) for at in range(len(names))] == names
    years = len(names) > 1 and int(names[0]) in _YEARS
    if not counted or not (years or (names[0] == "0" and not (start and cells[0]))):
        return False
    if start and not cells[0]:  # the corner above pandas' index
        return True
    columns = [[row[at] for row in below if at < len(row)] for at in range(len(names))]
    if options.for_lengths and len(names) == 1 and "0" not in columns[0]:
        return is_csv or not _is_near(0, columns[0])
    if not all(_is_near(int(name), column) for name, column in zip(names, columns, strict=True)):
        return is_csv or len(names) > 1
    if is_csv:
        doubt = f"line {first.line:,} may be a row, or name the columns by numbers"
        raise question(doubt, "--header or --no-header", "header=...")
    return False


def _bare(record: Record) -> list[str]:
    """Its cells, without a separator at the end of the line."""
    cells = [cell.strip() for cell in record.cells]
    while len(cells) > 1 and not cells[-1]:
        cells.pop()
    return [*cells[:-1], cells[-1].removesuffix(",")]


def _is_near(value: int, column: list[str]) -> bool:
    """Whether it could be one more of these values."""
    numbers = [
        int(cell)
        for cell in column
        if cell.lstrip("-").isdecimal() and len(cell) < 20 and "--" not in cell
    ]
    if not numbers:
        return False
    gap = 2 * max((max(numbers) - min(numbers)) / max(len(numbers) - 1, 1), 1)
    return min(numbers) - gap <= value <= max(numbers) + gap
