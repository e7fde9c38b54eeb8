"""A table in text as rows of cells. Each line is a row, or is reported."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import islice
from typing import TypeVar

from batchloom._util.terminal import format_count
from batchloom.io._csv.header import find_top, is_row
from batchloom.io._csv.records import NONE, QUOTINGS, Dialect, Record, SplitError, long_cells, split
from batchloom.io._csv.separator import BY_SUFFIX, NAMES, find_separator, fits
from batchloom.io._errors import question
from batchloom.io._source import Note, Options
from batchloom.io._text import TextFile
from batchloom.io._text_source import CHUNK_BYTES

_SAMPLE_ROWS, _FEWEST_ROWS = 300, 8
_SAMPLE_CHARACTERS = 1 << 18
_MOST_SAMPLE_LINES, _MOST_SAMPLE_CHARACTERS = 20_000, 1 << 22  # a quote may never be closed
_EXCELS_HINT = re.compile(r'"?sep=(.)"?\W*')
_QUOTED = re.compile(r'"([^"]+)"')
_Result = TypeVar("_Result")


class _SpansRowsError(SplitError):
    """A quoted cell has swallowed lines that look like rows."""


class TextTable:
    def __init__(self, text: TextFile, suffix: str, options: Options) -> None:
        self._text, self._options, self._usual = text, options, BY_SUFFIX.get(suffix)
        sample, given, hint = _sample(text), options.separator, 0
        if sample and (match := _EXCELS_HINT.fullmatch(sample[0].rstrip("\r\n"))):
            given, hint = given or match[1].replace('"', ","), 1
        with long_cells():
            trial = find_separator(sample[hint:], 1 + hint, suffix, given)
        self.dialect, self.width, self.numeric = trial.dialect, trial.width, trial.numeric_columns
        self._top = find_top(trial, options, is_csv=self._usual is not None)
        cells = self._top.header.cells if self._top.header else []
        self.header = [cell.strip() for cell in cells[: self.width]]
        self.sample = [each for each in trial.body if each.line >= self._top.first_line]
        header_line = self._top.header.line if self._top.header else 0
        above = (
            each for each in trial.records if each.line < (header_line or self._top.first_line)
        )
        self._titles = [each.line for each in above if not each.is_blank]
        self._skipped: dict[str, list[int]] = {}  # by kind: the first line, and how many
        self._has_hashtags = any(e.has_comment_mark and self._is_whole(e) for e in self.sample)
        self._encloses = False  # whether quotes between tabs were taken to enclose a cell
        self._allows_spans = options.quotes is True

    def scan(self, use: Callable[[Iterator[list[Record]]], _Result]) -> _Result:
        """Calls `use` on the rows until a quoting fits the whole file. `rows` then has that one."""
        allowed = {None: QUOTINGS, True: QUOTINGS[:2], False: QUOTINGS[2:]}[self._options.quotes]
        if len(allowed) == len(QUOTINGS) and self._has_quotes_that_no_writer_adds():
            allowed = QUOTINGS[2:]
        errors: list[SplitError] = []
        for quoting in allowed:
            self.dialect = self.dialect._replace(quoting=quoting)
            try:
                result = use(self.rows())
            except SplitError as error:
                errors.append(error)
                continue
            if spans := [each for each in errors if isinstance(each, _SpansRowsError)]:
                self._require_no_doubt(spans[0].line)
            return result
        if not self._allows_spans and any(isinstance(each, _SpansRowsError) for each in errors):
            self._allows_spans = True  # the file needs its quotes elsewhere, so they are real
            return self.scan(use)
        raise ValueError(str(max(errors, key=lambda each: each.line)))

    def rows(self) -> Iterator[list[Record]]:
        """Some at a time, and at least once."""
        self._skipped = {}
        first = self._top.first_line
        with closing(self._text.lines()) as lines:
            records = split(islice(lines, first - 1, None), self.dialect, first)
            more = True
            while more:
                with long_cells():
                    chunk, more = self._take(records)
                yield chunk

    def notes(self) -> list[Note]:
        """How the rows were read, once they have been."""
        separator, header = self.dialect.separator, self._top.header
        cells = (
            "one column"
            if self.width == 1
            else f"separated by {NAMES.get(separator, repr(separator))}"
        )
        names = f"names in line {header.line:,}" if header else "no header"
        usual = self._top.evident and (separator == self._usual or self.width == 1)
        notes = [Note(f"{cells}, with {names}", usual)]
        if self.dialect.padded:
            notes.append(Note("the spaces after each separator are not part of a cell", False))
        if self.dialect.quoting != "doubled":
            rule = {"none": "quotes are ordinary characters", "backslash": "backslashes escape"}
            notes.append(Note(rule[self.dialect.quoting], False))
        elif self._encloses:
            notes.append(Note("quotes around a cell are not part of it", False))
        titles = (
            {"above the table, and left out": [self._titles[0], len(self._titles)]}
            if self._titles
            else {}
        )
        for kind, (line, count) in {**titles, **self._skipped}.items():
            lines = (
                f"line {line:,} is" if count == 1 else f"line {line:,} and {count - 1:,} more are"
            )
            notes.append(Note(f"{lines} {kind}", False))
        return notes

    def _has_quotes_that_no_writer_adds(self) -> bool:
        """Between tabs, a writer quotes the header too, or only the cells that need it."""
        if self.dialect.separator != "\t" or not self._top.header:
            return False
        found = False
        with closing(self._text.lines()) as lines:
            for number, line in enumerate(lines, 1):
                cells = line.rstrip("\r\n").split("\t") if '"' in line else []
                if quoted := [cell for cell in cells if cell.startswith('"')]:
                    inner = [match[1] for cell in quoted if (match := _QUOTED.fullmatch(cell))]
                    if number < self._top.first_line or len(inner) < len(quoted):
                        return False
                    self._encloses = True
                    # Spreadsheets also quote what has a comma.
                    found = found or any(each == each.strip() and "," not in each for each in inner)
        return found

    def _take(self, records: Iterator[Record]) -> tuple[list[Record], bool]:
        rows, size, width = [], 0, self.width
        header = self._top.header.cells if self._top.header else None
        for record in records:
            text = "".join(record.cells)
            plain = len(record.cells) == width and record.cells != header
            if (plain and text.strip() and "#" not in text and "\n" not in text) or self._counts(
                record
            ):
                rows.append(record)
                size += len(text) + 8 * width
                if size > CHUNK_BYTES:
                    return rows, True
        return rows, False

    def _counts(self, record: Record) -> bool:
        """Whether a line that is out of the ordinary is a row."""
        if record.is_blank:
            is_missing = record.is_empty_cell and self.width == 1
            return is_missing or self._report(record, "empty, and left out")
        if self._top.evident and [c.strip().lstrip("\ufeff") for c in record.cells] == self.header:
            return self._report(record, "the header again, and left out")
        if record.has_comment_mark:
            if not (self._is_whole(record) or (self._has_hashtags and fits(record, self.width))):
                return self._report(record, "taken for a comment, and left out")
            self._report(record, "counted, though beginning with #")
        if not fits(record, self.width):
            count = f"has {format_count(len(record.cells), 'field')}, but most have {self.width:,}"
            raise SplitError(record.line, count)
        if not self._allows_spans and self._spans_rows(record):
            raise _SpansRowsError(record.line, "has a quote that runs on over other rows")
        return True

    def _is_whole(self, record: Record) -> bool:
        """Whether it is a row for sure, rather than a comment that is padded with separators."""
        if not is_row(record, self.width, self.numeric):
            return False
        return not self.numeric or any(record.cells[at].strip() for at in self.numeric)

    def _spans_rows(self, record: Record) -> bool:
        separator = self.dialect.separator
        lines = separator.join(record.cells).split("\n")
        if len(lines) == 1 or separator == NONE or not (self.numeric or separator == "\t"):
            return False
        literal = split(lines, Dialect(separator, "none", self.dialect.padded))
        return self.width > 1 and all(
            e.is_blank or is_row(e, self.width, self.numeric) for e in literal
        )

    def _require_no_doubt(self, line: int) -> None:
        """Many writers of tab-separated files never quote. Those of other files do."""
        if self.dialect.separator != "\t" or not self.numeric:
            doubt = f"the quote in line {line:,} may be text, or begin a cell of several lines"
            raise question(doubt, "--no-quotes or --quotes", "quoting=...")

    def _report(self, record: Record, kind: str) -> bool:
        self._skipped.setdefault(kind, [record.line, 0])[1] += 1
        return False


def column_names(table: TextTable) -> list[str]:
    """A column without a name is called by its number, from 1."""
    names = table.header or [""] * table.width
    numbers = {str(at) for at, name in enumerate(names, 1) if not name}
    prefix = "unnamed " * (not numbers.isdisjoint(names))
    names = [name or f"{prefix}{at}" for at, name in enumerate(names, 1)]
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise ValueError(f"two columns are called {name!r:.80}; rename one")
    return names


def _sample(text: TextFile) -> list[str]:
    """The lines of the first rows, each of which may have many inside its quotes."""
    sample, size, quotes, rows = [], 0, 0, 0
    with closing(text.lines()) as lines:
        for line in islice(lines, _MOST_SAMPLE_LINES):
            sample.append(line)
            size, quotes = size + len(line), quotes + line.count('"')
            if quotes % 2 == 0:
                rows += 1
                if rows >= (_FEWEST_ROWS if size > _SAMPLE_CHARACTERS else _SAMPLE_ROWS):
                    break
            if size > _MOST_SAMPLE_CHARACTERS and len(sample) >= _FEWEST_ROWS:
                break
    return sample
