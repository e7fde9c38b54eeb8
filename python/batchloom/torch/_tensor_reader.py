"""The reader through which C++ views tensors, and where it may read their descriptions directly.

Asking torch where a tensor lies, and whether it needs gradients, takes most of the time that a
small sample costs. The layout of torch's own description is private, so it is found by trial and
then compared with torch's answers. C++ asks torch about any tensor that it does not settle.
"""

import ctypes
from typing import Any, NamedTuple

import torch

from batchloom import _core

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
    memory: int


def _word(address: int, place: int) -> int:
    return ctypes.c_uint64.from_address(address + place * _WORD).value


def _find(address: int, value: int, words: int) -> int:
    """Raises StopIteration. It reads no further than it has to."""
    return next(place for place in range(words) if _word(address, place) == value)


def _places() -> Shortcut:
    internals: Any = torch._C
    plain, learned = (torch.zeros(13, 3, device="cpu") for _ in range(2))
    own, storage = plain._cdata, plain.untyped_storage()._cdata
    description = _find(id(plain), own, type(plain).__basicsize__ // _WORD)
    keys = internals._dispatch_keys(plain).raw_repr()
    at_keys = _find(own, keys, _MOST_WORDS)
    empty = [place for place in range(at_keys) if not _word(learned._cdata, place)]
    learned.requires_grad_()
    (autograd,) = (place for place in empty if _word(learned._cdata, place))
    negated = torch._neg_view(plain)
    holds = (
        type(plain) is torch.Tensor
        and all(_word(id(each), description) == each._cdata for each in (learned, negated))
        and _word(negated._cdata, at_keys) == internals._dispatch_keys(negated).raw_repr() != keys
    )
    rank = _find(own, len(plain), at_keys) - 1
    if not holds or rank + _WORDS_FROM_RANK > at_keys:
        raise ValueError("torch describes its tensors in another way")
    memory = _find(storage, plain.data_ptr(), _MOST_IN_A_STORAGE)
    return Shortcut(description, _find(own, storage, rank), autograd, rank, at_keys, keys, memory)


def _agrees_with_torch(shortcut: Shortcut) -> bool:
    direct, asked = (_core.TensorReader(torch.Tensor, each).layout_of for each in (shortcut, None))
    whole = torch.zeros(2, 3, 4, 5, 6, device="cpu")
    wholes = whole, whole.long(), whole.bool(), torch.frombuffer(bytearray(720), dtype=torch.uint8)
    tensors = [
        part
        for each in wholes
        for part in (each, each[1:].transpose(0, -1), each.view(-1)[7], each.view(8, 90)[3:, 1::2])
    ]
    # Twice, since torch is asked about the first tensor of each dtype.
    return all(direct(each) == asked(each) for each in tensors * 2)


def _shortcut() -> Shortcut | None:
    try:
        with torch.inference_mode(False):
            found = _places()
            return found if _agrees_with_torch(found) else None
    except (AttributeError, RuntimeError, StopIteration, ValueError):
        return None


TENSORS = _core.TensorReader(torch.Tensor, _shortcut())
