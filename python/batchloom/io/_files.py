"""Any files and folders as one table."""

import os
import shutil
import stat
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

from batchloom._util.checks import naming
from batchloom._util.terminal import listed
from batchloom.columns import Concat
from batchloom.io._detect import detect
from batchloom.io._errors import require_equal_rows
from batchloom.io._folders import contents_of
from batchloom.io._source import Columns, ManyFilesSource, Note, Options, Source
from batchloom.io._text_source import TextSource

# For each source that is needed, from its own names to those that are given out.
_Chosen = list[tuple[Source, dict[str, str]]]


class Files:
    """Files with the same columns lie end to end. Files with other columns lie side by side.

    With `side_by_side` all do, and a name that several have gains its file's path.
    """

    def __init__(
        self,
        paths: Sequence[str | os.PathLike[str]],
        options: Options,
        *,
        side_by_side: bool = False,
    ) -> None:
        if not paths:
            raise ValueError("the list of paths is empty")
        given = [os.fsdecode(path) for path in paths]
        self.label = ", ".join(given[:3]) + ", ..." * (len(given) > 3)
        self._scratch: tempfile.TemporaryDirectory[str] | None = None
        self._notes: list[Note] = []
        self._current = 0  # the source that `chunks` is in
        try:
            self.sources = self._open(given, options)
            sets = [set(source.names) for source in self.sources]
            self.end_to_end = len(sets) == 1 or (
                not side_by_side and all(s == sets[0] for s in sets)
            )
            with naming(self.label):
                self._owners = (
                    {} if self.end_to_end else _owners(self.sources, qualify=side_by_side)
                )
        except BaseException:
            self.close()
            raise
        self.names = set(self._owners) or sets[0]
        if len(sets) > 1 and not side_by_side:
            how = "end to end" if self.end_to_end else "side by side"
            names = listed(Path(source.label).name for source in self.sources)
            self._notes.append(
                Note(f"{self.label}: {names} lie {how}", len(paths) > 1 or self.end_to_end)
            )

    def close(self) -> None:
        if self._scratch:
            self._scratch.cleanup()

    @property
    def notes(self) -> list[Note]:
        """Each guess so far, and all that was left out or changed."""
        own = (
            n._replace(text=f"{s.label}: {n.text}") for s in self.sources for n in s.notes.values()
        )
        return [*self._notes, *own]

    def progress(self, written_bytes: int) -> float | None:
        """The share of `chunks` that has been saved, if that can be told."""
        own = self.sources[self._current].progress
        if own is not None and self.end_to_end:
            return (self._current + own) / len(self.sources)
        return min(written_bytes / self._stored_bytes, 1) if self._stored_bytes else None

    def holder_of(self, column: str | None) -> Source:
        """Of files that lie side by side."""
        if column not in self._owners:
            raise ValueError(f"{self.label}: pass --column with one of {listed(self._owners)}")
        return self._owners[column][0]

    def read(self, columns: Sequence[str] | None = None) -> Columns:
        tables = []
        for source, names in self._alike(self._chosen(columns)):
            with naming(source.label):
                table = source.read(list(names))
                require_equal_rows({name: len(each) for name, each in table.items()})
            tables.append({names.get(name, name): each for name, each in table.items()})
        with naming(self.label):
            if len(tables) > 1 and self.end_to_end:
                return {name: _end_to_end(name, tables) for name in tables[0]}
            joined = {name: each for table in tables for name, each in table.items()}
            require_equal_rows({name: len(each) for name, each in joined.items()})
        return (
            {n: joined[n] for n in columns} if columns and joined.keys() == set(columns) else joined
        )

    def chunks(self, columns: Sequence[str] | None = None) -> Iterator[Columns]:
        """The rows of `read`, of which only some are in memory at a time."""
        if not self.end_to_end:
            yield self.read(columns)
            return
        for number, (source, names) in enumerate(self._alike(self._chosen(columns))):
            self._current = number
            with naming(source.label):
                for chunk in source.chunks(list(names)):
                    require_equal_rows({name: len(each) for name, each in chunk.items()})
                    yield chunk

    @cached_property
    def _stored_bytes(self) -> int:
        return sum(source.stored_bytes() for source in self.sources)

    def _alike(self, chosen: _Chosen) -> _Chosen:
        """Gives a column one type in all of several text files, as if they were one."""
        if not self.end_to_end or len({type(each) for each in self.sources}) > 1:
            return chosen
        by_name = defaultdict(list)
        for source, names in chosen:
            if len(chosen) > 1 and isinstance(source, TextSource):
                with naming(source.label):
                    for name, column_type in source.types_of(list(names)).items():
                        by_name[name].append(column_type)
        for first, *others in by_name.values():
            first.unify(others)
        return chosen

    def _chosen(self, columns: Sequence[str] | None) -> _Chosen:
        if columns is not None and not columns:
            raise ValueError("columns must name at least one column")
        with naming(self.label):
            if self.end_to_end:
                return [
                    (each, {name: name for name in each.chosen(columns)}) for each in self.sources
                ]
            chosen: dict[int, tuple[Source, dict[str, str]]] = {}
            for name in columns or self._owners:
                if name not in self._owners:
                    raise ValueError(
                        f"they have no column {name!r:.80}, but {listed(self._owners)}"
                    )
                source, own_name = self._owners[name]
                chosen.setdefault(id(source), (source, {}))[1][own_name] = name
        return list(chosen.values())

    def _open(self, paths: list[str], options: Options) -> list[Source]:
        found = [each for given in paths for each in self._found_at(given)]
        kinds, files, labels = zip(*found, strict=True)
        together = next((kind for kind in kinds if issubclass(kind, ManyFilesSource)), None)
        if together:
            if other := next((label for kind, _, label in found if kind is not together), None):
                raise ValueError(f"{other} is of another kind than {labels[kinds.index(together)]}")
            return [together(files[0], self.label, options, files)]
        sources = []
        for kind, path, label in found:
            with naming(label):
                sources.append(kind(path, label, options))
        return sources

    def _found_at(self, given: str) -> list[tuple[type[Source], Path, str]]:
        """The format, the path and the label of each file that it stands for."""
        path = Path(given).expanduser()
        if not path.is_dir():
            path = self._copied(path) if _is_pipe(path) else path
            return [(detect(path), path, given)]
        paths, kind, note = contents_of(path)
        self._notes += [note] if note else []
        return [(kind or detect(at), at, given if at == path else str(at)) for at in paths]

    def _copied(self, pipe: Path) -> Path:
        """Text is read more than once, and arrays are mapped."""
        self._scratch = self._scratch or tempfile.TemporaryDirectory(prefix="batchloom-")
        copy = Path(tempfile.mkdtemp(dir=self._scratch.name), pipe.name)
        with pipe.open("rb") as source, copy.open("wb") as target:
            shutil.copyfileobj(source, target)
        return copy


def _owners(sources: list[Source], *, qualify: bool) -> dict[str, tuple[Source, str]]:
    counts = Counter(name for source in sources for name in source.names)
    owners = {}
    for source in sources:
        for name in source.names:
            if counts[name] > 1 and not qualify:
                rare = listed(each for each, count in counts.items() if count < len(sources))
                raise ValueError(
                    f"several files have {name!r:.80}, but not all have {rare}; read each by itself"
                )
            owners[name if counts[name] == 1 else f"{source.label}:{name}"] = source, name
    return owners


def _is_pipe(path: Path) -> bool:
    return path.exists() and stat.S_ISFIFO(path.stat().st_mode)


def _end_to_end(name: str, tables: list[Columns]) -> Concat:
    with naming(f"column {name!r:.80}"):
        if not all(name in table for table in tables):
            raise ValueError("not all of the files have it")
        return Concat([table[name] for table in tables])
