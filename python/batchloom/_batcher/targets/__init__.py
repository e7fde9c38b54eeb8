"""The frameworks that batches are handed to, one module each."""

from importlib import import_module
from typing import Literal

from batchloom._batcher.targets.target import Target
from batchloom._util.checks import choice

TargetName = Literal["numpy", "torch", "jax", "mxnet"]
TARGET_NAMES: tuple[TargetName, ...] = ("numpy", "torch", "jax", "mxnet")


def find_target(name: object) -> Target:
    """Imports the framework."""
    target: Target = import_module(f"{__name__}.{choice('to', name, TARGET_NAMES)}").TARGET
    return target
