"""The recurrent state arrays that an iterator shares with its caller."""

from operator import is_
from typing import Any

import numpy as np

from batchloom._batcher.targets import TargetName
from batchloom._util.optional import require
from batchloom.compat.speech._base import Shapes

FRAMEWORKS: tuple[TargetName, ...] = ("numpy", "torch", "mxnet")  # whose arrays can be written to
_INITIAL_VALUE = 0.1


def zero_states(init_states: Shapes, to: TargetName) -> list[Any]:
    for state in init_states:
        if not isinstance(state, (tuple, list)) or len(state) < 2 or state[1] is None:
            raise TypeError(f"init_states must list pairs of a name and a shape, not {state!r}")
    if to == "numpy":
        return [np.zeros(shape, np.float32) for _, shape, *_ in init_states]
    framework = require(to, f"to={to!r}", to)
    zeros = framework.nd.zeros if to == "mxnet" else framework.zeros
    return [zeros(shape) for _, shape, *_ in init_states]


class LaneResetter:
    """Sets lanes of the state arrays to their initial value. The caller may replace the arrays."""

    def __init__(self, states: list[Any], to: TargetName, time_major: bool) -> None:
        self._to, self._time_major = to, time_major
        self._writer = None
        if to == "mxnet" and states and states[0].context.device_type == "cpu":
            from batchloom.mxnet._internal import LaneWriter

            self._writer = LaneWriter(states, list(map(self._lane_axis, states)))

    def reset(self, states: list[Any], lanes: list[int]) -> None:
        writer = self._writer
        if writer and len(states) == len(writer.arrays) and all(map(is_, states, writer.arrays)):
            writer.write(lanes, _INITIAL_VALUE)
            return
        rows = [slice(lane, lane + 1) for lane in lanes]
        for state in states:
            if self._to == "torch":
                state = _assignable(state)
            layered = self._lane_axis(state)
            for row in rows:
                state[(slice(None), row) if layered else row] = _INITIAL_VALUE

    def _lane_axis(self, state: Any) -> int:
        """A time-major state is (layers, batch, width), as MXNet's fused RNNs keep it."""
        return 1 if self._time_major and state.ndim > 2 else 0


def _assignable(tensor: Any) -> Any:
    """The tensor as a NumPy array where it can be one, since that assigns several times faster."""
    if tensor.requires_grad:
        tensor = tensor.detach()
    try:
        return tensor.numpy()
    except TypeError:  # on a GPU, or of a dtype that NumPy lacks
        return tensor
