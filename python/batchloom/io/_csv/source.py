import io
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import Any

from batchloom._util.terminal import format_count
from batchloom.io._csv.cells import (
    GROUPED,
    POINT_SIGNS,
    from_cells,
    is_word,
    libraries,
    marks_of,
    may_be_thousands,
)
from batchloom.io._csv.layout import SEPARATORS, find_layout
from batchloom.io._csv.rows import CsvRows, skip_lines
from batchloom.io._errors import question
from batchloom.io._tables import Block, TableFile
from batchloom.io._values import ColumnType

_TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)


class CsvFile(TableFile):
    """A table in text. pyarrow splits it into cells, which it takes for text."""

    ends_in_total = False  # known once its rows are read

    def open(self) -> list[str]:
        self._arrow, self._pc = libraries()
        with self.text() as text:
            skip_lines(text, self.options.skip or 0)
            sample = text.read(1 << 16) + text.read(0) + text.read(0)
        lines = io.StringIO(sample, newline="").readlines()
        self.layout = layout = find_layout(lines, self.suffix, self.options)
        mark = SEPARATORS.get(layout.separator, repr(layout.separator))
        cells = f"separated by {mark}" if len(layout.header) > 1 else "one column"
        header = f"names in line {layout.header_line:,}" if layout.header_line else "no header"
        self.note(f"{cells}, with {header}", routine=layout.routine)
        if layout.titles:
            self.note(f"leaves out {format_count(layout.titles, 'line')} above the table")
        if layout.decimal == ",":
            self.note("its numbers have a decimal comma", routine=bool(self.options.decimal))
        # A column without a name is called by its number, from 1.
        numbers = {at: str(at + 1) for at, name in enumerate(layout.header) if not name}
        prefix = "unnamed " * (not set(numbers.values()).isdisjoint(layout.header))
        names = [name or prefix + numbers[at] for at, name in enumerate(layout.header)]
        self.unnamed = {names[at] for at in numbers}
        self._numeric = {names[at] for at in layout.numeric}
        self._signs: defaultdict[str, dict[str, str]] = defaultdict(dict)  # a cell for each
        ((name, count),) = Counter(names).most_common(1)
        if count > 1:
            raise ValueError(f"two columns are called {name!r:.80}; rename one")
        return names

    def blocks(self, columns: Sequence[str] | None, *, whole: bool) -> Iterator[Block]:
        with closing(iter(CsvRows(self, self.layout))) as tables, ThreadPoolExecutor(1) as ahead:
            parsing = ahead.submit(next, tables, None)
            while (table := parsing.result()) is not None:
                parsing = ahead.submit(next, tables, None)  # while the caller casts a block
                if len(table) and self.layout.numeric:
                    last = (each[-1].as_py().strip() for each in table.columns)
                    self.ends_in_total = any(map(_TOTAL.fullmatch, last))
                yield Block(len(table), dict(zip(self.names, _arrays(table), strict=True)))
        if not any("fraction" in signs for signs in self._signs.values()):
            for name, signs in self._signs.items():
                if may_be_thousands(signs):
                    raise _thousands_or_fraction(name, signs["zero"])
        if self.ends_in_total:
            self.note("its last row is called a total")

    def nulls(self, rows: int) -> Any:
        return self._arrow.nulls(rows, "string")

    def convert(self, name: str, values: Any, seen: ColumnType) -> Any:
        was_text, layout = str in seen.kinds, self.layout
        if layout.separator == " " and not self.options.decimal and self._first(values, ","):
            seen.kinds.add(str)
        column = from_cells(values, seen, layout.decimal or ".")
        if was_text or (str in seen.kinds and name not in self._numeric):
            return column
        if not layout.decimal:
            self._look_at_marks(name, values)
        if str in seen.kinds:
            odd = next(filter(is_word, map(str.strip, values.drop_null().to_pylist())), None)
            why = f"it has {odd!r:.60}" if odd else "not all its cells would keep their value"
            self.note(f"column {name!r:.80} is text, since {why}")
        return column

    def _look_at_marks(self, name: str, cells: Any) -> None:
        """For a file whose first lines have not shown its decimal mark."""
        separator = self.layout.separator
        # Semicolons are the habit where commas are decimal, so there a point is in doubt too.
        cell = self._first(cells, ",") or (separator == ";" and self._first(cells, GROUPED, "."))
        if cell and marks_of(cell.strip()):
            raise _thousands_or_fraction(name, cell)
        if separator != "," or len(self.layout.header) == 1:
            signs = self._signs[name]
            for sign in POINT_SIGNS.keys() - signs:
                if found := self._first(cells, POINT_SIGNS[sign], "." * (sign != "bare")):
                    signs[sign] = found

    def _first(self, cells: Any, pattern: str, mark: str = ",") -> str | None:
        """The first cell that has a match. Each match holds `mark`, which is quicker to find."""
        if mark.encode() not in bytes(cells.buffers()[2] or b""):
            return None
        found = cells.filter(self._pc.match_substring_regex(cells, pattern))
        return found[0].as_py() if len(found) else None


def _thousands_or_fraction(name: str, cell: str) -> ValueError:
    doubt = f"column {name!r:.80} has {cell!r:.60}, which may be thousands or a fraction"
    return question(doubt, "decimal")


def _arrays(table: Any) -> list[Any]:
    return [
        each.chunk(0) if each.num_chunks == 1 else each.combine_chunks() for each in table.columns
    ]
