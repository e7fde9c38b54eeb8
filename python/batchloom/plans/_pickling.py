"""The state in a plan's pickle: the arguments of its constructor."""

from collections.abc import Collection
from typing import Any

import numpy as np

from batchloom._stored import migrate
from batchloom._stored.pickles import pack, unpack

# Arrays are stored as bytes, because one NumPy may not read the pickles of another.
_DTYPES = {"weights": "<f8", "mix": "<f8", "labels": "<i8"}


def pack_arguments(
    instance: object, arguments: dict[str, Any], own: Collection[str]
) -> dict[str, Any]:
    """The state of a pickle. Attributes travel as they are, but for the constructor's `own`."""
    plain = {
        name: value.astype(_DTYPES[name], copy=False).tobytes()
        if isinstance(value, np.ndarray)
        else value
        for name, value in arguments.items()
    }
    others = {name: value for name, value in vars(instance).items() if name not in own}
    return {**pack(instance, plain), "attributes": others}


def unpack_arguments(
    instance: object, state: dict[str, Any], own: Collection[str]
) -> dict[str, Any]:
    """Restores the other attributes, and returns the arguments."""
    values = unpack(instance, migrate.pickled_plan(state, own))
    return {
        name: np.frombuffer(value, _DTYPES[name]) if isinstance(value, bytes) else value
        for name, value in values.items()
    }
