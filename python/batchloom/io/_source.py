"""What `read` and the commands need from each format."""

import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from batchloom._arrays.mapped_file import map_file
from batchloom.columns import Objects, Ragged
from batchloom.io._compressed import SUFFIXES
from batchloom.io._text import WESTERN, TextFile

Columns = dict[str, Any]

CHUNK_BYTES = 1 << 22  # of text; parsed, it takes about twenty times as much
ARRAY_BYTES = 1 << 25  # of a chunk of arrays
IMAGE_SIZE = 224  # until the user calls `replace`
_NAMES_SHOWN = 12


@dataclass(frozen=True)
class Options:
    """A command's answers to what a file may leave open. None is for the reader to find out."""

    separator: str | None = None
    header: bool | None = None
    quotes: bool | None = None
    decimal: str | None = None
    for_saving: bool = False  # whether to give only what a saved data set can hold
    for_lengths: bool = False  # whether a 0 is an unlikely value


class Note(NamedTuple):
    text: str
    routine: bool  # whether any reader of such a file would have done the same


@dataclass
class Source:
    """An open file or folder. A format overrides `open` and `read`, and `chunks` unless it maps."""

    path: Path
    label: str  # the path as the user gave it
    options: Options
    names: list[str] = field(init=False)  # of the columns
    notes: dict[str, Note] = field(init=False, default_factory=dict)
    # The share that `chunks` has given, unless it gives all at once.
    progress: float | None = field(init=False, default=None)

    def __post_init__(self) -> None:
        self.names = self.open()

    @property
    def stem(self) -> str:
        return plain_name(self.label).stem

    @property
    def suffix(self) -> str:
        return plain_name(self.label).suffix.lower()

    def open(self) -> list[str]:
        """Reads enough to name the columns."""
        raise NotImplementedError

    def read(self, names: Sequence[str]) -> Columns:
        raise NotImplementedError

    def chunks(self, names: Sequence[str]) -> Iterator[Columns]:
        """The same rows as `read`, in one chunk or more, each of which is small or mapped."""
        yield self.read(names)

    def stored_bytes(self) -> int:
        """About as many as a saved copy takes, where `progress` is None."""
        files = self.path.rglob("*") if self.path.is_dir() else [self.path]
        return sum(file.stat().st_size for file in files if file.is_file())

    def note(self, text: str, *, routine: bool = False) -> None:
        """Records a guess, or something that was left out or changed."""
        self.notes[text] = Note(text, routine)

    def add_notes(self, notes: Iterable[Note]) -> None:
        self.notes.update({note.text: note for note in notes})

    def map(self, dtype: np.dtype[Any], shape: tuple[int, ...], start: int) -> Any:
        """An array in this file."""
        if math.prod(shape) * dtype.itemsize == 0:  # which cannot be mapped
            return np.empty(shape, dtype)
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

    @staticmethod
    def as_columns(columns: Columns) -> Columns:
        """With `Objects` in place of each list."""
        return {n: Objects(each) if isinstance(each, list) else each for n, each in columns.items()}

    def chosen(self, columns: Sequence[str] | None) -> list[str]:
        known = set(self.names)
        for name in columns or ():
            if name not in known:
                raise ValueError(f"it has no column {name!r:.80}, but {listed(self.names)}")
        if not self.names:
            raise ValueError("it holds no columns")
        return list(dict.fromkeys(self.names if columns is None else columns))


class TextSource(Source):
    """A format that is parsed in chunks, whose columns are arrays, `Ragged` or lists."""

    def open_text(self) -> TextFile:
        self.text = TextFile(self.path, self.label)
        self._types: dict[tuple[str, ...], dict[str, Any]] = {}
        if self.text.encoding == WESTERN:
            self.note("it is not UTF-8, and is read as Windows-1252")
        return self.text

    def survey(self, names: Sequence[str]) -> dict[str, Any]:
        """Reads the whole file for the type of each column."""
        raise NotImplementedError

    def parse(self, types: dict[str, Any]) -> Iterator[Columns]:
        raise NotImplementedError

    def types_of(self, names: Sequence[str]) -> dict[str, Any]:
        if tuple(names) not in self._types:
            self._types[tuple(names)] = self.survey(names)
        return self._types[tuple(names)]

    def read(self, names: Sequence[str]) -> Columns:
        chunks = list(self.parse(self.types_of(names)))
        return self.as_columns({n: _joined([c.pop(n) for c in chunks]) for n in list(chunks[0])})

    def chunks(self, names: Sequence[str]) -> Iterator[Columns]:
        return map(self.as_columns, self.parse(self.types_of(names)))


def plain_name(path: str | Path) -> Path:
    """Without a suffix such as .gz."""
    name = Path(Path(path).name)
    return Path(name.stem) if name.suffix.lower() in SUFFIXES else name


@contextmanager
def reading(subject: str) -> Iterator[None]:
    """Around a library's parser, which fails on a damaged file in ways of its own."""
    try:
        yield
    except (ImportError, PermissionError):
        raise
    except Exception as error:
        raise OSError(
            f"cannot read {subject}: {str(error) or type(error).__name__:.300}"
        ) from error


def require_memory(
    size: int, remedy: str | None = "`batchloom convert` makes a data set that is mapped"
) -> None:
    """Refuses to unpack more than the machine can hold."""
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    if size > memory:
        raise ValueError(
            f"it unpacks to {size:,} bytes, more than this machine's memory"
            + (f"; {remedy}" if remedy else "")
        )


def listed(items: Iterable[object], *, quoted: bool = True) -> str:
    """For a message, which stays short whatever the file holds."""
    every = list(items)
    more = f" and {len(every) - _NAMES_SHOWN:,} more" if len(every) > _NAMES_SHOWN else ""
    shown = (f"{each!r:.60}" if quoted else f"{each!s:.200}" for each in every[:_NAMES_SHOWN])
    return ", ".join(shown) + more


def require_equal_rows(rows: Mapping[str, int]) -> None:
    groups: dict[int, list[str]] = {}
    for name, count in rows.items():
        groups.setdefault(count, []).append(name)
    if len(groups) > 1:
        shown = [f"{count:,} in {listed(names[:4])}" for count, names in groups.items()][:4]
        raise ValueError(
            f"its columns differ in their number of rows ({'; '.join(shown)}); choose among them "
            "with columns=[...] or --columns"
        )


def question(doubt: str, flags: str, in_pandas: str) -> ValueError:
    """For text that has two plausible readings."""
    return ValueError(
        f"{doubt}; say which with {flags}, or in Python use pandas.read_csv(..., {in_pandas})"
    )


def _joined(chunks: list[Any]) -> Any:
    if len(chunks) == 1:
        return chunks[0]
    if isinstance(chunks[0], list):
        return [value for chunk in chunks for value in chunk]
    if isinstance(chunks[0], Ragged):
        lengths = np.concatenate([[0], *(chunk.lengths for chunk in chunks)])
        return Ragged(np.concatenate([chunk.values for chunk in chunks]), lengths.cumsum())
    return np.concatenate(chunks)
