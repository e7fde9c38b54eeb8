"""The reader through which C++ views tensors, and where it may read their descriptions directly.

Asking torch where a tensor lies, and whether it needs gradients, takes most of the time that a
small sample costs. The layout of torch's own description is private, so it is found by trial and
then compared with torch's answers. C++ asks torch about any tensor that it does not settle. If the
layout is not found, C++ views no tensor at all.
"""

import ctypes
from typing import Any, NamedTuple

import torch
from torch.autograd import forward_ad

from batchloom import _core

_internals: Any = torch._C
_unpack_dual: Any = forward_ad.unpack_dual
_WORD = ctypes.sizeof(ctypes.c_uint64)
_MOST_WORDS, _MOST_IN_A_STORAGE = 32, 6
_WORDS_FROM_RANK = 14  # that C++ reads


class Shortcut(NamedTuple):
    """`TensorReader::Shortcut` in cpp/bindings/runtime/tensors.h."""

    description: int
    storage: int
    autograd: int
    rank: int
    keys: int
    plain_keys: int
    inference_keys: int
    memory: int


def is_a_wrapper(tensor: torch.Tensor) -> bool:
    """Whether its memory does not tell all, as under `torch.func` or with a forward gradient."""
    return bool(
        _internals._functorch.is_functorch_wrapped_tensor(tensor)
        or torch._is_functional_tensor(tensor)
        or tensor._is_zerotensor()
        or (has_dual_level() and _unpack_dual(tensor).tangent is not None)
    )


def has_dual_level() -> bool:
    """Whether forward-mode AD is on, without which no tensor has a forward gradient."""
    return forward_ad._current_level >= 0


def is_in_a_transform() -> bool:
    """Whether a transform of `torch.func` is running, which wraps every tensor that is made."""
    return _internals._functorch.peek_interpreter_stack() is not None


def _word(address: int, place: int) -> int:
    return ctypes.c_uint64.from_address(address + place * _WORD).value


def _find(address: int, value: int, words: int) -> int:
    """The place of the first word with this value, or StopIteration. It reads no further."""
    return next(place for place in range(words) if _word(address, place) == value)


def _places() -> Shortcut:
    plain, learned = (torch.zeros(13, 3, device="cpu") for _ in range(2))
    own, storage = plain._cdata, plain.untyped_storage()._cdata
    description = _find(id(plain), own, type(plain).__basicsize__ // _WORD)
    keys = _internals._dispatch_keys(plain).raw_repr()
    at_keys = _find(own, keys, _MOST_WORDS)
    empty = [place for place in range(at_keys) if not _word(learned._cdata, place)]
    learned.requires_grad_()
    (autograd,) = (place for place in empty if _word(learned._cdata, place))
    negated = torch._neg_view(plain)
    holds = (
        type(plain) is torch.Tensor
        and not is_a_wrapper(plain)
        and all(_word(id(each), description) == each._cdata for each in (learned, negated))
        and _word(negated._cdata, at_keys) == _internals._dispatch_keys(negated).raw_repr() != keys
    )
    rank = _find(own, len(plain), at_keys) - 1
    if not holds or rank + _WORDS_FROM_RANK > at_keys:
        raise ValueError("torch describes its tensors in another way")
    memory = _find(storage, plain.data_ptr(), _MOST_IN_A_STORAGE)
    with torch.inference_mode():
        inference_keys = _internals._dispatch_keys(torch.zeros(1, device="cpu")).raw_repr()
    at_storage = _find(own, storage, rank)
    return Shortcut(description, at_storage, autograd, rank, at_keys, keys, inference_keys, memory)


def _agrees_with_torch(shortcut: Shortcut) -> bool:
    reader = _core.TensorReader(torch.Tensor, shortcut)
    whole = torch.zeros(2, 3, 4, 5, 6, device="cpu")
    wholes = whole, whole.long(), whole.bool(), torch.frombuffer(bytearray(720), dtype=torch.uint8)
    tensors = [
        part
        for each in wholes
        for part in (each, each[1:].transpose(0, -1), each.view(-1)[7], each.view(8, 90)[3:, 1::2])
    ]
    # Twice, since torch is asked about the first tensor of each dtype.
    agrees = all(reader.layout_of(each) == reader.stated_layout_of(each) for each in tensors * 2)
    return agrees and all(map(reader.reads_directly, wholes))  # or torch gave both answers


def _shortcut() -> Shortcut | None:
    try:
        with torch.inference_mode(False):
            found = _places()
            return found if _agrees_with_torch(found) else None
    except (AttributeError, RuntimeError, StopIteration, ValueError):
        return None


TENSORS = _core.TensorReader(torch.Tensor, _shortcut())
