from collections.abc import Iterator, Sequence

from batchloom._util.limits import MAX_CELLS_A_VALUE, MAX_COLUMNS
from batchloom.io._json.rows import JsonRows, Row
from batchloom.io._source import Columns
from batchloom.io._text_source import CHUNK_BYTES, TextSource
from batchloom.io._values import ValueType

_FEW_CELLS = 1 << 24
_MOST_CELLS = 1 << 20  # of a chunk, since rows may lack most keys


class JsonSource(TextSource):
    """Read for the names, the types and the values, since a key may first come in the last row."""

    def open(self) -> list[str]:
        self.rows = JsonRows(self.open_text(), self.suffix, self.note)
        names: dict[str, object] = {}
        self._row_count = self._value_count = 0
        for row in self.rows.rows():
            names.update(row.fields)
            self._row_count += 1
            self._value_count += len(row.fields)
            if len(names) > MAX_COLUMNS:
                raise ValueError(f"{row.place} brings more than the limit of {MAX_COLUMNS:,} keys")
        return list(names)

    def survey(self, names: Sequence[str]) -> dict[str, ValueType]:
        allowed = max(_FEW_CELLS, MAX_CELLS_A_VALUE * self._value_count)
        if self._row_count * len(names) > allowed:
            raise ValueError(
                f"its rows share so few of their {len(names):,} keys that nearly all cells would "
                "be missing; choose among them with columns=[...] or --columns"
            )
        types = {name: ValueType(name, self) for name in names}
        for rows in self._in_chunks(names):
            self.progress = self.text.progress / 2
            for name, each in types.items():
                each.see([row.fields.get(name) for row in rows])
        return types

    def parse(self, types: dict[str, ValueType]) -> Iterator[Columns]:
        for rows in self._in_chunks(list(types)):
            self.progress = 0.5 + self.text.progress / 2
            yield {n: t.convert([row.fields.get(n) for row in rows]) for n, t in types.items()}

    def _in_chunks(self, names: Sequence[str]) -> Iterator[list[Row]]:
        chunk, size = [], 0
        for row in self.rows.rows(names):
            chunk.append(row)
            size += row.size + 32
            if size > CHUNK_BYTES or len(chunk) * len(names) > _MOST_CELLS:
                yield chunk
                chunk, size = [], 0
        yield chunk
