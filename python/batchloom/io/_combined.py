"""How several sources make one table."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from batchloom._util.checks import naming
from batchloom._util.terminal import listed
from batchloom.columns import Concat
from batchloom.io._csv.source import CsvFile
from batchloom.io._errors import require_equal_rows
from batchloom.io._paired import Paired
from batchloom.io._source import (
    Asked,
    Columns,
    KeyedSource,
    Source,
    Table,
    chosen,
    matching,
    require_same_classes,
)
from batchloom.io._tables import Shards, TableFile
from batchloom.io._values import as_column


def combine(sources: Sequence[Source], columns: Asked, *, partitioned: bool) -> Table:
    """Shards lie end to end, what has names is paired by them, and the rest lies side by side."""
    one_format = len({type(each) for each in sources}) == 1
    sets = [set(each.names) for each in sources]
    are_shards = all(each == sets[0] for each in sets)
    if one_format and columns:
        are_shards |= all(matching(each, column) for each in sets for column in columns)
    if one_format and isinstance(sources[0], TableFile):
        numbered = len({re.sub(r"\d+", "", each.stem) for each in sources}) == 1
        # Kaggle's train.csv has all the columns of sample_submission.csv, which is no shard of it.
        is_widened = set.union(*sets) in sets and (columns or not isinstance(sources[0], CsvFile))
        if are_shards or is_widened or (numbered and set.intersection(*sets)):
            files: Any = sources
            return Shards(files, partitioned=partitioned)
    keyed = [each for each in sources if isinstance(each, KeyedSource)]
    if are_shards:
        return EndToEnd(sources)
    if keyed:
        tables = [each for each in sources if each not in keyed]
        return Paired(combine(tables, None, partitioned=False) if tables else None, keyed, sources)
    return SideBySide(sources)


class EndToEnd:
    """Sources that lie end to end, each as a part of a `Concat`."""

    def __init__(self, sources: Sequence[Source]) -> None:
        self._sources, self.names, self._current = sources, sources[0].names, 0
        require_same_classes(sources)

    @property
    def progress(self) -> float | None:
        own = self._sources[self._current].progress
        return None if own is None else (self._current + own) / len(self._sources)

    def read(self, columns: Asked) -> Columns:
        tables = [next(_rows_of(each, columns, whole=True)) for each in self._sources]
        joined = {}
        for name in tables[0]:
            with naming(f"column {name!r:.80}"):
                parts = [table[name] for table in tables]
                joined[name] = Concat(map(as_column, parts)) if parts[1:] else parts[0]
        return joined

    def chunks(self, columns: Asked) -> Iterator[Columns]:
        for number, source in enumerate(self._sources):
            self._current = number
            yield from _rows_of(source, columns, whole=False)


class SideBySide:
    """Sources whose rows have no names, and which have no column in common."""

    progress = None

    def __init__(self, sources: Sequence[Source]) -> None:
        counts = Counter(name for source in sources for name in source.names)
        self._sources, self.names = sources, list(counts)
        self._label = listed((each.label for each in sources), quoted=False)
        if shared := [name for name, count in counts.items() if count > 1]:
            rare = listed(name for name, count in counts.items() if count < len(sources))
            raise ValueError(
                f"{self._label}: several files have {shared[0]!r:.80}, but not all have {rare}; "
                "read each by itself, or choose the columns that all have"
            )
        sources[0].note(f"the rows of {self._label} lie side by side", routine=True)

    def read(self, columns: Asked) -> Columns:
        with naming(self._label):
            names = chosen(self.names, columns)
        table: Columns = {}
        for source in self._sources:
            if own := [name for name in names if name in source.names]:
                table |= next(_rows_of(source, own, whole=True))
        with naming(self._label):
            require_equal_rows({name: len(each) for name, each in table.items()})
        return {name: table.pop(name) for name in names if name in table} | table

    def chunks(self, columns: Asked) -> Iterator[Columns]:
        yield self.read(columns)


def _rows_of(source: Source, columns: Asked, *, whole: bool) -> Iterator[Columns]:
    if isinstance(source, TableFile):
        table = Shards([source], partitioned=False)
        yield from [table.read(columns)] if whole else table.chunks(columns)
        return
    with naming(source.label):
        names = chosen(source.names, columns)
        for chunk in [source.read(names)] if whole else source.chunks(names):
            require_equal_rows({name: len(each) for name, each in chunk.items()})
            yield chunk
