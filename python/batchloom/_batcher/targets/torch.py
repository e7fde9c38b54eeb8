import copy
import operator
import warnings
from collections.abc import Callable, MutableMapping
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

import numpy as np

from batchloom import _core
from batchloom._batcher.targets.target import CsrMaker, Target, Transfer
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
                f"torch has no dtype {field.dtype}; "
                "convert it, wrap it in Objects, or use to='numpy'"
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

    def csr_maker(self, field: Field) -> CsrMaker:
        self.exporter(field)  # which may refuse the dtype
        dtype, size = self.dtype(field), field.dtype.numpy.itemsize

        def make(values: Any, indices: Any, offsets: Any, shape: tuple[int, int]) -> Any:
            # As integers, since `from_numpy` knows no bfloat16.
            carried = values.view(f"i{size}") if size == 2 else values
            parts = [torch.from_numpy(each) for each in (offsets, indices, carried)]
            parts[2] = parts[2].view(dtype)
            if self._pinned:
                parts = [each.pin_memory() for each in parts]
            return torch.sparse_csr_tensor(*parts, shape, device="cpu", check_invariants=False)

        with warnings.catch_warnings():  # torch says once, of its first, that the type is in beta
            warnings.filterwarnings("ignore", "Sparse CSR tensor support")
            torch.zeros(1, 1, device="cpu").to_sparse_csr()
        return make

    def dtype(self, field: Field) -> Any:
        return getattr(torch, field.dtype.name)

    def collated(self, batch: Any) -> Any:
        return _with_tensors(batch, lambda each: each.pin_memory()) if self._pinned else batch

    def check_device(self, device: Any) -> None:
        try:
            if not isinstance(device, int):  # which would ask for the accelerator
                torch.device(device)
        except (RuntimeError, TypeError) as error:
            raise ValueError(f"device must be one that torch knows, not {device!r:.60}") from error

    def configured(self, *, pin_memory: bool, device: Any) -> tuple[Target, Transfer | None]:
        transfer = None if device is None else _TorchTransfer(device)
        wanted = pin_memory or (transfer is not None and transfer.has_streams)
        if wanted and can_pin():
            return PINNED, transfer
        if pin_memory:
            warn_of_no_pinning()
        return TARGET, transfer

    def working_ahead(self) -> AbstractContextManager[Any]:
        return _outside_inference_mode()


class _TorchTransfer:
    """Copies on a side stream where the device has streams, so that the copy overlaps the model."""

    def __init__(self, device: Any) -> None:
        try:
            self._device = torch.empty(0, device=device).device  # with its index
        except (AssertionError, ImportError, RuntimeError) as error:
            raise ValueError(f"torch cannot use the device {device!r}: {error!s:.200}") from error
        self.has_streams = self._device.type in ("cuda", "xpu")
        if self.has_streams:
            self._module = getattr(torch, self._device.type)
            self._stream = self._module.Stream(self._device)

    def __call__(self, batch: dict[str, Any]) -> Callable[[], dict[str, Any]]:
        if not self.has_streams:
            moved = self._move(batch)
            return lambda: moved
        with self._module.stream(self._stream):
            return partial(self._arrive, self._move(batch), self._stream.record_event())

    def _move(self, batch: Any) -> Any:
        # Only pinned memory is known to outlive a copy that does not block.
        return _with_tensors(batch, lambda x: x.to(self._device, non_blocking=self.has_streams))

    def _arrive(self, moved: Any, copied: Any) -> Any:
        current = self._module.current_stream(self._device)
        current.wait_event(copied)

        def record(tensor: Any) -> Any:  # or its memory would go back to the side stream too soon
            for dense in _dense_parts(tensor):
                dense.record_stream(current)
            return tensor

        return _with_tensors(moved, record)


def _with_tensors(value: Any, change: Callable[[Any], Any]) -> Any:
    """With each tensor changed, at any depth. A container that has none is the same object."""
    if torch.is_tensor(value):
        return change(value)
    if isinstance(value, MutableMapping):
        new = {key: _with_tensors(each, change) for key, each in value.items()}
        if any(each is not value[key] for key, each in new.items()):
            value = copy.copy(value)
            value.update(new)
    # A list of strings or numbers may be long, and its first value tells.
    elif isinstance(value, tuple) or (type(value) is list and value and not np.isscalar(value[0])):
        items = [_with_tensors(each, change) for each in value]
        if any(map(operator.is_not, items, value)):
            value = getattr(value, "_make", type(value))(items)
    return value


def _dense_parts(tensor: Any) -> tuple[Any, ...]:
    if tensor.layout == torch.sparse_csr:
        return tensor.crow_indices(), tensor.col_indices(), tensor.values()
    return (tensor,)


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
    with _outside_inference_mode():
        tensor = torch.empty(shape, dtype=dtype, device="cpu", pin_memory=True)
    return tensor, tensor.data_ptr()


def _outside_inference_mode() -> AbstractContextManager[Any]:
    """A tensor that is made ahead under inference mode could not be trained on in its turn."""
    return torch.inference_mode(False) if torch.is_inference_mode_enabled() else nullcontext()
