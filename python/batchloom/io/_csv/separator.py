"""Finding a table's separator, from its first lines."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from batchloom.io._csv.numbers import is_number
from batchloom.io._csv.records import NONE, QUOTINGS, SPACES, Dialect, Record, SplitError, split
from batchloom.io._errors import question

NAMES = {"\t": "tabs", ",": "commas", ";": "semicolons", "|": "bars", SPACES: "spaces"}
BY_SUFFIX = {".csv": ",", ".tsv": "\t", ".tab": "\t"}


class Trial(NamedTuple):
    """The first lines, split one way."""

    dialect: Dialect
    records: list[Record]
    width: int
    misfits: float  # the share of the lines that are not of this width

    @property
    def body(self) -> list[Record]:
        return [each for each in self.records if fits(each, self.width) and not each.is_blank]

    @property
    def numeric_columns(self) -> list[int]:
        """Those in which at least half of the cells are numbers, a name on top aside."""
        rows = [record.cells for record in self.body]
        below = rows if rows and all(map(is_number, rows[0])) else rows[1:] or rows
        columns = ([row[at] for row in below if row[at].strip()] for at in range(self.width))
        return [
            at
            for at, cells in enumerate(columns)
            if cells and 2 * sum(map(is_number, cells)) >= len(cells)
        ]


def fits(record: Record, width: int) -> bool:
    """Empty cells past the last column do not count."""
    return len(record.cells) >= width and not any(map(str.strip, record.cells[width:]))


def find_separator(lines: Sequence[str], first_line: int, suffix: str, given: str | None) -> Trial:
    def attempt(separator: str) -> Trial:
        return _best_quoting(lines, first_line, separator)

    if given is not None:
        return attempt(given)
    trials = [attempt(each) for each in NAMES if any(each in line for line in lines)]
    trials = [each for each in trials if each.width > 1 and each.misfits <= 0.5]
    if suffix in BY_SUFFIX:  # there, spaces are more likely to part words than cells
        trials = [t for t in trials if t.dialect.separator != SPACES or t.numeric_columns]
    whole = attempt(NONE)
    if not trials or (_has_decimal_commas_only(whole) and _header_has_none(whole)):
        return attempt(BY_SUFFIX[suffix]) if suffix in BY_SUFFIX and not trials else whole
    fewest = min(each.misfits for each in trials)
    tied = [each for each in trials if each.misfits == fewest]
    # Spaces split at tabs too, and may fit by luck where a real separator fits most lines.
    if [t.dialect.separator for t in tied] == [SPACES] and "\t" in lines[-1] and len(trials) > 1:
        tied = [
            t for t in trials if t.dialect.separator == "\t" and t.width == tied[0].width
        ] or tied
    return tied[0] if len(tied) == 1 else _break_tie(tied)


def _best_quoting(lines: Sequence[str], first_line: int, separator: str) -> Trial:
    parted = [line for line in lines if separator in line and not line.startswith("#")]
    spaced = sum(line.count(separator) == line.count(f"{separator} ") for line in parted)
    padded = separator in ",;|" and len(parted) > 1 and spaced >= len(parted) - (len(parted) > 8)
    quotings = QUOTINGS if any('"' in line for line in lines) else QUOTINGS[:1]
    trials = [_split(lines, first_line, Dialect(separator, each, padded)) for each in quotings]
    # Taken apart at every line end, cells of many lines would pass for a table of one column.
    best = min((t for t in trials if t.width > 1 or trials[0].width == 1), key=lambda t: t.misfits)
    if padded and best.width == 1:  # those marks were inside quotes
        return _split(lines, first_line, best.dialect._replace(padded=False))
    return best


def _split(lines: Sequence[str], first_line: int, dialect: Dialect) -> Trial:
    records: list[Record] = []
    unread = 0
    with suppress(SplitError):
        records.extend(split(lines, dialect, first_line))
    if records:
        # The sample may end inside a quoted cell, but a quote that is never closed costs lines.
        last = records[-1]
        passed = last.line - first_line + 1 + sum(cell.count("\n") for cell in last.cells)
        unread = min(len(lines) - passed, max(len(records) // 4, 1))
    filled = [each for each in records if not each.is_blank]
    counted = [each for each in filled if not each.has_comment_mark] or filled
    # Of widths that are equally common, the wider is the table's and the other a title's.
    widths = Counter(len(each.cells) for each in counted)
    width = max(widths, key=lambda each: (widths[each], each), default=1)
    misfits = unread + sum(not fits(each, width) for each in counted)
    return Trial(dialect, records, width, misfits / (unread + len(counted)) if counted else 1.0)


def _has_decimal_commas_only(whole: Trial) -> bool:
    return len(whole.body) > 1 and all(is_number(each.cells[0]) for each in whole.body[1:])


def _header_has_none(whole: Trial) -> bool:
    return "," not in whole.body[0].cells[0]


def _break_tie(tied: list[Trial]) -> Trial:
    by_separator = {each.dialect.separator: each for each in tied}
    if "\t" in by_separator:
        return by_separator["\t"]
    if "," in by_separator:  # as in "a;1,5", or "a 161,80"
        for other in tied:
            with_comma = [cell for each in other.body[1:] for cell in each.cells if "," in cell]
            if with_comma and all(
                cell.replace(",", "").isdecimal() or is_number(cell) for cell in with_comma
            ):
                return other
    marks = [each for each in tied if each.dialect.separator != SPACES]
    most = max(len(each.numeric_columns) for each in marks)
    marks = [each for each in marks if len(each.numeric_columns) == most]
    if len(marks) > 1:
        doubt = f"{' or '.join(NAMES[t.dialect.separator] for t in marks)} may separate its cells"
        raise question(doubt, "--separator", "sep=...")
    return marks[0]
