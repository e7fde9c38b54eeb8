import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from batchloom import _core
from batchloom._batcher.targets.target import Target
from batchloom._schema.fields import Field
from batchloom._util.optional import require

torch = require("torch", "to='torch'", "torch")


class TorchTarget(Target):
    def __init__(self, *, pinned: bool) -> None:
        self._pinned = pinned

    def exporter(self, field: Field) -> _core.Exporter:
        dtype = getattr(torch, field.dtype.name, None)
        if not isinstance(dtype, torch.dtype):
            raise TypeError(
                f"torch has no dtype {field.dtype}; convert the data, or use to='numpy'"
            )
        prototype = torch.empty(1, dtype=dtype, device="cpu")

        # The way for a torch that has no DLPack exchange table, or no DLPack code for this dtype.
        convert: Callable[[Any], Any]
        try:
            carrier, convert = prototype.numpy().dtype, torch.from_numpy
        except TypeError:
            carrier = np.dtype(f"i{prototype.element_size()}")
            convert = lambda array: torch.from_numpy(array).view(dtype)  # noqa: E731
        allocator = partial(_pinned_tensor, dtype) if self._pinned else None
        return _core.Exporter(field.name, carrier, field.rank, prototype, convert, allocator)


TARGET = TorchTarget(pinned=False)
PINNED = TorchTarget(pinned=True)


def can_pin() -> bool:
    """Ask only as a pass begins: it may start the GPU's driver, which a forked child cannot use."""
    if not hasattr(torch, "accelerator"):
        return bool(torch.cuda.is_available())
    return bool(torch.accelerator.is_available()) and not torch.backends.mps.is_available()


def warn_of_no_pinning() -> None:
    warnings.warn("pin_memory is ignored, since torch has found no GPU", stacklevel=4)


def _pinned_tensor(dtype: Any, shape: list[int]) -> tuple[Any, int]:
    # Not from our pool: only torch's allocator knows when a non_blocking copy has finished.
    tensor = torch.empty(shape, dtype=dtype, device="cpu", pin_memory=True)
    return tensor, tensor.data_ptr()
