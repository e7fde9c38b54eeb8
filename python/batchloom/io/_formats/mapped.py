"""Formats whose columns open at once, and leave the data where it lies."""

from collections.abc import Sequence
from pathlib import Path

from batchloom._util.terminal import listed
from batchloom.columns import Images, Objects
from batchloom.columns._images import read_shards
from batchloom.columns._images.folder import EXTENSIONS
from batchloom.columns._images.options import IMAGE_SIZE
from batchloom.io._megatron import read_megatron
from batchloom.io._saved import load
from batchloom.io._source import Columns, ManyFilesSource, Source
from batchloom.io._values import as_objects


class _OpenedSource(Source):
    def open(self) -> list[str]:
        self._columns = self._open_columns()
        return list(self._columns)

    def read(self, names: Sequence[str]) -> Columns:
        return {name: self._columns[name] for name in names}

    def _open_columns(self) -> Columns:
        raise NotImplementedError


class SavedSource(_OpenedSource):
    def _open_columns(self) -> Columns:
        return load(self.path)


class MegatronSource(_OpenedSource):
    def _open_columns(self) -> Columns:
        return dict(read_megatron(self.path))

    def stored_bytes(self) -> int:
        return int(self._columns["tokens"].values.nbytes)


class ImageFolderSource(_OpenedSource):
    """`image`, and `label` if there is a folder for each class."""

    def _open_columns(self) -> Columns:
        entries = sorted(each for each in self.path.iterdir() if not each.name.startswith("."))
        loose = [each for each in entries if each.name.lower().endswith(EXTENSIONS)]
        if not any(map(Path.is_dir, entries)):
            return {"image": Images(loose, size=IMAGE_SIZE)}
        images = Images.from_folder(self.path, size=IMAGE_SIZE)
        self.note(f"the labels count the folders {listed(images.classes)} from 0", routine=True)
        if loose:
            self.note(
                f"{len(loose):,} images outside the folders, such as {loose[0].name}, are left out"
            )
        return {"image": images, "label": images.labels}


class ShardSource(ManyFilesSource):
    """Tar shards, which name their columns only as they are read."""

    def open(self) -> list[str]:
        return []

    def chosen(self, columns: Sequence[str] | None) -> list[str]:
        return list(columns or ())  # `read_shards` checks them, and holds only those in memory

    def read(self, names: Sequence[str]) -> Columns:
        columns = read_shards(self.paths, names or None)
        for name in columns if self.options.for_saving else ():
            if name.endswith("json"):
                values = [columns[name][row] for row in range(len(columns[name]))]
                columns[name] = Objects(as_objects(values, name, self, text=False))
        return columns
