"""From the text of a table to Arrow's tables of strings."""

import re
from collections.abc import Generator
from functools import partial
from typing import Any

import numpy as np

from batchloom._util.limits import MAX_CELL
from batchloom._util.optional import require
from batchloom._util.terminal import format_count
from batchloom.io._csv.cells import is_word, libraries
from batchloom.io._csv.layout import CsvLayout
from batchloom.io._csv.quotes import QUOTED, encloses_cells, fits_quoting, quotes_pair_up
from batchloom.io._tables import TableFile
from batchloom.io._text import TextReader, lines_in

_BLOCK = 1 << 21  # characters


class CsvRows:
    """A file's rows, some at a time and at least once. Each line is a row, or is reported."""

    def __init__(self, file: TableFile, layout: CsvLayout) -> None:
        self._file, self._layout, self._names = file, layout, file.names
        self._arrow, self._pc = libraries()

    def __iter__(self) -> Generator[Any, None, None]:
        with self._file.text() as text:
            skip_lines(text, self._layout.first_line - 1)
            line, block = text.line, self._whole_rows(text)
            while True:
                self._file.track_text()
                yield self._without_other_lines(self._parsed(block, line))
                line, block = text.line, self._whole_rows(text)
                if not block and text.line == line:
                    return

    def _whole_rows(self, text: TextReader) -> str:
        """The next block, which does not end inside quotes, in the dialect that pyarrow reads."""
        line, raw, separator = text.line, text.read(_BLOCK), self._layout.separator
        if self._layout.quotes is None:
            self._layout = self._layout._replace(quotes=encloses_cells(raw, separator))
        if self._layout.quotes is False and '"' in raw:
            self._file.note(
                "quotes are ordinary characters", routine=bool(self._file.options.format)
            )
        while True:
            block = self._unpadded(raw)
            if not self._layout.quotes or '"' not in block or quotes_pair_up(block, separator):
                return block
            fits = partial(fits_quoting, separator=separator)
            if fits(block):
                return block
            # Spark escapes a quote with a backslash.
            escaped = re.sub(r'\\(["\\])', lambda found: found[1].replace('"', '""'), block)
            if '\\"' in block and fits(escaped):
                self._file.note("a backslash escapes a quote")
                return escaped
            is_open = fits(block, may_stay_open=True) or fits(escaped, may_stay_open=True)
            if not (is_open and len(raw) < _BLOCK + 2 * MAX_CELL and (more := _to_odd_quote(text))):
                ends = rf"\x{ord(separator):02x}\r\n"
                sound = re.match(rf'(?:(?:{QUOTED}|[^"{ends}][^{ends}]*|)[{ends}])*', block)
                line += lines_in(sound[0] if sound else "")
                raise ValueError(
                    f"line {line:,} has a quote that is not closed where its cell ends; if quotes "
                    "are ordinary characters there, pass format='tsv' or --format tsv"
                )
            raw += more

    def _unpadded(self, block: str) -> str:
        separator = self._layout.separator
        quoted = f"({QUOTED})" if self._layout.quotes and '"' in block else "((?!))"
        if separator == " ":
            block = re.sub(rf"(?m){quoted}|^[ \t]+|[ \t]+(?=\r|$)", r"\1", block)
            return re.sub(rf"{quoted}|[ \t]{{2,}}|\t", lambda found: found[1] or " ", block)
        if self._layout.padded:
            return re.sub(rf"{quoted}|(?<={re.escape(separator)}) +", r"\1", block)
        return block

    def _parsed(self, block: str, first_line: int) -> Any:
        csv, misfits = require("pyarrow.csv", "reading a table in text", "arrow"), []

        def pass_over(row: Any) -> str:
            if row.text.lstrip().startswith("#"):
                self._file.note("lines that begin with # and do not fit are left out")
            elif row.text.strip(f' \t`"{self._layout.separator}'):
                misfits.append(row)
            return "error" if misfits else "skip"

        data = (block if len(block) > 1 else f"{block}\n").encode()
        quote = '"' if self._layout.quotes and '"' in block else False
        try:
            table = csv.read_csv(
                self._arrow.py_buffer(data),
                csv.ReadOptions(
                    use_threads=False, block_size=len(data) + 1, column_names=self._names
                ),
                csv.ParseOptions(
                    delimiter=self._layout.separator,
                    quote_char=quote,
                    newlines_in_values=bool(quote),
                    invalid_row_handler=pass_over,
                ),
                csv.ConvertOptions(
                    check_utf8=False, column_types=dict.fromkeys(self._names, "string")
                ),
            )
        except ValueError:
            if not misfits:
                raise
            found = re.search(rf"(?<![^\r\n]){re.escape(misfits[0].text[:999])}", block)
            line = first_line + lines_in(block[: found.start() if found else 0])
            count = format_count(misfits[0].actual_columns, "field")
            raise ValueError(
                f"line {line:,} has {count}, but most have {len(self._names):,}"
            ) from None
        sizes = map(self._pc.utf8_length, table.columns if len(block) > MAX_CELL else [])
        if any((self._pc.max(each).as_py() or 0) > MAX_CELL for each in sizes):
            raise ValueError(f"a cell is longer than the limit of {MAX_CELL:,} characters")
        if len(self._names) == 1 and re.search(r"\n\r?\n\s*\S", block):
            self._file.note("empty lines are left out")
        return table

    def _without_other_lines(self, table: Any) -> Any:
        """Leaves out what has a row's width but is none: empty cells, a comment, the header."""
        pc, header, numeric = self._pc, self._layout.header, self._layout.numeric
        telling, pattern = (numeric[0], r"^[!-/\s]*([^!-9\s]|$)") if numeric else (0, r"^\s*$")
        places = np.flatnonzero(pc.match_substring_regex(table.column(telling), pattern).to_numpy())
        if not len(places):
            return table
        kept = np.ones(len(table), bool)
        for at, row in zip(places, table.take(places).to_pylist(), strict=True):
            cells = [cell.strip().lstrip("\ufeff") for cell in row.values()]
            if not any(cells) and list(row.values()) != [""]:  # alone in a line, "" is a row
                self._file.note("rows with only empty cells are left out")
            elif numeric and cells == header:
                self._file.note("the header comes again, and is left out")
            elif cells[0].startswith("#") and numeric and all(is_word(cells[n]) for n in numeric):
                self._file.note("lines that begin with # and do not fit are left out")
            else:
                continue
            kept[at] = False
        return table.filter(kept)


def skip_lines(text: TextReader, lines: int) -> None:
    while lines and text.read(0):
        lines -= 1


def _to_odd_quote(text: TextReader) -> str:
    """The lines up to the next that may close a quoted cell, or up to a cell's limit."""
    lines, size = [], 0
    while size <= MAX_CELL and (line := text.read(0)):
        lines.append(line)
        size += len(line)
        if line.replace('\\"', "").count('"') % 2 or line.count('"') % 2:
            break
    return "".join(lines)
