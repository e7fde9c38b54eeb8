"""Noticing that a data set or a transform is not, or is no longer, as torchvision made it."""

from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np
import torch
from torch.nn.modules import module

from batchloom._arrays.keepalive import ChangeCheck
from batchloom.torch._recognise.reader import Reader
from batchloom.torch._recognise.spec import Unsupported

_METHODS = (
    "__getitem__",
    "__len__",
    "__call__",
    "forward",
    "get_params",
    "make_params",
    "transform",
)
_GLOBAL_HOOKS = attrgetter("_global_forward_pre_hooks", "_global_forward_hooks")
_OWN_HOOKS = ("_forward_pre_hooks", "_forward_hooks", "_compiled_call_impl")


def watch_methods(kind: type, reader: Reader) -> None:
    names = [name for name in _METHODS if any(name in vars(base) for base in kind.__mro__)]
    watch_functions(kind, names, reader)


def watch_functions(owner: Any, names: list[str], reader: Reader) -> None:
    """Those of a class or a module."""
    for name in names:
        home = getattr(getattr(owner, name), "__globals__", {}).get("__name__", "")
        if not home.startswith(("torch.", "torchvision.")):
            raise Unsupported(f"{owner.__name__}.{name} has been replaced")
    reader.checks.append(ChangeCheck.of(partial(attrgetter(*names), owner), by_value=True))


def watch_transform(transform: Any, reader: Reader) -> str:
    """Checks all its attributes before each batch, and returns them in words."""
    kind, attributes = type(transform), vars(transform)
    watch_methods(kind, reader)
    if any(map(attributes.get, (*_METHODS, *_OWN_HOOKS))):
        raise Unsupported(f"{kind.__name__} has a hook, or a method of its own")
    own = {name: _copied(value, reader) for name, value in attributes.items()}
    reader.checks.append(ChangeCheck(partial(vars, transform), own, by_value=True))
    shown = {name: value for name, value in own.items() if not name.startswith("_")}
    return f"{kind.__module__}.{kind.__name__}({shown})"


def watch_torch(reader: Reader) -> None:
    """The settings that change what transforms give."""
    expected = torch.float32, True, ({}, {})
    if _settings() != expected:
        raise Unsupported(
            "torch's default dtype is not float32, its default device is not the CPU, "
            "or every module has a forward hook"
        )
    reader.checks.append(ChangeCheck(_settings, expected, by_value=True))


def _settings() -> tuple[object, ...]:
    default = torch.empty(0)
    return default.dtype, default.is_cpu, _GLOBAL_HOOKS(module)


def _copied(value: Any, reader: Reader) -> Any:
    """Equal to `value` until that is edited. Arrays get checks of their own."""
    if isinstance(value, (torch.Tensor, np.ndarray)):
        reader.checks.append(ChangeCheck.of(value.tolist, by_value=True))
    elif type(value) in (list, tuple):
        return type(value)(_copied(each, reader) for each in value)
    elif isinstance(value, dict):
        return {key: _copied(each, reader) for key, each in value.items()}
    return value
