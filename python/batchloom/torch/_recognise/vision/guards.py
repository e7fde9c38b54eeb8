"""Noticing that a data set or a transform is not, or is no longer, as torchvision made it."""

from functools import partial
from operator import attrgetter
from typing import Any

import torch
from torch.utils.data._utils import collate

from batchloom._arrays.keepalive import ChangeCheck
from batchloom.torch._fused.originals import (
    METHODS,
    alteration,
    bypassed,
    has_global_hooks,
    read_past,
)
from batchloom.torch._recognise.guards import watch_attributes, watch_methods
from batchloom.torch._recognise.recognition import Recognition
from batchloom.torch._recognise.spec import Unsupported

# What every module has, and no call of a transform depends on.
_BOOKKEEPING = vars(torch.nn.Module()).keys() - {
    "_forward_hooks",
    "_forward_pre_hooks",
    "_modules",
    "_buffers",
    "_parameters",
}
_DRAWS = attrgetter("rand", "randint", "randperm", "empty")


def watch_transform(transform: Any, recognition: Recognition) -> str:
    """Checks all its attributes before each batch, and returns them in words."""
    kind = type(transform)
    if reason := alteration(transform):
        raise Unsupported(reason)
    watch_methods(transform, kind, METHODS, recognition)
    expected = watch_attributes(transform, recognition)
    # The very same object is the quickest to compare.
    expected.update((name, vars(transform)[name]) for name in _BOOKKEEPING & expected.keys())
    shown = {name: value for name, value in expected.items() if not name.startswith("_")}
    return f"{kind.__module__}.{kind.__name__}({shown})"


def watch_calls(recognition: Recognition) -> None:
    """Requires that what the transforms would call, if they ran, is the libraries' own."""
    if reason := bypassed.refusal() or read_past.refusal():
        raise Unsupported(reason)
    torchs = _DRAWS(torch._C._VariableFunctions)
    if _DRAWS(torch) != torchs:
        raise Unsupported("one of torch's random functions has been replaced")
    recognition.checks += [
        # Not the very functions, since seams come and go around some of them.
        ChangeCheck(bypassed.refusal, None),
        *read_past.checks(),
        ChangeCheck(partial(_DRAWS, torch), torchs, by_value=True),
        ChangeCheck(has_global_hooks, False),
    ]


def watch_settings(recognition: Recognition) -> None:
    """The settings that change what the samples come to."""
    expected: object = torch.float32, True
    if _settings() != expected:
        raise Unsupported("torch's default dtype is not float32, or its default device not the CPU")
    recognition.checks.append(ChangeCheck(_settings, expected, by_value=True))
    for_labels = ChangeCheck.of(partial(collate.default_collate_fn_map.get, int))
    if for_labels.expected is not collate.collate_int_fn:
        raise Unsupported("default_collate_fn_map has another function for int")
    recognition.checks.append(for_labels)


def _settings() -> tuple[object, ...]:
    default = torch.empty(0)
    return default.dtype, default.is_cpu
