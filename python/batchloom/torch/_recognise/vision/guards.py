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

_DRAWS = attrgetter("rand", "randint", "randperm", "empty")


def watch_transform(transform: Any, recognition: Recognition) -> str:
    """Checks all its attributes before each batch, and returns them in words."""
    kind = type(transform)
    if reason := alteration(transform):
        raise Unsupported(reason)
    watch_methods(transform, kind, METHODS, recognition)
    shown = {
        n: v for n, v in watch_attributes(transform, recognition).items() if not n.startswith("_")
    }
    return f"{kind.__module__}.{kind.__name__}({shown})"


def watch_calls(recognition: Recognition) -> None:
    """What the transforms would call, if they ran."""
    if reason := read_past.refusal():
        raise Unsupported(reason)
    torchs = _DRAWS(torch._C._VariableFunctions)
    if _DRAWS(torch) != torchs:
        raise Unsupported("one of torch's random functions has been replaced")
    recognition.checks += [
        ChangeCheck(read_past.refusal, None),
        ChangeCheck(partial(_DRAWS, torch), torchs, by_value=True),
        ChangeCheck(has_global_hooks, False),
    ]


def watch_kernels(recognition: Recognition) -> None:
    """That the program has replaced none of the functions whose work the kernels do."""
    if reason := bypassed.refusal():
        raise Unsupported(reason)
    recognition.checks.append(ChangeCheck(bypassed.refusal, None))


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
