"""The state in a plan's pickle. Later releases must read it."""

from collections.abc import Container
from typing import Any

import numpy as np

VERSION = 1

# The version, the constructor's arguments, and the attributes that a user's subclass adds.
State = tuple[int, dict[str, Any], dict[str, Any]]

# Weights are stored as bytes, because one NumPy may not read the pickles of another.
_WEIGHTS = "<f8"


def encode(arguments: dict[str, Any], others: dict[str, Any]) -> State:
    plain = {
        name: value.astype(_WEIGHTS, copy=False).tobytes()
        if isinstance(value, np.ndarray)
        else value
        for name, value in arguments.items()
    }
    return VERSION, plain, others


def decode(
    state: State | dict[str, Any], parameters: Container[str] = ()
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The arguments and the other attributes. `parameters` tells them apart in an old pickle."""
    if isinstance(state, dict):  # the first release pickled a plan's `__dict__`
        arguments = {name: value for name, value in state.items() if name in parameters}
        known = {*arguments, "_draws"}
        return arguments, {name: value for name, value in state.items() if name not in known}
    if state[0] > VERSION:
        raise ValueError(
            f"this pickle's format is version {state[0]}, which needs a newer batchloom"
        )
    _, plain, others = state
    arguments = {
        name: np.frombuffer(value, _WEIGHTS) if isinstance(value, bytes) else value
        for name, value in plain.items()
    }
    return arguments, others
