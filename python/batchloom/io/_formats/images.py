"""Image files in folders."""

from collections.abc import Sequence
from typing import Any

from batchloom.columns import Images
from batchloom.io._formats.media import MediaFiles
from batchloom.io._source import Columns, Record

IMAGE_SIZE = 224


def fitted_images(source: Any) -> Images:
    """Images as `read` gives them: each fills a square, whose size `replace` may change."""
    return Images(source, size=IMAGE_SIZE, resize="fill")


class ImageFiles(MediaFiles):
    """Image files: `image`; `label` if classes have folders; `txt` if each has a caption by it."""

    def open(self) -> list[str]:
        captioned = all(path.with_suffix(".txt").exists() for path in self.files)
        return ["image", *self.open_classes(), *["txt"] * captioned]

    def columns_of(self, records: Sequence[Record], names: Sequence[str]) -> Columns:
        paths = [path for _, (_, path) in records]
        captions = [p.with_suffix(".txt").read_text("utf-8") for p in paths if "txt" in names]
        return {"image": fitted_images(paths), "txt": captions, **self.labels_of(records)}
