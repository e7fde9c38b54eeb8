"""Noticing that a data set or a transform is not, or is no longer, as torchvision made it."""

from functools import partial
from operator import attrgetter
from typing import Any

import torch
from torch.nn.modules import module
from torch.utils.data._utils import collate

from batchloom._arrays.keepalive import ChangeCheck
from batchloom.torch._recognise.guards import watch_attributes, watch_methods
from batchloom.torch._recognise.recognition import Recognition
from batchloom.torch._recognise.spec import Unsupported

_METHODS = (
    *("__call__", "forward", "get_params", "make_params", "transform"),
    *("_augmentation_space", "_apply_image_or_video_transform"),
)
_GLOBAL_HOOKS = attrgetter("_global_forward_pre_hooks", "_global_forward_hooks")
_OWN_HOOKS = ("_forward_pre_hooks", "_forward_hooks", "_compiled_call_impl")


def watch_transform(transform: Any, recognition: Recognition) -> str:
    """Checks all its attributes before each batch, and returns them in words."""
    kind = type(transform)
    if any(map(vars(transform).get, (*_METHODS, *_OWN_HOOKS))):
        raise Unsupported(f"{kind.__name__} has a hook, or a method of its own")
    watch_methods(transform, kind, _METHODS, recognition)
    shown = {
        n: v for n, v in watch_attributes(transform, recognition).items() if not n.startswith("_")
    }
    return f"{kind.__module__}.{kind.__name__}({shown})"


def watch_settings(recognition: Recognition) -> None:
    """The settings that change what the samples come to."""
    expected: object = torch.float32, True, ({}, {})
    if _settings() != expected:
        raise Unsupported(
            "torch's default dtype is not float32, its default device is not the CPU, "
            "or every module has a forward hook"
        )
    recognition.checks.append(ChangeCheck(_settings, expected, by_value=True))
    for_labels = ChangeCheck.of(partial(collate.default_collate_fn_map.get, int))
    if for_labels.expected is not collate.collate_int_fn:
        raise Unsupported("default_collate_fn_map has another function for int")
    recognition.checks.append(for_labels)


def _settings() -> tuple[object, ...]:
    default = torch.empty(0)
    return default.dtype, default.is_cpu, _GLOBAL_HOOKS(module)
