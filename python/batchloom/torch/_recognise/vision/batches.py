"""Batches of images and labels, from one or more of torchvision's data sets."""

import os
import sys
from collections.abc import Callable
from functools import cached_property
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
from batchloom.torch._recognise.spec import Unsupported
from batchloom.torch._recognise.vision.oracle import Oracle, uniform_rule
from batchloom.torch._recognise.vision.parts import (
    Files,
    Labels,
    Part,
    Pipeline,
    Pixels,
    Rows,
    dtype_name,
)

_MOST_THREADS = 16
_NO_DRAWS = np.empty(0, np.uint8), (False, False), None


class ImageBatches:
    """Makes `[images, labels]` of samples that are numbered through all its parts.

    The parts of a `ConcatDataset` share one, because their draws interleave.
    """

    def __init__(self, first: Pipeline) -> None:
        self._kind = first.channels, first.dtype
        carrier = DType(np.dtype(f"i{first.dtype.itemsize}"), dtype_name(first))
        self._exporter = TARGET.exporter(Field("images", carrier, 4))
        self._parts: list[Part] = []
        self._starts = np.zeros(1, np.int64)  # of each part, and of the next
        self._draws = self._has_files = False

    def append(self, part: Part) -> int:
        """Returns the number of its first sample."""
        if (part.pipeline.channels, part.pipeline.dtype) != self._kind:
            raise Unsupported("two torchvision data sets differ in their channels or dtype")
        first = int(self._starts[-1])
        self._parts.append(part)
        self._starts = np.append(self._starts, first + part.rows)
        self._draws |= part.pipeline.draws
        self._has_files |= isinstance(part.images, Files)
        return first

    def __call__(self, numbers: Any) -> list[Any]:
        samples = np.asarray(numbers)
        parts = self._starts.searchsorted(samples, "right") - 1
        rows = samples - self._starts[parts]
        images = self._drawing(parts, rows) if self._draws else self._images(parts, rows, _NO_DRAWS)
        return [images, self._labels(parts, rows)]

    def _drawing(self, parts: Rows, rows: Rows) -> Any:
        generator = torch.default_generator
        before = generator.get_state()
        state = before.clone()
        draws = state.numpy(), uniform_rule(), Oracle(state, *self._kind)
        try:
            return self._images(parts, rows, draws)
        finally:
            # If another thread has drawn meanwhile, this would give it the same numbers again.
            if torch.equal(generator.get_state(), before):
                generator.set_state(state)

    def _images(self, parts: Rows, rows: Rows, draws: tuple[Any, Any, Any]) -> Any:
        """`draws` has the state of torch's generator, its rule for `uniform_`, and an oracle."""
        sources = [
            (each.pipeline.recipe, each.images.array() if isinstance(each.images, Pixels) else None)
            for each in self._parts
        ]
        paths = self._by_entry(parts, rows, _paths) if self._has_files else []

        names = list(map(os.fsencode, paths))

        def decode(name: str, *_: str) -> tuple[NDArray[np.uint8], bool]:
            entry = names.index(os.fsencode(name))
            files: Any = self._parts[parts[entry]].images
            return np.asarray(files.load(paths[entry])), False

        threads = self._threads if paths and get_worker_info() is None else 1
        return _core.transform_images(
            self._exporter, sources, parts, rows, names, _max_pixels(), decode, threads, *draws
        )

    @cached_property
    def _threads(self) -> int:
        return min(available_threads(), _MOST_THREADS)

    def _labels(self, parts: Rows, rows: Rows) -> Any:
        only = self._parts[0].labels if len(self._parts) == 1 else None
        if isinstance(only, Labels) and (integers := only.take_integers(rows)) is not None:
            return torch.from_numpy(integers)
        # A tuple, as torch has here, since strings come out in what they came in.
        labels: Any = tuple(self._by_entry(parts, rows, lambda part, own: part.labels.take(own)))
        return default_collate(labels)

    def _by_entry(
        self, parts: Rows, rows: Rows, take: Callable[[Part, Rows], list[Any]]
    ) -> list[Any]:
        if len(self._parts) == 1:
            return take(self._parts[0], rows)
        own = (take(self._parts[part], rows[parts == part]) for part in np.unique(parts))
        by_part = list(chain.from_iterable(own))
        return list(map(by_part.__getitem__, parts.argsort(kind="stable").argsort().tolist()))


def _paths(part: Part, rows: Rows) -> list[Any]:
    return part.images.paths(rows) if isinstance(part.images, Files) else [""] * len(rows)


def _max_pixels() -> int:
    """Above this, Pillow warns or raises."""
    limit = sys.modules["PIL.Image"].MAX_IMAGE_PIXELS
    return sys.maxsize if limit is None else int(min(limit, sys.maxsize))
