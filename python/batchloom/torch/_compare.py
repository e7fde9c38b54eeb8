"""Whether two batches are the same: in containers, types, dtypes, shapes, strides and values."""

import hashlib
from collections import UserDict
from collections.abc import Iterator, Mapping
from itertools import zip_longest
from typing import Any

import numpy as np
import torch

# Of each value in a batch: its path, its kind, and a digest. It can go from one process to another.
Description = list[tuple[str, str, str]]

_SHOWN = (str, bytes, int, float, complex, np.generic, type(None))


def describe(batch: Any, name: str = "batch") -> Description:
    return list(_describe(batch, name, frozenset()))


def difference(ours: Description, theirs: Description) -> str | None:
    for own, other in zip_longest(ours, theirs, fillvalue=("", "nothing", "")):
        if own[:2] != other[:2]:
            return f"{own[0]} is {own[1]}, but torch's {other[0]} is {other[1]}"
        if own != other:
            return f"{own[0]} has other values"
    return None


def _describe(value: Any, path: str, outer: frozenset[int]) -> Iterator[tuple[str, str, str]]:
    kind = type(value).__name__
    if isinstance(value, torch.Tensor):
        yield path, *_of_tensor(value)
    elif isinstance(value, np.ndarray) and not value.dtype.hasobject:
        digest = hashlib.sha256(value.astype(value.dtype.newbyteorder("=")).tobytes()).hexdigest()
        yield path, f"an array of {value.dtype.name}{list(value.shape)}", digest
    elif isinstance(value, _SHOWN):
        yield path, f"a {kind}", repr(value)
    elif id(value) not in outer:
        members = _members(value)
        yield path, f"a {kind} of {len(members)}", ""
        for key, each in members.items():
            yield from _describe(each, f"{path}[{key}]", outer | {id(value)})


def _members(value: Any) -> dict[str, Any]:
    if isinstance(value, (list, tuple)):
        return {str(place): each for place, each in enumerate(value)}
    if hasattr(value, "stores") and hasattr(value, "to_dict"):  # PyG's Batch
        bounds = {name: getattr(value, name, None) for name in ("_slice_dict", "_inc_dict")}
        value = {**value.to_dict(), **bounds}
    if isinstance(value, UserDict):  # whose own `__getitem__` may do anything
        value = value.data
    if isinstance(value, Mapping):
        return {repr(k) if isinstance(k, _SHOWN) else str(n): value[k] for n, k in enumerate(value)}
    # A class may pickle its other attributes in any way.
    held = sorted(getattr(value, "__dict__", {}).items())
    return {repr(name): each for name, each in held if isinstance(each, torch.Tensor)}


def _of_tensor(tensor: torch.Tensor) -> tuple[str, str]:
    if tensor.is_nested or tensor.layout != torch.strided or tensor.is_quantized:
        return f"a {tensor.layout} tensor of {tensor.dtype}", ""
    kind = f"{tensor.dtype}{list(tensor.shape)} with strides {_strides(tensor)} on {tensor.device}"
    if type(tensor) is not torch.Tensor:
        kind = f"a {type(tensor).__name__} of {kind}"
    if tensor.is_meta:
        return kind, ""
    values = tensor.detach().view(torch.uint8) if tensor.itemsize == 1 else tensor.detach()
    flat = torch.empty(values.shape, dtype=values.dtype, device="cpu").copy_(values)
    if flat.is_floating_point():  # casts may give a NaN other bits
        flat.masked_fill_(flat.isnan(), torch.nan)
    return kind, hashlib.sha256(flat.view(-1).view(torch.uint8).numpy().data).hexdigest()


def _strides(tensor: torch.Tensor) -> list[int]:
    """The strides to compare. That of an axis of length 1 counts only from four axes on."""
    told = [tensor.numel() and (size > 1 or tensor.ndim >= 4) for size in tensor.shape]
    return [stride if tells else 1 for stride, tells in zip(tensor.stride(), told, strict=True)]
