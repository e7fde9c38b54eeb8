"""Without workers, torch keeps samples of four or five axes channels-last as it stacks them."""

from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
import torch

from batchloom.torch._recognise.recognition import Recognition
from batchloom.torch._recognise.structure import Samples, leaf


@dataclass(frozen=True)
class Strides:
    """The strides of a batch that is not contiguous."""

    shape: tuple[int, ...]  # of a sample
    strides: tuple[int, ...]
    alone: tuple[int, ...]  # in a batch of one, where those of axes of length 1 may differ

    def of(self, batch: torch.Tensor) -> tuple[int, ...]:
        return self.alone if batch.shape[0] == 1 else self.strides

    @property
    def order(self) -> tuple[int, ...]:
        """A sample's axes, from the outermost in memory to the innermost."""
        return tuple(sorted(range(len(self.shape)), key=lambda axis: -self.strides[axis + 1]))

    @property
    def batch_order(self) -> tuple[int, ...]:
        return 0, *(axis + 1 for axis in self.order)

    def __call__(self, batch: torch.Tensor) -> torch.Tensor:
        """From a contiguous batch whose axes are in that order. It is changed in place."""
        return batch.as_strided_((batch.shape[0], *self.shape), self.of(batch))


def strides_for(sample: Any, recognition: Recognition) -> Strides | None:
    """The strides of torch's batches of samples that lie as this one does. None if contiguous."""
    shape = tuple(getattr(sample, "shape", ()))
    if recognition.in_worker or len(shape) not in (4, 5) or not prod(shape):
        return None
    if isinstance(sample, np.ndarray):
        sample = _laid_out_like(sample)
    with torch.no_grad():
        alone, strides = (torch.stack([sample] * count).stride() for count in (1, 2))
    contiguous = tuple(prod(shape[axis:]) for axis in range(len(shape) + 1))
    return None if alone == strides == contiguous else Strides(shape, strides, alone)


def stacked(values: Any, recognition: Recognition) -> Samples:
    """An array or a tensor whose rows are the samples."""
    recognition.array(values)
    strides = strides_for(values[0], recognition) if values.ndim > 4 and len(values) else None
    if strides is None:
        return leaf(values)
    permute = np.transpose if isinstance(values, np.ndarray) else torch.permute
    return leaf(permute(values, strides.batch_order), finish=strides)


def _laid_out_like(array: Any) -> torch.Tensor:
    """torch warns of an array that is read-only, and lacks some of NumPy's dtypes."""
    strides = [abs(stride) // array.itemsize for stride in array.strides]
    return torch.empty_strided(array.shape, strides, dtype=torch.uint8, device="cpu")
