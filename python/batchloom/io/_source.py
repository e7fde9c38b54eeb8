"""What `read` and the commands need from each format."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from batchloom._arrays.mapped_file import map_file
from batchloom._util.terminal import listed
from batchloom.columns import Objects
from batchloom.io._compressed import SUFFIXES

Columns = dict[str, Any]

ARRAY_BYTES = 1 << 25  # of a chunk of arrays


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
        """`outer` stands for all that are called `outer.inner`."""
        if not self.names:
            raise ValueError("it holds no columns")
        known, chosen = set(self.names), []
        for name in self.names if columns is None else columns:
            found = [name] if name in known else [n for n in self.names if n.startswith(f"{name}.")]
            if not found:
                raise ValueError(f"it has no column {name!r:.80}, but {listed(self.names)}")
            chosen += found
        return list(dict.fromkeys(chosen))


@dataclass
class ManyFilesSource(Source):
    """Files that decide their columns together. `path` is the first."""

    paths: Sequence[Path]

    def stored_bytes(self) -> int:
        return sum(path.stat().st_size for path in self.paths if path.exists())


def plain_name(path: str | Path) -> Path:
    """Without a suffix such as .gz."""
    name = Path(Path(path).name)
    return Path(name.stem) if name.suffix.lower() in SUFFIXES else name
