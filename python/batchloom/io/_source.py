"""What `read` and the commands need from each format."""

import codecs
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

from batchloom._arrays.mapped_file import map_file
from batchloom._util.checks import choice, flag, integer
from batchloom._util.terminal import listed
from batchloom.io._text import is_compressed

Columns = dict[str, Any]  # among which a list stands for `Objects`
Asked = Sequence[str] | None  # as `columns=`
Record = tuple[str, Any]  # a key, and what it names

CHUNK_BYTES = 1 << 25
FORMATS = ("csv", "tsv", "json", "jsonl", "parquet", "arrow", "npy", "npz", "images", "audio")


@dataclass(frozen=True)
class Options:
    """The user's answers to what a file may leave open. `read` describes them."""

    separator: str | None = None
    skip: int | None = None
    header: bool | None = None
    decimal: str | None = None
    encoding: str | None = None
    format: str | None = None
    on: str | None = None

    def __post_init__(self) -> None:
        separators = {chr(code) for code in range(1, 128)} - set('"\r\n')
        if self.separator is not None and str(self.separator) not in separators:
            raise ValueError(f"separator must be one ASCII character, not {self.separator!r:.60}")
        integer("skip", 0 if self.skip is None else self.skip)
        flag("header", False if self.header is None else self.header)
        choice("decimal", self.decimal or ".", [".", ","])
        choice("format", self.format or "csv", FORMATS)
        try:
            codecs.lookup(self.encoding or "utf-8")
        except LookupError:
            raise ValueError(f"Python knows no encoding {self.encoding!r:.60}") from None


class Note(NamedTuple):
    text: str
    routine: bool  # whether any reader of such a file would have done the same


class Source:
    """An open file or folder. A format overrides `open` and `read`, and `chunks` unless it maps.

    Args:
        label: The path as the user gave it.
        files: Of a format that is made of many files, which lie under `path`.
    """

    progress: float | None = None  # the share that `chunks` has given, if it can tell

    def __init__(
        self, path: Path, label: str, options: Options, files: Sequence[Path] = ()
    ) -> None:
        self.path, self.label, self.options, self.files = path, label, options, files or [path]
        self.stem, self.suffix = plain_name(path).stem, plain_name(path).suffix.lower()
        self.notes: dict[Note, None] = {}  # in order, and each once
        self.names = self.open()

    def open(self) -> list[str]:
        """Reads enough to name the columns."""
        raise NotImplementedError

    def read(self, names: Sequence[str]) -> Columns:
        raise NotImplementedError

    def chunks(self, names: Sequence[str]) -> Iterator[Columns]:
        """The same rows as `read`, in one chunk or more, each of which is small or mapped."""
        yield self.read(names)

    def note(self, text: str, *, routine: bool = False) -> None:
        """Records a guess, or something that was left out or changed."""
        self.notes[Note(f"{self.label}: {text}", routine)] = None

    def map(self, dtype: np.dtype[Any], shape: tuple[int, ...], start: int) -> Any:
        """An array in this file."""
        with self.path.open("rb") as file:
            return map_file(file, os.path.realpath(self.path), dtype, shape, start)

    def without_scalars(self, columns: Columns) -> Columns:
        """A file of arrays often keeps a setting or two beside them."""
        kept = {name: each for name, each in columns.items() if getattr(each, "shape", None) != ()}
        if not kept:
            raise ValueError("a column needs a row for each sample, not a single value")
        if scalars := [name for name in columns if name not in kept]:
            self.note(f"single values are left out: {listed(scalars)}")
        return kept


class KeyedSource(Source):
    """Rows that have names, such as files or utterances. They are paired with others by name."""

    classes: Sequence[str] = ()  # that the column `label` counts

    def records(self) -> Iterable[Record]:
        raise NotImplementedError

    def columns_of(self, records: Sequence[Record], names: Sequence[str]) -> Columns:
        """The columns of these records: at least those with these names."""
        raise NotImplementedError

    def size_of(self, item: Any) -> int:
        """The bytes that a record takes once it is read, or 0 if a chunk must not begin with it."""
        return 0

    def full_key(self, key: str) -> str:
        """The longest name by which a table may call a record."""
        return key

    def rows(self, records: Sequence[Record], names: Sequence[str]) -> Columns:
        columns = {"key": [key for key, _ in records], **self.columns_of(records, names)}
        return {name: columns[name] for name in names}

    def read(self, names: Sequence[str]) -> Columns:
        return self.rows(list(self.records()), names)

    def chunks(self, names: Sequence[str]) -> Iterator[Columns]:
        records: list[Record] = []
        total = 0
        for record in self.records():
            if (size := self.size_of(record[1])) and total > CHUNK_BYTES:
                yield self.rows(records, names)
                records, total = [], 0
            records.append(record)
            total += size
        yield self.rows(records, names)


class Table(Protocol):
    """Any number of sources as one."""

    @property
    def names(self) -> list[str]: ...

    @property
    def progress(self) -> float | None: ...

    def read(self, columns: Asked) -> Columns: ...

    def chunks(self, columns: Asked) -> Iterator[Columns]: ...


def require_same_classes(sources: Sequence[Source]) -> None:
    classes = {tuple(getattr(each, "classes", ())): each.label for each in sources}
    if len(classes) > 1:
        raise ValueError(
            f"{listed(classes.values(), quoted=False)} have different classes, so a label would "
            "mean two things; give each a folder for every class, or read each by itself"
        )


def matching(names: Iterable[str], column: str) -> list[str]:
    """The names that `column` asks for: itself, or else all that are called `column.inner`."""
    return [column] if column in names else [n for n in names if n.startswith(f"{column}.")]


def chosen(names: Sequence[str], columns: Sequence[str] | None) -> list[str]:
    """The names that `columns` asks for, in its order."""
    if not names:
        raise ValueError("it holds no columns")
    known = dict.fromkeys(names)
    for column in columns or ():
        if not matching(known, column):
            raise ValueError(f"it has no column {column!r:.80}, but {listed(names)}")
    return list(dict.fromkeys(n for column in columns or names for n in matching(known, column)))


def plain_name(path: Path) -> Path:
    """A file's name without a suffix such as .gz."""
    return Path(path.stem if is_compressed(path) else path.name)
