"""The reader through which C++ views tensors, and where it may read two of their flags directly.

Asking torch whether a tensor needs gradients or is a lazy negation takes most of the time that a
small sample costs. torch's own description of the tensor can rule both out. Its layout is private,
so it is found by trial, and C++ asks torch about any tensor that it does not settle.
"""

import ctypes
from typing import Any

import torch

from batchloom import _core

_WORD = ctypes.sizeof(ctypes.c_uint64)
_MOST_WORDS = 32


def _word(address: int, place: int) -> int:
    return ctypes.c_uint64.from_address(address + place * _WORD).value


def _find(address: int, value: int, words: int) -> int:
    """Raises StopIteration. It reads no further than it has to."""
    return next(place for place in range(words) if _word(address, place) == value)


def _shortcut() -> tuple[int, int, int, int] | None:
    """The places of the description in a tensor, and in that of its record for autograd and its
    dispatch keys. Then the keys of a plain tensor."""
    internals: Any = torch._C
    try:
        with torch.inference_mode(False):
            plain, learned = (torch.zeros(1, device="cpu") for _ in range(2))
            negated = torch._neg_view(plain)
        description = _find(id(plain), plain._cdata, type(plain).__basicsize__ // _WORD)
        keys = internals._dispatch_keys(plain).raw_repr()
        at_keys = _find(plain._cdata, keys, _MOST_WORDS)
        empty = [place for place in range(at_keys) if not _word(learned._cdata, place)]
        learned.requires_grad_()
        (at_autograd,) = (place for place in empty if _word(learned._cdata, place))
        holds = (
            type(plain) is torch.Tensor
            and all(_word(id(each), description) == each._cdata for each in (learned, negated))
            and _word(negated._cdata, at_keys)
            == internals._dispatch_keys(negated).raw_repr()
            != keys
        )
    except (AttributeError, RuntimeError, StopIteration, ValueError):
        return None
    return (description, at_autograd, at_keys, keys) if holds else None


TENSORS = _core.TensorReader(torch.Tensor, _shortcut())
