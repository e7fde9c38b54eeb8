"""Batches of images and labels, from one or more of torchvision's data sets."""

import os
import sys
from collections.abc import Callable
from functools import cached_property, partial
from itertools import chain
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils.data import default_collate, get_worker_info

from batchloom import _core
from batchloom._arrays.dtype import DType
from batchloom._batcher.targets.torch import TARGET
from batchloom._schema.fields import Field
from batchloom._util.cores import available_threads
from batchloom.torch._recognise.getitem.tree.dtypes import dtype_of
from batchloom.torch._recognise.spec import Unsupported
from batchloom.torch._recognise.vision.oracle import NO_DRAWS, drawing
from batchloom.torch._recognise.vision.parts import (
    ImageFiles,
    ImageSet,
    Pipeline,
    StoredImages,
    StoredLabels,
    as_array,
)
from batchloom.torch._row_numbers import Rows

_MOST_THREADS = 16
_NO_FILES: Any = [], 0, None, 1


class ImageBatches:
    """Makes `[images, labels]` of samples that are numbered through all its parts.

    The parts of a `ConcatDataset` share one, because their draws interleave.
    """

    def __init__(self, first: Pipeline) -> None:
        self._kind = first.channels, first.dtype
        carrier = DType(np.dtype(f"i{first.dtype.itemsize}"), dtype_of(first))
        self._exporter = TARGET.exporter(Field("images", carrier, 4))
        self._parts: list[ImageSet] = []
        self._starts = np.zeros(1, np.int64)  # of each part, and of the next
        self._draws = self._has_files = False

    def append(self, part: ImageSet) -> int:
        """Returns the number of its first sample."""
        if (part.pipeline.channels, part.pipeline.dtype) != self._kind:
            raise Unsupported("two torchvision data sets differ in their channels or dtype")
        first = int(self._starts[-1])
        self._parts.append(part)
        self._starts = np.append(self._starts, first + part.rows)
        self._draws |= part.pipeline.draws
        self._has_files |= isinstance(part.images, ImageFiles)
        return first

    def __call__(self, numbers: Any) -> list[Any]:
        rows = as_array(numbers)
        if len(self._parts) == 1:
            parts = np.zeros(len(rows), np.int64)
        else:
            parts = self._starts.searchsorted(rows, "right") - 1
            rows = rows - self._starts[parts]
        make = partial(self._images, parts, rows)
        images = drawing(make, *self._kind) if self._draws else make(*NO_DRAWS)
        return [images, self._labels(parts, rows)]

    def _images(self, parts: Rows, rows: Rows, *draws: Any) -> Any:
        sources = [
            (
                each.pipeline.recipe,
                each.images.array() if isinstance(each.images, StoredImages) else None,
            )
            for each in self._parts
        ]
        files = self._files(parts, rows) if self._has_files else _NO_FILES
        return _core.transform_images(self._exporter, sources, parts, rows, *files, *draws)

    def _files(self, parts: Rows, rows: Rows) -> tuple[list[bytes], int, Any, int]:
        """The paths by entry, Pillow's limit, a decoder for any file, and a number of threads."""
        paths = self._by_entry(parts, rows, _paths)
        names = list(map(os.fsencode, paths))

        def decode(name: str, *_: str) -> tuple[NDArray[np.uint8], bool]:
            entry = names.index(os.fsencode(name))
            files: Any = self._parts[parts[entry]].images
            return np.asarray(files.load(paths[entry])), False

        return names, _max_pixels(), decode, self._threads if get_worker_info() is None else 1

    @cached_property
    def _threads(self) -> int:
        return min(available_threads(), _MOST_THREADS)

    def _labels(self, parts: Rows, rows: Rows) -> Any:
        only = self._parts[0].labels if len(self._parts) == 1 else None
        if isinstance(only, StoredLabels) and (integers := only.take_integers(rows)) is not None:
            return torch.from_numpy(integers)
        # A tuple, as torch has here, since strings come out in what they came in.
        labels: Any = tuple(self._by_entry(parts, rows, lambda part, own: part.labels.take(own)))
        return default_collate(labels)

    def _by_entry(
        self, parts: Rows, rows: Rows, take: Callable[[ImageSet, Rows], list[Any]]
    ) -> list[Any]:
        if len(self._parts) == 1:
            return take(self._parts[0], rows)
        own = (take(self._parts[part], rows[parts == part]) for part in np.unique(parts))
        by_part = list(chain.from_iterable(own))
        return list(map(by_part.__getitem__, parts.argsort(kind="stable").argsort().tolist()))


def _paths(part: ImageSet, rows: Rows) -> list[Any]:
    return part.images.paths(rows) if isinstance(part.images, ImageFiles) else [""] * len(rows)


def _max_pixels() -> int:
    """Above this, Pillow warns or raises."""
    limit = sys.modules["PIL.Image"].MAX_IMAGE_PIXELS
    return sys.maxsize if limit is None else int(min(limit, sys.maxsize))
