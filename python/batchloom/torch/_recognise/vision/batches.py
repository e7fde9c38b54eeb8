"""Batches of images and labels, from one or more of torchvision's data sets."""

from collections.abc import Callable
from itertools import chain
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils.data import default_collate

from batchloom import _core
from batchloom._arrays.dtype import DType
from batchloom._batcher.targets.torch import TARGET
from batchloom._schema.fields import Field
from batchloom.torch._recognise.spec import Unsupported, Workers
from batchloom.torch._recognise.vision.parts import Part, Pipeline, Rows, dtype_name
from batchloom.torch._recognise.vision.workers import GENERATOR, WorkerTeam

_NO_STATE = np.empty(0, np.uint8)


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
        self._draws = False

    def append(self, part: Part) -> int:
        """Returns the number of its first sample."""
        if (part.pipeline.channels, part.pipeline.dtype) != self._kind:
            raise Unsupported("two torchvision data sets differ in their channels or dtype")
        first = int(self._starts[-1])
        self._parts.append(part)
        self._starts = np.append(self._starts, first + len(part.labels))
        self._draws |= part.pipeline.draws
        return first

    def __call__(self, numbers: Any) -> list[Any]:
        samples = np.asarray(numbers)
        parts = self._starts.searchsorted(samples, "right") - 1
        rows = samples - self._starts[parts]
        images = self._drawing(parts, rows) if self._draws else self._images(parts, rows, _NO_STATE)
        return [images, default_collate(tuple(self._labels(parts, rows)))]

    def start_workers(self, loader: Any, fetch: Callable[[Any], Any], base_seed: int) -> Workers:
        return WorkerTeam(loader, fetch, base_seed, threads=False).begin_pass

    def _drawing(self, parts: Rows, rows: Rows) -> Any:
        generator = GENERATOR.get()
        before = generator.get_state()
        state = before.clone()
        try:
            return self._images(parts, rows, state.numpy())
        finally:
            # If another thread has drawn meanwhile, this would give it the same numbers again.
            if torch.equal(generator.get_state(), before):
                generator.set_state(state)

    def _images(self, parts: Rows, rows: Rows, state: NDArray[np.uint8]) -> Any:
        sources = [(part.pipeline.recipe, part.images.array()) for part in self._parts]
        return _core.transform_images(self._exporter, sources, parts, rows, state)

    def _labels(self, parts: Rows, rows: Rows) -> list[Any]:
        if len(self._parts) == 1:
            return self._parts[0].labels.take(rows)
        own = (self._parts[part].labels.take(rows[parts == part]) for part in np.unique(parts))
        by_part = list(chain.from_iterable(own))
        return list(map(by_part.__getitem__, parts.argsort(kind="stable").argsort().tolist()))
