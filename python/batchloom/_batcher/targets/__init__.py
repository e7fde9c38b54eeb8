"""The frameworks that batches are handed to."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, Literal

import numpy as np

from batchloom import _core
from batchloom._schema.fields import Field
from batchloom._util.optional import require

Target = Literal["numpy", "torch", "mxnet"]
TARGETS: tuple[Target, ...] = ("numpy", "torch", "mxnet")


def make_exporter(field: Field, to: Target, *, pinned: bool = False) -> _core.Exporter:
    if field.rank == 0:
        return _core.Exporter(field.name, field.dtype.numpy, 0, None, int, None)
    if to == "torch":
        return _torch_exporter(field, pinned)
    if field.dtype.torch_only:
        framework = "NumPy" if to == "numpy" else "MXNet"
        raise TypeError(
            f"{framework} has no {field.dtype.name}; convert the data, or use to='torch'"
        )
    allocator = None
    if to == "mxnet":
        from batchloom._batcher.targets.mxnet import allocator_for

        allocator = allocator_for(field.dtype.numpy)
    return _core.Exporter(field.name, field.dtype.numpy, field.rank, None, None, allocator)


def _torch_exporter(field: Field, pinned: bool) -> _core.Exporter:
    torch = require("torch", "to='torch'", "torch")
    dtype = getattr(torch, field.dtype.name, None)
    if not isinstance(dtype, torch.dtype):
        raise TypeError(f"torch has no dtype {field.dtype}; convert the data, or use to='numpy'")
    prototype = torch.empty(1, dtype=dtype, device="cpu")

    # The way for a torch that has no DLPack exchange table, or no DLPack code for this dtype.
    convert: Callable[[Any], Any]
    try:
        carrier, convert = prototype.numpy().dtype, torch.from_numpy
    except TypeError:
        carrier = np.dtype(f"i{prototype.element_size()}")
        convert = lambda array: torch.from_numpy(array).view(dtype)  # noqa: E731
    allocator = partial(_pinned_tensor, torch, dtype) if pinned else None
    return _core.Exporter(field.name, carrier, field.rank, prototype, convert, allocator)


def _pinned_tensor(torch: Any, dtype: Any, shape: list[int]) -> tuple[Any, int]:
    # Not from our pool: only torch's allocator knows when a non_blocking copy has finished.
    tensor = torch.empty(shape, dtype=dtype, device="cpu", pin_memory=True)
    return tensor, tensor.data_ptr()


def warn_unless_can_pin() -> None:
    if not can_pin():
        warnings.warn("pin_memory is ignored, since torch has found no GPU", stacklevel=4)


def can_pin() -> bool:
    torch = require("torch", "pin_memory", "torch")
    if not hasattr(torch, "accelerator"):
        return bool(torch.cuda.is_available())
    return bool(torch.accelerator.is_available()) and not torch.backends.mps.is_available()
