"""A table, and the images, audio or utterances that its rows name."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from batchloom._util.checks import naming
from batchloom._util.terminal import listed
from batchloom.io._formats.audio import AudioFiles
from batchloom.io._manifest import spans_in
from batchloom.io._names import Names, pair, with_whole_ids
from batchloom.io._source import (
    Asked,
    Columns,
    KeyedSource,
    Record,
    Source,
    Table,
    chosen,
    require_same_classes,
)
from batchloom.io._tables import Shards
from batchloom.io._values import cells_of

_PAIRED_AT_ONCE = 512  # rows, each of which may bring a recording
_DERIVED = ("key", "__key__", "label", "sample_rate", "txt")  # a table's own column replaces these


class Paired:
    """Files or utterances, in the order in which a table names them, or else the first of them."""

    progress: float | None = None

    def __init__(
        self, table: Table | None, keyed: list[KeyedSource], every: Sequence[Source]
    ) -> None:
        groups = defaultdict(list)
        for source in keyed:
            groups[type(source), tuple(source.names)].append(source)
        self._table = table
        self._records: dict[KeyedSource, list[Record]] = {}
        self._owners: dict[str, KeyedSource | None] = {}
        lead = next(each for each in every if each not in keyed or not table)
        on, cells, spans = lead.options.on, {}, None
        if table:
            given = table.read(None)
            self._owners = dict.fromkeys(given)
            with naming(lead.label):
                cells = {n: cells_of(given[n]) for n in chosen(list(given), [on] if on else None)}
                cells = with_whole_ids(cells, on)
                if any(isinstance(each, AudioFiles) for each in keyed):
                    spans = spans_in(given)
        for sources in groups.values():
            require_same_classes(sources)
            first, near = sources[0], [lead.path.parent, Path()]
            owned = [(source, each) for source in sources for each in source.records()]
            records = [each for _, each in owned]
            keys = [source.full_key(key) for source, (key, _) in owned]
            paired: Any = ("key", range(len(keys)))
            if cells:
                subject = f"the names in {first.label}"
                with naming(lead.label):
                    paired = pair(Names(keys, near), cells, subject)
                if not paired:
                    raise NothingPairedError(
                        f"{lead.label}: no cell of {listed(cells)} is among {subject}, such as "
                        f"{listed(keys[:1])}; rows are paired only by name, so add such a column"
                    )
            cells = cells or {"key": keys}
            self._records[first] = [records[row] for row in paired[1]]
            if spans and isinstance(first, AudioFiles):
                self._records[first] = list(map(first.cut, self._records[first], spans))
            for name in first.names:
                if name in self._owners and name not in (*_DERIVED, paired[0]):
                    raise ValueError(
                        f"{first.label} and {lead.label} both have {name!r}; rename one"
                    )
                if name not in self._owners or name not in _DERIVED:
                    self._owners[name] = first
        self.names = list(self._owners)

    def read(self, columns: Asked) -> Columns:
        names, own = self._chosen(columns)
        return self._with_files(
            self._table.read(own) if self._table and own else {}, names, slice(None)
        )

    def chunks(self, columns: Asked) -> Iterator[Columns]:
        names, own = self._chosen(columns)
        rows, first = len(next(iter(self._records.values()))), 0
        chunks: Any = ({} for _ in range(0, rows, _PAIRED_AT_ONCE))
        if own and isinstance(self._table, Shards):
            chunks = self._table.chunks(own, _PAIRED_AT_ONCE)
        elif own and self._table:
            chunks = self._table.chunks(own)
        for chunk in chunks:
            end = first + next(map(len, chunk.values()), _PAIRED_AT_ONCE)
            if end > first:
                yield self._with_files(chunk, names, slice(first, end))
            first, self.progress = end, min(end / rows, 1)

    def _chosen(self, columns: Asked) -> tuple[list[str], list[str]]:
        """All the names, and those of them that are the table's."""
        names = chosen(self.names, columns)
        return names, [name for name in names if self._owners[name] is None]

    def _with_files(self, table: Columns, names: list[str], rows: slice) -> Columns:
        for source, records in self._records.items():
            if own := [name for name in names if self._owners[name] is source]:
                with naming(source.label):
                    table |= source.rows(records[rows], own)
        return {name: table.pop(name) for name in names if name in table} | table


class NothingPairedError(ValueError):
    """No cell of a table names any of the files."""
