"""One torchvision data set, as the kernels read it."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from batchloom import _core
from batchloom.torch._row_numbers import Rows

_INT64 = {torch.int64, np.dtype(np.int64)}
_INTEGERS = {
    dtype
    for name in ("int64", "int32", "int16", "int8", "uint8")
    for dtype in (getattr(torch, name), np.dtype(name))
}


class Pipeline(NamedTuple):
    """What a data set's transforms come to."""

    recipe: _core.VisionRecipe
    channels: int
    dtype: torch.dtype
    draws: bool
    uses_python: bool  # its generator too
    largest_crop: int  # of those that an image can be too small for, along either axis
    description: tuple[str, ...]  # equal for transforms that do the same


class StoredImages(NamedTuple):
    """Images in memory."""

    values: Any  # an array or a tensor, of bytes
    channels_first: bool

    def array(self) -> NDArray[np.uint8]:
        """The images, channels last. A tensor may move, so ask for each batch."""
        array = as_array(self.values)
        if array.ndim == 3:
            return array[..., None]
        return array.transpose(0, 2, 3, 1) if self.channels_first else array


class ImageFiles(NamedTuple):
    """Pairs of a path and a label."""

    samples: Sequence[Any]
    load: Callable[[Any], Any]  # the data set's own way from a path to a Pillow image

    def paths(self, rows: Rows) -> list[Any]:
        return [path for path, _ in map(self.samples.__getitem__, rows.tolist())]

    def take(self, rows: Rows) -> list[Any]:
        """The labels."""
        return [label for _, label in map(self.samples.__getitem__, rows.tolist())]


class StoredLabels(NamedTuple):
    """A data set's labels. They are read for each batch, since users edit them in place."""

    values: Any
    as_int: bool  # whether the data set passes each through `int`

    def take(self, rows: Rows) -> list[Any]:
        """Values that `default_collate` takes as it does the data set's own."""
        if (taken := self.take_integers(rows)) is not None:
            return list(taken.tolist())
        found = map(self.values.__getitem__, rows.tolist())
        return list(map(int, found) if self.as_int else found)

    def take_integers(self, rows: Rows) -> NDArray[np.int64] | None:
        """The labels as int64, if they are in an array and a batch has them so."""
        kinds = _INTEGERS if self.as_int else _INT64
        if getattr(self.values, "ndim", 0) != 1 or self.values.dtype not in kinds:
            return None
        return as_array(self.values)[rows].astype(np.int64, copy=False)


class ImageSet(NamedTuple):
    rows: int
    images: StoredImages | ImageFiles
    labels: StoredLabels | ImageFiles
    pipeline: Pipeline


def as_array(values: Any) -> NDArray[Any]:
    """An array or a tensor as an array. `np.asarray` takes three times as long over a tensor."""
    return values.numpy() if type(values) is torch.Tensor else np.asarray(values)
