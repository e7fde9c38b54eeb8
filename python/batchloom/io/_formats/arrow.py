"""Parquet, Arrow's own files, and the folders that Hugging Face's `save_to_disk` writes."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any

import numpy as np

from batchloom._arrays.mapped_file import watch_region
from batchloom._util.optional import require
from batchloom.columns import Audio, from_arrow, is_list, options_of_feature
from batchloom.io._errors import reading, require_memory
from batchloom.io._formats.images import fitted_images
from batchloom.io._source import CHUNK_BYTES
from batchloom.io._tables import Block, TableFile, is_asked_for
from batchloom.io._values import ColumnType, Mixed

_MOST_ROWS = 1 << 16
_SIGNATURE_BYTES = 28
_DECODED = ("Image", "Audio")


class _ArrowFile(TableFile):
    def open(self) -> list[str]:
        self.arrow = require("pyarrow", f"reading {self.label}", "arrow")
        with reading(self.label):
            self._schema = self.schema()
        self._decoded: dict[str, Any] = {}  # Hugging Face's features, of the files in the schema
        with suppress(TypeError, LookupError, ValueError, AttributeError):
            features = json.loads(self._schema.metadata[b"huggingface"])["info"]["features"]
            self._decoded = {
                n: e for n, e in features.items() if "_type" in e and e["_type"] in _DECODED
            }
        with suppress(TypeError, LookupError, ValueError, AttributeError):
            for index in self._schema.pandas_metadata["index_columns"]:
                if isinstance(index, dict) and (index["name"] or index["start"]):
                    self.note(f"pandas' index, which counts from {index['start']}, is left out")
            for column in self._schema.pandas_metadata["columns"]:
                if (kind := column["numpy_type"]).startswith("period"):
                    self.note(f"column {column['name']!r:.80} counts each {kind} from 1970")
        empty = self._empty = self.arrow.Table.from_batches([], self._schema)
        names = [name for name, _ in self._leaves(empty.column_names, empty.columns)]
        if len(set(names)) < len(names):
            raise ValueError("two of its columns have the same name; rename one")
        return names

    def schema(self) -> Any:
        raise NotImplementedError

    def tables(self, names: list[str], *, whole: bool) -> Iterator[Any]:
        """These columns of all rows at once, or of some rows at a time."""
        raise NotImplementedError

    def blocks(self, columns: Sequence[str] | None, *, whole: bool) -> Iterator[Block]:
        for name in {column.rpartition(".")[0] for column in columns or ()}:
            self._decoded.pop(name, None)  # audio.bytes asks for what is stored
        names = [name for name in self._schema.names if is_asked_for(name, columns)]
        tables = self.tables(names or self._schema.names[:1], whole=whole)  # to count the rows
        for table in chain([next(tables, self._empty)], tables):
            yield Block(len(table), dict(self._leaves(table.column_names, table.columns)))

    def _leaves(self, names: list[str], columns: list[Any]) -> Iterator[tuple[str, Any]]:
        """A struct gives a column for each field."""
        for name, column in zip(names, columns, strict=True):
            kind = column.type
            if self.arrow.types.is_struct(kind) and kind.num_fields and name not in self._decoded:
                yield from self._leaves([f"{name}.{each.name}" for each in kind], column.flatten())
            else:
                yield name, column

    def nulls(self, rows: int) -> Any:
        return self.arrow.chunked_array([self.arrow.nulls(rows)])

    def convert(self, name: str, values: Any, seen: ColumnType) -> Any:
        if feature := self._decoded.get(name):
            is_image = feature["_type"] == "Image"
            return (
                fitted_images(values) if is_image else Audio(values, **options_of_feature(feature))
            )
        if zone := getattr(values.type, "tz", None):
            self.note(f"column {name!r:.80} has its times in UTC", routine=zone == "UTC")
        is_coded = self.arrow.types.is_dictionary(values.type)
        plain = values.type.value_type if is_coded else values.type
        if not re.match(r"(large_|fixed_size_)?(string|binary)|null", str(plain)):
            seen.kinds.add(np.ndarray)
        if plain == "null" and seen.arrow is None:  # another shard may yet tell its type
            seen.missing |= len(values) > 0
        elif object not in seen.kinds:
            try:
                column = self._without_nulls(name, self._in_common_type(values, plain, seen), seen)
                if isinstance(column, np.ndarray):
                    return column
                return from_arrow(self.arrow.table({name: column}))
            except (TypeError, ValueError, NotImplementedError):  # no array holds these values
                seen.kinds.add(object)
        with reading(self.label):
            return (Mixed if np.ndarray in seen.kinds else list)(values.to_pylist())

    def _in_common_type(self, values: Any, plain: Any, seen: ColumnType) -> Any:
        """The values in the type that holds those of all shards. The cast refuses to round."""
        known = plain if seen.arrow is None else seen.arrow
        schemas = [self.arrow.schema([("x", each)]) for each in (known, plain)]
        seen.arrow = self.arrow.unify_schemas(schemas, promote_options="permissive").field(0).type
        return values if plain == seen.arrow and not values.null_count else values.cast(seen.arrow)

    def _without_nulls(self, name: str, values: Any, seen: ColumnType) -> Any:
        """Makes a missing number or boolean NaN, as in every format, and a missing time NaT."""
        types, compute = self.arrow.types, require("pyarrow.compute", "", "arrow")
        inner = values
        while is_list(inner.type) and not inner.null_count:
            inner = compute.list_flatten(inner)
        seen.missing |= bool(inner.null_count)
        if not seen.missing:
            return values
        if types.is_temporal(values.type):
            empty = from_arrow(self.arrow.table({name: values[:0]}))[name]
            counts = values.cast(f"int{values.type.bit_width}").cast("int64")
            return counts.fill_null(-(2**63)).to_numpy().view(np.asarray(empty).dtype)
        filled = [self._with_nan(chunk) for chunk in values.chunks or [values.combine_chunks()]]
        self.note(f"column {name!r:.80} has NaN for missing values")
        return self.arrow.chunked_array(filled)

    def _with_nan(self, array: Any) -> Any:
        types = self.arrow.types
        if is_list(array.type) and not array.null_count:
            if types.is_fixed_size_list(array.type):
                return array.from_arrays(self._with_nan(array.flatten()), array.type.list_size)
            offsets = array.offsets.to_numpy()
            return array.from_arrays(offsets - offsets[0], self._with_nan(array.flatten()))
        if types.is_integer(array.type) or types.is_boolean(array.type):
            array = array.cast("float64")
        if not types.is_floating(array.type):
            raise TypeError(f"there is no NaN among values of type {array.type}")
        return self.arrow.array(array.to_numpy(zero_copy_only=False))


def refuse_encrypted(footer: Any, last_bytes: bytes) -> None:
    """pyarrow ends the process if it is asked about an encrypted column, so that must not be.

    Such a file has a signature behind its footer, which the length in its last bytes counts.
    """
    if int.from_bytes(last_bytes[-8:-4], "little") == footer.serialized_size + _SIGNATURE_BYTES:
        raise ValueError("it has encrypted columns; decrypt it with pyarrow, and write it again")


class ParquetFile(_ArrowFile):
    def schema(self) -> Any:
        self._parquet = require("pyarrow.parquet", f"reading {self.label}", "arrow")
        with self._parquet.ParquetFile(self.path) as file, self.path.open("rb") as raw:
            self._metadata = file.metadata
            raw.seek(-8, os.SEEK_END)
            refuse_encrypted(file.metadata, raw.read())
            return file.schema_arrow

    def tables(self, names: list[str], *, whole: bool) -> Iterator[Any]:
        groups = map(self._metadata.row_group, range(self._metadata.num_row_groups))
        stored = (group.column(at) for group in groups for at in range(group.num_columns))
        size = sum(
            c.total_uncompressed_size for c in stored if is_asked_for(c.path_in_schema, names)
        )
        require_memory(size if whole else 0)
        rows = self._metadata.num_rows
        buffered = {} if whole else {"buffer_size": 1 << 20, "pre_buffer": False}
        with reading(self.label), self._parquet.ParquetFile(self.path, **buffered) as file:
            if whole:
                yield file.read(names)
                return
            step = _rows_in_a_chunk(rows, size)
            for number, batch in enumerate(file.iter_batches(step, columns=names)):
                self.progress = number * step / max(rows, 1)
                yield self.arrow.Table.from_batches([batch])


class ArrowFile(_ArrowFile):
    """A file or a stream, Feather among them. What is not compressed is mapped."""

    def schema(self) -> Any:
        return self._reader().schema

    def tables(self, names: list[str], *, whole: bool) -> Iterator[Any]:
        kept, before = [], self.arrow.total_allocated_bytes()
        for table in self._batches(names):
            if whole:
                kept.append(table)
                require_memory(self.arrow.total_allocated_bytes() - before)
            else:
                yield table
        if kept:
            yield self.arrow.concat_tables(kept)

    def _batches(self, names: list[str]) -> Iterator[Any]:
        with reading(self.label):
            reader = self._reader()
            count = getattr(reader, "num_record_batches", None)  # which a stream does not tell
            batches = reader if count is None else map(reader.get_batch, range(count))
            for at, batch in enumerate(batches):
                self.progress = at / count if count else self._file.tell() / self._file.size()
                table = self.arrow.Table.from_batches([batch]).select(names)
                table.validate()
                yield table

    def _reader(self) -> Any:
        self._file = file = self.arrow.memory_map(str(self.path))
        whole, path = file.read_buffer(), self.path.resolve()
        memory = range(whole.address, whole.address + whole.size)
        # The columns find this watch by address, and then hold it.
        self._watch = watch_region(str(path), path.stat().st_ino, memory, 0) if memory else None
        file.seek(0)
        is_file = file.read_at(6, 0) == b"ARROW1"
        return self.arrow.ipc.open_file(file) if is_file else self.arrow.ipc.open_stream(file)


class HuggingFaceFolder(_ArrowFile):
    def schema(self) -> Any:
        datasets = require("datasets", f"reading {self.label}", "datasets")
        dataset = datasets.load_from_disk(str(self.path.absolute()), keep_in_memory=False)
        self._table = dataset.with_format("arrow")[:]
        return self._table.schema

    def tables(self, names: list[str], *, whole: bool) -> Iterator[Any]:
        table, rows = self._table.select(names), len(self._table)
        step = rows + 1 if whole else _rows_in_a_chunk(rows, table.get_total_buffer_size())
        for first in range(0, rows, step):
            self.progress = first / rows
            yield table.slice(first, step)


def _rows_in_a_chunk(rows: int, size: int) -> int:
    return min(rows * CHUNK_BYTES // (size + 1) + 1, _MOST_ROWS)
