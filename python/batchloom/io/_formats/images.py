"""Image files in folders."""

import os
from collections.abc import Sequence
from typing import Any

from batchloom.columns import Images
from batchloom.io._formats.media import MediaFiles
from batchloom.io._paths import files_under, is_visible
from batchloom.io._source import Columns, Record

EXTENSIONS = (".jpg", ".jpeg", ".png", ".ppm", ".bmp", ".pgm", ".tif", ".tiff", ".webp")
IMAGE_SIZE = 224


def fitted_images(source: Any) -> Images:
    """Images as `read` gives them: each fills a square, whose size `replace` may change."""
    return Images(source, size=IMAGE_SIZE, resize="fill")


def scan_folder(root: str) -> dict[str, list[str]]:
    """The images of each class, in the order of torchvision's ImageFolder, less hidden ones."""
    with os.scandir(root) as entries:
        classes = sorted(each.name for each in entries if each.is_dir() and is_visible(each.name))
    if not classes:
        raise FileNotFoundError(f"{root} has no folders; it needs one for each class")
    found = {}
    for name in classes:
        files = files_under(os.path.join(root, name))  # noqa: PTH118, which keeps the spelling
        found[name] = [each for each in files if each.lower().endswith(EXTENSIONS)]
        if not found[name]:
            raise FileNotFoundError(
                f"the class folder {name!r} in {root} has no {' '.join(EXTENSIONS)} file"
            )
    return found


class ImageFiles(MediaFiles):
    """`image`; `label` if each class has a folder; `txt` if each image has a caption beside it."""

    def open(self) -> list[str]:
        captioned = all(path.with_suffix(".txt").exists() for path in self.files)
        return ["image", *self.open_classes(), *["txt"] * captioned]

    def columns_of(self, records: Sequence[Record], names: Sequence[str]) -> Columns:
        paths = [path for _, (_, path) in records]
        captions = [p.with_suffix(".txt").read_text("utf-8") for p in paths if "txt" in names]
        return {"image": fitted_images(paths), "txt": captions, **self.labels_of(records)}
