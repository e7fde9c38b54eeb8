"""Copies of a dataset's arrays, in place of the copy of the process that torch's workers have."""

import multiprocessing
from typing import Any

import numpy as np
import torch
from numpy.lib.stride_tricks import as_strided

from batchloom._arrays.memmap import mapping_of
from batchloom.torch._recognise.spec import Unsupported

MOST_BYTES = 512 * 2**20


class Copier:
    """Gives what torch's workers would read in an array's place, whatever is later written to it.

    Args:
        always: Whether also to copy for a dataset that is gathered without inference.
    """

    def __init__(self, loader: Any, *, always: bool) -> None:
        self._context, self._always = loader.multiprocessing_context, always
        self.bytes = 0

    def __call__(self, values: Any, inferred: bool) -> Any:
        if not (self._always or inferred):
            return values
        return self._tensor(values) if isinstance(values, torch.Tensor) else self._array(values)

    def _array(self, values: Any) -> Any:
        mapping = mapping_of(values)
        shared = mapping is not None and getattr(mapping, "mode", "r") != "c"
        if shared or not values.size or not values.ndim or values.dtype.hasobject:
            return values
        # The memory between the ends, since the rows of a sliding window overlap.
        spans = [(n - 1) * stride for n, stride in zip(values.shape, values.strides, strict=True)]
        lowest = values[tuple(slice(-1, None) if span < 0 else slice(1) for span in spans)]
        size = self._allow(sum(map(abs, spans)) + values.itemsize)
        memory = as_strided(np.asarray(lowest).reshape(1).view(np.uint8), (size,), (1,)).copy()
        offset = -sum(span for span in spans if span < 0)
        return np.ndarray(values.shape, values.dtype, memory, offset, values.strides)

    def _tensor(self, values: torch.Tensor) -> torch.Tensor:
        plain = values.is_cpu and values.layout == torch.strided and not values.is_nested
        if not plain or values.requires_grad or values.is_quantized or not values.numel():
            return values  # the column says what is wrong with it
        if values.untyped_storage().is_shared() or not self._forks():
            return values  # other ways to start a worker move the tensor into shared memory
        count = 1 + sum((n - 1) * s for n, s in zip(values.shape, values.stride(), strict=True))
        if (values.storage_offset() + count) * values.itemsize > values.untyped_storage().nbytes():
            return values
        self._allow(count * values.itemsize)
        return values.as_strided((count,), (1,)).clone().as_strided(values.shape, values.stride())

    def _forks(self) -> bool:
        chosen = (self._context or multiprocessing).get_start_method(allow_none=True)
        return (chosen or multiprocessing.get_all_start_methods()[0]) == "fork"

    def _allow(self, size: int) -> int:
        self.bytes += size
        if self.bytes > MOST_BYTES:
            raise Unsupported(
                f"workers read a copy of the data, and this is over {MOST_BYTES >> 20} MiB; "
                "set num_workers=0, or put it in shared memory or a mapped file"
            )
        return size
