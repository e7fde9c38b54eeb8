"""What folders of images and of audio share: a row for each file, and a folder for each class."""

import os
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from batchloom._util.terminal import format_count, listed
from batchloom.io._source import Columns, KeyedSource, Record

_ROLES = {"image", "images", "imgs", "mask", "masks", "labels", "annotations"}
_ROLES |= {"jpegimages", "segmentationclass", "segmentationobject"}  # Pascal VOC's


class MediaFiles(KeyedSource):
    """A record's item is its label, and what the subclass's `items` gives for its file."""

    def items(self) -> Sequence[Any]:
        return self.files

    def open_classes(self) -> list[str]:
        """The classes are the folders at which the files' paths part. Gives the label's column."""
        top = Path(os.path.commonpath({each.parent for each in self.files}))
        depth = len(top.parts)
        self._folders = [each.parts[depth:-1][:1] for each in self.files]
        counts = Counter(self._folders)
        loose, names = counts.pop((), 0), {name for (name,) in counts}
        # img2dataset's folders are shards, each with its statistics beside it.
        if not names or (top / f"{min(names)}_stats.json").exists():
            return []
        if (
            len(names) == 1
            or 2 * loose > len(self.files)
            or _ROLES.issuperset(map(str.lower, names))
        ):
            raise ValueError(
                f"its folders {listed(sorted(names))} do not look like classes; give one of them, "
                f"or a pattern such as {top / '*'}{self.files[0].suffix}"
            )
        # A class without files keeps its number, so that the splits of a data set agree.
        empty = (p.name for p in top.glob("[!.]*") if p.is_dir() and not any(p.iterdir()))
        self.classes = sorted({*names, *empty})
        self.note(f"the labels count the folders {listed(self.classes)} from 0", routine=True)
        if loose:
            self.note(f"leaves out {format_count(loose, 'file')} outside the classes' folders")
        return ["label"]

    def records(self) -> list[Record]:
        labels: dict[object, int] = {(name,): at for at, name in enumerate(self.classes)}
        depth = len(self.path.parts)
        records = [
            ("/".join(path.parts[depth:]) or path.name, (labels.get(folder, 0), item))
            for path, folder, item in zip(self.files, self._folders, self.items(), strict=True)
            if folder or not labels
        ]
        return sorted(records, key=lambda record: record[1][0])

    def full_key(self, key: str) -> str:
        return f"{self._folder}{key}"

    @cached_property
    def _folder(self) -> str:
        return f"{self.path.absolute()}/" if self.path.is_dir() else ""

    def labels_of(self, records: Sequence[Record]) -> Columns:
        return {"label": np.array([label for _, (label, _) in records], np.int64)}
