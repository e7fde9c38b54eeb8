"""`default_collate`, with its tensors made in C++.

torch's own code walks all but the plainest containers, so those and every error are torch's.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.utils.data._utils import collate as torchs

from batchloom import _core
from batchloom._util.origins import is_defined_in
from batchloom.torch._stage import Stage
from batchloom.torch._tensor_reader import TENSORS, has_dual_level, is_in_a_transform

_POOLED_FROM = 256 << 10  # bytes; below that, malloc recycles memory as well as a pool does
_NUMBERS = "bool uint8 int8 int16 int32 int64 float16 float32 float64 complex64 complex128"
_DTYPES = {np.dtype(name): getattr(torch, name) for name in _NUMBERS.split()}
_SCALARS = {dtype.type: each for dtype, each in _DTYPES.items()}


def is_default_collate(function: object) -> bool:
    return function is torchs.default_collate and is_defined_in(function, "torch")


def has_a_mode() -> bool:
    """A mode, such as a default device, can change what any of torch's functions does."""
    pushed = torch._C._len_torch_function_stack() or torch._C._len_torch_dispatch_stack()
    return bool(pushed) or has_dual_level() or is_in_a_transform()


def new_stacker(*, in_worker: bool, pinned: bool) -> _core.Stacker:
    least = _core.least_shared_bytes if in_worker else _POOLED_FROM
    empty = _pinned if pinned else partial(_pooled, _core.BytePool(), least)
    return _core.Stacker(TENSORS, empty, 1 if in_worker else torch.get_num_threads())


class Collate(Stage):
    """Takes the place of `default_collate` in one loader.

    Args:
        in_worker: Whether its batches leave a worker, which sends pooled memory without a copy.
        pinned: Whether to make them in pinned memory, which torch then need not copy them to.
    """

    def __init__(self, *, in_worker: bool, pinned: bool) -> None:
        self._stacker = new_stacker(in_worker=in_worker, pinned=pinned)
        self._registered: dict[Any, Any] = {}
        self._functions: dict[Any, Any] = {}
        self._walks_tuples = False

    def __call__(self, samples: Any) -> Any:
        if has_a_mode():
            return torchs.default_collate(samples)  # type: ignore[no-untyped-call]
        if self._registered != torchs.default_collate_fn_map:
            self._follow(torchs.default_collate_fn_map)
        return self._collate(samples)

    def _collate(self, samples: Any) -> Any:
        """Plain tuples are walked here, in a fraction of torch's time."""
        if self._walks_tuples and (columns := _core.columns_of(samples)) is not None:
            return [*map(self._collate, columns)]
        return torchs.collate(samples, collate_fn_map=self._functions)

    def _follow(self, registered: dict[Any, Any]) -> None:
        """Programs may register functions of their own, at any time."""
        quick: dict[Any, Any] = {
            torchs.collate_tensor_fn: stack_tensors,
            torchs.collate_numpy_scalar_fn: _scalars,
            torchs.collate_int_fn: _integers,
            torchs.collate_float_fn: _floats,
        }
        if registered.get(torch.Tensor) is torchs.collate_tensor_fn:  # which arrays become
            quick[torchs.collate_numpy_array_fn] = stack_arrays
        self._registered = dict(registered)
        self._walks_tuples = not any(issubclass(tuple, kinds) for kinds in registered)
        self._functions = {
            kinds: partial(_either, quick[function], self._stacker, function)
            if is_defined_in(function, "torch") and function in quick
            else function
            for kinds, function in registered.items()
        }


def _either(
    quick: Callable[..., Any], stacker: Any, usual: Any, samples: Any, *, collate_fn_map: Any
) -> Any:
    batch = quick(stacker, tuple(samples)) if type(samples) in (list, tuple) else None
    return usual(samples, collate_fn_map=collate_fn_map) if batch is None else batch


def stack_tensors(stacker: _core.Stacker, samples: tuple[Any, ...]) -> Any:
    return stacker.tensors(samples, samples[0].dtype) if type(samples[0]) is torch.Tensor else None


def stack_arrays(stacker: _core.Stacker, samples: tuple[Any, ...]) -> Any:
    dtype = type(samples[0]) in (np.ndarray, np.memmap) and _DTYPES.get(samples[0].dtype)
    return stacker.arrays(samples, dtype) if dtype else None


def _scalars(stacker: _core.Stacker, samples: tuple[Any, ...]) -> Any:
    dtype = _SCALARS.get(type(samples[0]))
    return stacker.scalars(samples, dtype) if dtype else None


def _integers(stacker: _core.Stacker, samples: tuple[Any, ...]) -> Any:
    return stacker.integers(samples, torch.int64)


def _floats(stacker: _core.Stacker, samples: tuple[Any, ...]) -> Any:
    return stacker.floats(samples, torch.float64)


def _pooled(
    pool: _core.BytePool, least: int, shape: list[int], dtype: torch.dtype, size: int
) -> torch.Tensor:
    if size < least:
        return torch.empty(shape, dtype=dtype, device="cpu")
    return torch.frombuffer(pool.empty(size), dtype=dtype).resize_(shape)


def _pinned(shape: list[int], dtype: torch.dtype, size: int) -> torch.Tensor:
    return torch.empty(shape, dtype=dtype, device="cpu", pin_memory=True)
