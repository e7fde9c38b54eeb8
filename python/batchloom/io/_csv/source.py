from collections.abc import Iterator, Sequence
from functools import cached_property, partial

from batchloom.io._csv.records import Record
from batchloom.io._csv.table import TextTable, column_names
from batchloom.io._csv.types import ColumnType
from batchloom.io._errors import question
from batchloom.io._source import Columns
from batchloom.io._text_source import TextSource

TOTALS = ("total", "totals", "sum", "grand total")


class CsvSource(TextSource):
    """Read twice: first for the types, so that they do not depend on where a chunk ends."""

    def open(self) -> list[str]:
        self.table = TextTable(self.open_text(), self.suffix, self.options)
        if (
            self.suffix not in (".csv", ".tsv")
            and self.table.width == 1
            and self.table.sample
            and not self.table.numeric
            and not self.options.separator
        ):
            doubt = "it is text, but no separator of the usual ones splits its lines alike"
            raise question(doubt, "--separator (tab keeps each line whole)", "sep=...")
        return column_names(self.table)

    @cached_property
    def _places(self) -> dict[str, int]:
        return {name: at for at, name in enumerate(self.names)}

    def survey(self, names: Sequence[str]) -> dict[str, ColumnType]:
        types = self.table.scan(partial(self._see, {self._places[name]: name for name in names}))
        self.add_notes(self.table.notes())
        if len(types) == len(self.names) > 1:  # a separator at the end of each line adds a column
            unnamed = {
                at for at, name in enumerate(self.table.header or [""] * len(types)) if not name
            }
            types = {
                at: t for at, t in types.items() if not (at in unnamed and t.is_empty)
            } or types
        marks = {mark for each in types.values() if (mark := each.proven_mark)}
        for each in types.values():
            self.add_notes(each.settle(self.table.dialect.separator, marks))
        return {each.name: each for each in types.values()}

    def parse(self, types: dict[str, ColumnType]) -> Iterator[Columns]:
        places = {self._places[name]: each for name, each in types.items()}
        for rows in self.table.rows():
            self.progress = 0.5 + self.text.progress / 2
            yield {t.name: t.convert([row.cells[at] for row in rows]) for at, t in places.items()}

    def _see(self, names: dict[int, str], chunks: Iterator[list[Record]]) -> dict[int, ColumnType]:
        numeric = set(self.table.numeric)
        types = {
            at: ColumnType(name, self.options.decimal, looks_numeric=at in numeric)
            for at, name in names.items()
        }
        last = None
        for rows in chunks:
            self.progress = self.text.progress / 2
            lines, last = [row.line for row in rows], rows[-1] if rows else last
            for at, each in types.items():
                each.see(lines, [row.cells[at] for row in rows])
        if last and is_total(last):
            self.note(f"line {last.line:,} looks like a total, and is counted as a row")
        return types


def is_total(row: Record) -> bool:
    return len(row.cells) > 1 and row.cells[0].strip().lower().rstrip(":") in TOTALS
