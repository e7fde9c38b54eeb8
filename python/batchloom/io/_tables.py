"""Tables in text, JSON, Parquet and Arrow. Shards and partitions read as one file would."""

from collections import defaultdict, deque
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import deepcopy
from itertools import islice, takewhile
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import numpy as np

from batchloom._util.checks import naming
from batchloom._util.optional import require
from batchloom.columns import Concat
from batchloom.io._source import Columns, Source, chosen, matching
from batchloom.io._text import TextReader, unpacked
from batchloom.io._values import ColumnType, as_column, from_values, joined


class Block(NamedTuple):
    rows: int
    columns: dict[str, Any]  # as the format's library gives them


class TableFile(Source):
    """A file that `Shards` reads. Its `names` are those of its first rows."""

    progress: float = 0
    unnamed: Collection[str] = ()  # such a column is left out if it is empty

    def blocks(self, columns: Sequence[str] | None, *, whole: bool) -> Iterator[Block]:
        """Its rows in one block or more, maybe with further columns. `whole`: all will be kept."""
        raise NotImplementedError

    def convert(self, name: str, values: Any, seen: ColumnType) -> Any:
        """A block's column in the type that fits all that was seen, this block included."""
        return from_values(values, seen)

    def nulls(self, rows: int) -> Any:
        return [None] * rows

    @contextmanager
    def text(self) -> Iterator[TextReader]:
        with self.path.open("rb") as self._packed, unpacked(self._packed) as file:
            text = TextReader(file, self.options.encoding)  # which closes the file when it dies
            yield text

    def track_text(self) -> None:
        self.progress = self._packed.tell() / max(self.path.stat().st_size, 1)


class _Converted(NamedTuple):
    file: TableFile
    columns: Columns
    forms: dict[str, object]


