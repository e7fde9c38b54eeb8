"""One torchvision data set, as the kernels read it."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from batchloom import _core

Rows = NDArray[np.int64]


class Pipeline(NamedTuple):
    """What a data set's transforms come to."""

    recipe: _core.VisionRecipe
    channels: int
    dtype: torch.dtype
    draws: bool
    largest_crop: int  # of those that an image can be too small for, along either axis
    description: tuple[str, ...]  # equal for transforms that do the same


class Pixels(NamedTuple):
    """Images in memory."""

    values: Any  # an array or a tensor, of bytes
    channels_first: bool

    def array(self) -> NDArray[np.uint8]:
        """Channels last. A tensor may move, so ask for each batch."""
        array: NDArray[np.uint8] = np.asarray(self.values)
        if array.ndim == 3:
            return array[..., None]
        return array.transpose(0, 2, 3, 1) if self.channels_first else array


class Files(NamedTuple):
    """Pairs of a path and a label."""

    samples: Sequence[Any]
    load: Callable[[Any], Any]  # the data set's own way from a path to a Pillow image

    def paths(self, rows: Rows) -> list[Any]:
        return [path for path, _ in map(self.samples.__getitem__, rows.tolist())]

    def take(self, rows: Rows) -> list[Any]:
        """The labels."""
        return [label for _, label in map(self.samples.__getitem__, rows.tolist())]


class Labels(NamedTuple):
    """They are read for each batch, since users edit them in place."""

    values: Any
    as_int: bool  # whether the data set passes each through `int`

    def take(self, rows: Rows) -> list[Any]:
        """Values that `default_collate` takes as it does the data set's own."""
        values = self.values
        is_vector = getattr(values, "ndim", 0) == 1
        if is_vector and (self.as_int or dtype_name(values) == "int64"):
            taken = values[torch.from_numpy(rows) if torch.is_tensor(values) else rows]
            return list(map(int, taken.tolist()))
        found = map(values.__getitem__, rows.tolist())
        return list(map(int, found) if self.as_int else found)


class Part(NamedTuple):
    rows: int
    images: Pixels | Files
    labels: Labels | Files
    pipeline: Pipeline


def dtype_name(values: Any) -> str:
    return str(values.dtype).removeprefix("torch.")
