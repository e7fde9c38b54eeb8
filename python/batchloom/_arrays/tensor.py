"""Torch tensors as borrowed arrays. Imported only once a tensor has been seen.

A reference to a tensor does not keep its memory alive: `share_memory_()`, which also runs when the
tensor is sent to another process, moves the data and frees the old block.
"""

import weakref
from functools import cache
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from batchloom import _core
from batchloom._arrays.borrowed import BorrowedArray
from batchloom._arrays.dtype import DType
from batchloom._arrays.keepalive import ChangeCheck, KeepAlive

# By address and size. A keeper lives for as long as a storage or a kernel refers to it.
_keepers: weakref.WeakValueDictionary[tuple[int, int], Any] = weakref.WeakValueDictionary()
# Storages that own a tensor's memory for a moment. Ctrl-C then leaks it, and does not free it.
_spares: dict[int, Any] = {}


class BorrowedTensor(BorrowedArray):
    """Follows the tensor's storage wherever it moves."""

    def __init__(self, tensor: Any) -> None:
        _require_plain(tensor)
        # Our own alias, whose shape the caller cannot change. Lazy conjugates have to be copied.
        self.values = tensor.detach().resolve_conj().resolve_neg()
        self.mapped = False
        self.shape = tuple(tensor.shape)
        self.dtype = _dtype_of(tensor.dtype)

    @property
    def _guard(self) -> _core.FileGuard | None:
        watch = _watch_on(self.values)
        return None if watch is None else _core.FileGuard([watch])

    def portable(self) -> Any:
        self.require_unchanged()
        return self.values

    def array(self) -> NDArray[Any]:
        """A view that is valid until the storage next moves."""
        tensor, item = self.values, self.dtype.numpy.itemsize
        if tensor.numel() == 0:
            return np.empty(self.shape, self.dtype.numpy)
        storage = tensor.untyped_storage()
        offset = tensor.storage_offset() * item
        strides = [stride * item for stride in tensor.stride()]
        last = offset + sum((n - 1) * stride for n, stride in zip(self.shape, strides, strict=True))
        if last + item > storage.nbytes():
            raise ValueError(f"the tensor's storage has been cut to {storage.nbytes():,} bytes")
        memory = np.asarray(_Bytes(storage))
        return np.ndarray(self.shape, self.dtype.numpy, memory, offset, strides)

    def view(self, alive: KeepAlive) -> _core.ArrayView:
        storage = self.values.untyped_storage()
        alive.keep(storage)
        if (watch := _watch_on(self.values)) is not None:
            alive.files.add(watch)
        address = ChangeCheck.of(storage.data_ptr, by_value=True)
        if storage.is_shared() or storage.nbytes() == 0:
            pass  # it has nowhere to move to
        elif alive.look_ahead and _can_keep(self.values):
            alive.keep(_keeper(storage))
        else:
            alive.look_ahead = False
            if not alive.tensors_checked:
                alive.batch_checks.append(address)
        alive.pass_checks += [address, ChangeCheck.of(storage.nbytes, by_value=True)]
        return _core.ArrayView(self.array(), [], mapped=False)


class _Bytes:
    """Shows a storage to NumPy. `Tensor.numpy()` would refuse bfloat16 and its like."""

    def __init__(self, storage: Any) -> None:
        self.storage = storage
        self.__array_interface__ = {
            "version": 3,
            "typestr": "|u1",
            "shape": (storage.nbytes(),),
            "data": (storage.data_ptr(), True),
        }


def _watch_on(tensor: Any) -> _core.MappedFile | None:
    return _core.mapped_file_at(tensor.data_ptr()) if tensor.numel() else None


def _can_keep(tensor: Any) -> bool:
    return hasattr(tensor.untyped_storage(), "_swap_data_ptr_") and not tensor.is_pinned()


def _keeper(storage: Any) -> Any:
    """Makes a second storage the owner of the memory, so that a move no longer frees it.

    `storage` keeps its address and contents throughout. As after `Tensor.numpy()`, it can no longer
    be resized.
    """
    block = (storage.data_ptr(), storage.nbytes())
    keeper = _keepers.get(block)
    if keeper is None:
        keeper = storage[:]
        spare = keeper[:]
        _spares[id(spare)] = spare
        storage._swap_data_ptr_(spare)  # storage now refers to the keeper; spare owns the memory
        keeper._swap_data_ptr_(spare)
        del _spares[id(spare)]
        _keepers[block] = keeper
    return keeper


def _require_plain(tensor: Any) -> None:
    if tensor.device.type != "cpu":
        raise TypeError(f"the tensor must be on the CPU, not on {tensor.device}; pass .cpu()")
    if tensor.is_nested:
        raise TypeError("the rows must all have the same shape, but the tensor is nested")
    if tensor.layout != torch.strided:
        raise TypeError(f"the tensor must be dense, not {tensor.layout}; pass .to_dense()")
    if tensor.is_quantized:
        raise TypeError("a quantized tensor would lose its scale; pass .dequantize()")
    if tensor.requires_grad:
        raise TypeError("gradients cannot flow through a loader; pass .detach()")
    if type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        raise TypeError(f"a {type(tensor).__name__} does not hold its values as plain memory")


@cache
def _dtype_of(dtype: torch.dtype) -> DType:
    try:
        return DType(torch.empty(0, dtype=dtype, device="cpu").numpy().dtype)
    except TypeError:
        name = str(dtype).removeprefix("torch.")
        return DType(np.dtype(f"i{dtype.itemsize}"), name)
