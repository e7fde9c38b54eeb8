"""Parquet, Arrow's own files, and the folders that Hugging Face's `save_to_disk` writes."""

import json
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import takewhile
from typing import Any
from urllib.parse import unquote

import numpy as np

from batchloom._util.optional import require
from batchloom.columns import Images, Objects, from_arrow
from batchloom.columns._images.options import IMAGE_SIZE
from batchloom.io._errors import reading, require_memory
from batchloom.io._source import ARRAY_BYTES, Columns, Source
from batchloom.io._values import as_objects

_MOST_ROWS = 1 << 16
_INTEGER = re.compile(r"0|-?[1-9]\d{0,17}", re.ASCII)


class _TableSource(Source):
    def _names_in(self, schema: Any) -> list[str]:
        self._arrow = require("pyarrow", f"reading {self.label}", "arrow")
        self._images = _image_columns(schema)
        places = list(self._leaves(schema, ()))
        self._places = {".".join(place): place for place in places}
        if len(self._places) < len(places):
            raise ValueError("two of its columns have the same name; rename one")
        self._note_what_pandas_kept(schema)
        return list(self._places)

    def _leaves(self, fields: Any, outer: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
        """A struct gives a column for each field."""
        for field in fields:
            is_image = not outer and field.name in self._images
            if self._arrow.types.is_struct(field.type) and field.type.num_fields and not is_image:
                yield from self._leaves(field.type, (*outer, field.name))
            else:
                yield *outer, field.name

    def _note_what_pandas_kept(self, schema: Any) -> None:
        with suppress(TypeError, LookupError, ValueError, AttributeError):
            for index in schema.pandas_metadata["index_columns"]:
                if isinstance(index, dict) and (index["name"] or index["start"]):
                    self.note(f"pandas' index, which counts from {index['start']}, is left out")
            for column in schema.pandas_metadata["columns"]:
                if (kind := column["numpy_type"]).startswith("period"):
                    self.note(f"column {column['name']!r:.80} counts each {kind} from 1970")

    def _outermost(self, names: Sequence[str]) -> list[str]:
        return list(dict.fromkeys(self._places[name][0] for name in names))

    def _columns(self, table: Any, names: Sequence[str]) -> Columns:
        columns: Columns = {}
        for name in names:
            outer, *inner = self._places[name]
            column = table.column(outer)
            for field in inner:
                column = column.flatten()[column.type.get_field_index(field)]
            columns.update(self._converted(name, column))
        return columns

    def _converted(self, name: str, column: Any) -> Columns:
        types = self._arrow.types
        if name in self._images:
            return {name: Images(column, size=IMAGE_SIZE)}
        if zone := getattr(column.type, "tz", None):
            self.note(f"column {name!r:.80} has its times in UTC", routine=zone == "UTC")
        if types.is_dictionary(column.type) and column.null_count:
            column = column.cast(column.type.value_type)
        if types.is_floating(column.type) and column.null_count:  # as pandas writes NaN
            self.note(f"column {name!r:.80} has NaN for missing values")
            column = column.fill_null(math.nan)
        is_text = str(column.type) in ("string", "large_string", "string_view", "null")
        if not (is_text and column.null_count):
            try:
                return from_arrow(self._arrow.table({name: column}))
            except TypeError:  # no array holds this type, such as lists of strings
                pass
            except ValueError as error:
                problem = str(error).partition(";")[0]
                raise ValueError(
                    f"{problem}; mend that, or leave it out with columns=[...] or --columns"
                ) from None
        return self.as_columns({name: as_objects(column.to_pylist(), name, self, text=is_text)})


class ParquetSource(_TableSource):
    def open(self) -> list[str]:
        self._parquet = require("pyarrow.parquet", f"reading {self.label}", "arrow")
        with reading(self.label), self._parquet.ParquetFile(self.path) as file:
            self._metadata, schema = file.metadata, file.schema_arrow
        return self._names_in(schema)

    def read(self, names: Sequence[str]) -> Columns:
        require_memory(self._unpacked_bytes(names))
        with reading(self.label), self._parquet.ParquetFile(self.path) as file:
            table = file.read(self._outermost(names))
        return self._columns(table, names)

    def chunks(self, names: Sequence[str]) -> Iterator[Columns]:
        rows = self._metadata.num_rows
        if rows == 0:
            yield self.read(names)
            return
        step = min(rows * ARRAY_BYTES // (self._unpacked_bytes(names) + 1) + 1, _MOST_ROWS)
        done = 0
        for batch in self._batches(names, step):
            self.progress, done = done / rows, done + len(batch)
            yield self._columns(self._arrow.Table.from_batches([batch]), names)

    def _batches(self, names: Sequence[str], rows: int) -> Iterator[Any]:
        buffered = {"buffer_size": 1 << 20, "pre_buffer": False}  # not a whole row group at once
        with reading(self.label), self._parquet.ParquetFile(self.path, **buffered) as file:
            yield from file.iter_batches(rows, columns=self._outermost(names))

    def _unpacked_bytes(self, names: Sequence[str]) -> int:
        groups = map(self._metadata.row_group, range(self._metadata.num_row_groups))
        columns = (group.column(at) for group in groups for at in range(group.num_columns))
        paths = tuple(f"{name}." for name in self._outermost(names))
        return sum(
            c.total_uncompressed_size for c in columns if f"{c.path_in_schema}.".startswith(paths)
        )


class PartitionSource(ParquetSource):
    """A file of a partitioned table, whose folders, such as year=2024, hold some of its columns."""

    def open(self) -> list[str]:
        names = super().open()
        self._constants: dict[str, int | str] = {}
        for folder in takewhile(lambda each: "=" in each.name, self.path.absolute().parents):
            name, _, value = folder.name.partition("=")
            others = (each.name.partition("=") for each in folder.parent.iterdir())
            whole = all(_INTEGER.fullmatch(each) for key, _, each in others if key == name)
            if unquote(name) not in names:
                self._constants[unquote(name)] = int(value) if whole else unquote(value)
        return [*names, *reversed(self._constants)]

    def _outermost(self, names: Sequence[str]) -> list[str]:
        return super()._outermost([name for name in names if name not in self._constants])

    def _columns(self, table: Any, names: Sequence[str]) -> Columns:
        columns = super()._columns(table, [name for name in names if name not in self._constants])
        for name, value in self._constants.items():
            repeated = [value] * len(table)
            columns[name] = (
                Objects(repeated) if isinstance(value, str) else np.array(repeated, "i8")
            )
        return {name: columns[name] for name in names}


class ArrowSource(_TableSource):
    """A file or a stream, Feather among them. What is not compressed is mapped."""

    def open(self) -> list[str]:
        self._arrow = require("pyarrow", f"reading {self.label}", "arrow")
        with reading(self.label):
            return self._names_in(self._reader(self._arrow.memory_map(str(self.path))).schema)

    def read(self, names: Sequence[str]) -> Columns:
        batches, before = [], self._arrow.total_allocated_bytes()
        for batch in self._batches(names):
            batches.append(batch)
            require_memory(self._arrow.total_allocated_bytes() - before)
        return self._columns(self._arrow.concat_tables(batches), names)

    def chunks(self, names: Sequence[str]) -> Iterator[Columns]:
        return (self._columns(batch, names) for batch in self._batches(names))

    def _batches(self, names: Sequence[str]) -> Iterator[Any]:
        """Each as a table, and at least one."""
        with reading(self.label):
            file = self._arrow.memory_map(str(self.path))
            reader, empty = self._reader(file), True
            count = getattr(reader, "num_record_batches", None)
            for at, batch in enumerate(
                reader if count is None else map(reader.get_batch, range(count))
            ):
                self.progress = file.tell() / file.size() if count is None else at / count
                table, empty = (
                    self._arrow.Table.from_batches([batch]).select(self._outermost(names)),
                    False,
                )
                table.validate()
                yield table
            if empty:
                yield reader.schema.empty_table().select(self._outermost(names))

    def _reader(self, file: Any) -> Any:
        is_file = file.read_at(6, 0) == b"ARROW1"
        return self._arrow.ipc.open_file(file) if is_file else self._arrow.ipc.open_stream(file)


class HuggingFaceSource(_TableSource):
    def open(self) -> list[str]:
        datasets = require("datasets", f"reading {self.label}", "datasets")
        with reading(self.label):
            dataset = datasets.load_from_disk(str(self.path.absolute()), keep_in_memory=False)
        self._table = dataset.with_format("arrow")[:]
        return self._names_in(self._table.schema)

    def read(self, names: Sequence[str]) -> Columns:
        return self._columns(self._table, names)

    def chunks(self, names: Sequence[str]) -> Iterator[Columns]:
        rows = len(self._table)
        step = min(rows * ARRAY_BYTES // (self._table.get_total_buffer_size() + 1) + 1, _MOST_ROWS)
        for first in range(0, max(rows, 1), step):
            self.progress = first / max(rows, 1)
            yield self._columns(self._table.slice(first, step), names)


def _image_columns(schema: Any) -> set[str]:
    """Those that Hugging Face's features, which it keeps in the schema, call images."""
    try:
        features = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        return {
            n
            for n, each in features.items()
            if isinstance(each, dict) and each.get("_type") == "Image"
        }
    except (TypeError, LookupError, ValueError, AttributeError):
        return set()