class Shards:
    """Files of one format, in which each column has one type, and an absent one is missing.

    A block is converted as soon as it is parsed. If a later one widens a type, as a NaN does among
    integers, the blocks before it are read again.

    Args:
        known: What `read` starts from, if these files are some among others.
        constants: For such files, their value of each column that partitions them.
    """

    def __init__(
        self,
        files: Sequence[TableFile],
        *,
        partitioned: bool,
        known: dict[str, ColumnType] | None = None,
        constants: Mapping[str, Any] | None = None,
    ) -> None:
        self._files, self.current = files, files[0]  # the file of the latest block
        stored = dict.fromkeys(name for each in files for name in each.names)
        found = partition_columns([each.path for each in files]) if partitioned else {}
        for name, value in (constants or {}).items():
            own = [value] * len(files)
            found[name] = own if isinstance(value, str | None) else np.array(own)
        self._known = known or {}
        self._partitions = {name: each for name, each in found.items() if name not in stored}
        self.types: dict[str, ColumnType] = defaultdict(ColumnType)
        self.names = [*stored, *self._partitions]
        self.progress: float | None = None
        self._surveyed = False

    def read(self, columns: Sequence[str] | None) -> Columns:
        asked = {name: each for name, each in self._known.items() if is_asked_for(name, columns)}
        self.types = defaultdict(ColumnType, deepcopy(asked))
        blocks = list(self._convert(columns, whole=True))
        while stale := [at for at, each in enumerate(blocks) if each.forms != self._forms()]:
            count = stale[-1] + 1
            blocks[:count] = islice(self._convert(columns, whole=True), count)
        by_file = defaultdict(list)
        for file, block, _ in blocks:
            by_file[file].append(block)
        table = {}
        for name in self._final_names(blocks[0].columns, columns):
            parts = [as_column(joined([b.pop(name) for b in own])) for own in by_file.values()]
            with naming(f"column {name!r:.80}"):
                table[name] = Concat(parts) if len(parts) > 1 else parts[0]
        return table

    def chunks(self, columns: Sequence[str] | None, most_rows: int = 1 << 62) -> Iterator[Columns]:
        """The rows of `read`, some at a time. The files are first read for their types alone."""
        self.types.clear()
        first, self._surveyed = None, False
        while first != self._forms():
            blocks = self._convert(columns, whole=False)
            first = next(blocks).forms
            deque(blocks, maxlen=0)
        self._surveyed, names = True, None
        for _, block, _ in self._convert(columns, whole=False, most_rows=most_rows):
            names = names or self._final_names(block, columns)
            yield {name: block[name] for name in names}

    def _convert(
        self, columns: Sequence[str] | None, *, whole: bool, most_rows: int = 1 << 62
    ) -> Iterator[_Converted]:
        for name in self.names:
            if is_asked_for(name, columns) and name not in self._partitions:
                self.types.setdefault(name, ColumnType())
        rows_before = 0
        for number, file in enumerate(self._files):
            self.current = file
            with naming(file.label):
                for rows, given in file.blocks(columns, whole=whole):
                    share = (number + file.progress) / len(self._files)
                    self.progress = (self._surveyed + share) / 2
                    for name in [n for n in given if n not in self.types]:
                        if is_asked_for(name, columns):
                            file.convert(name, file.nulls(min(rows_before, 1)), self.types[name])
                    for first in range(0, rows or 1, most_rows):
                        own = self._block(number, given, slice(first, min(first + most_rows, rows)))
                        yield _Converted(file, own, self._forms())
                    rows_before += rows

    def _block(self, number: int, given: dict[str, Any], rows: slice) -> Columns:
        file, count = self._files[number], rows.stop - rows.start
        block: Columns = {}
        for name, seen in self.types.items():
            values = given[name][rows] if name in given else file.nulls(count)
            column = file.convert(name, values, seen)
            block.update(column if isinstance(column, dict) else {name: column})
        for name, values in self._partitions.items():
            value = values[number : number + 1]
            block[name] = value * count if isinstance(value, list) else value.repeat(count)
        return block

    def _forms(self) -> dict[str, object]:
        return {name: seen.form for name, seen in self.types.items()}

    def _final_names(self, block: Columns, columns: Sequence[str] | None) -> list[str]:
        first, names = self._files[0], list(block)
        for name, seen in self.types.items():
            if name in first.unnamed and not (seen.kinds or columns) and len(names) > 1:
                names.remove(name)
            elif seen.missing and seen.dtype:
                first.note(f"column {name!r:.80} has NaN for missing values")
            elif seen.kinds & {int, float} and not (seen.dtype or str in seen.kinds):
                first.note(f"no dtype holds all of column {name!r:.80} exactly")
        if columns and not all(matching(names, each) for each in columns):
            names += self.names  # for the message
        with naming(first.label):
            return chosen(list(dict.fromkeys(names)), columns)


def is_asked_for(name: str, columns: Sequence[str] | None) -> bool:
    """Whether a column is wanted. `outer` asks for `outer.inner`, and the other way round."""
    dotted = f"{name}."
    return not columns or any(dotted.startswith(f"{c}.") or c.startswith(dotted) for c in columns)


def partition_columns(paths: Sequence[Path]) -> Columns:
    """What folders such as year=2024 say, with a value for each file. Types are as in CSV."""
    folders = [partition_folders(path) for path in paths]
    if not all(folders):
        return {}
    from batchloom.io._csv.cells import from_cells

    arrow = require("pyarrow", "reading a partitioned table", "arrow")
    dataset = require("pyarrow.dataset", "reading a partitioned table", "arrow")
    names = dict.fromkeys(unquote(each.partition("=")[0]) for own in folders for each in own)
    hive = dataset.partitioning(arrow.schema([(n, arrow.string()) for n in names]), flavor="hive")
    keys = [dataset.get_partition_keys(hive.parse("/".join([*own, ""]))) for own in folders]
    cells = {name: arrow.array([key.get(name) for key in keys], "string") for name in names}
    columns = {name: from_cells(each, ColumnType(), ".") for name, each in cells.items()}
    return {n: each.to_pylist() if each is cells[n] else each for n, each in columns.items()}


def partition_folders(path: Path) -> list[str]:
    """The folders such as year=2024 that a file lies in, from the outermost."""
    return list(takewhile(lambda name: "=" in name, path.absolute().parts[-2::-1]))[::-1]
