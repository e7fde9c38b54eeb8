import ctypes
import math
from collections.abc import Sequence
from typing import Any

from mxnet.base import _LIB, check_call

from batchloom import _core
from batchloom.mxnet._memory import address_of

_CPU_CONTEXT = (ctypes.c_int * 2)(1, 0)
_ON_THIS_THREAD_IF_READY = (ctypes.c_int * 1)(4)  # FnProperty::kAsync


class LaneWriter:
    """Sets lanes of distinct float32 NDArrays on the CPU, all in one task of MXNet's engine.

    A direct write would be undone by pending work. Waiting for that work, or assigning a slice,
    takes a round trip to another thread for each array.
    """

    def __init__(self, arrays: Sequence[Any], lane_axes: Sequence[int]) -> None:
        self.arrays = list(arrays)
        self._handles = (ctypes.c_void_p * len(arrays))(*(array.handle for array in arrays))
        self._layouts = []
        for array, axis in zip(arrays, lane_axes, strict=True):
            shape = array.shape
            sizes = math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])
            self._layouts.append((address_of(array), *sizes))

    def write(self, lanes: list[int], value: float) -> None:
        task = map(ctypes.c_void_p, _core.lane_fill(self._layouts, lanes, value))
        reads, writes = (None, 0), (self._handles, len(self.arrays))
        push = _LIB.MXEnginePushSyncND
        check_call(
            push(*task, _CPU_CONTEXT, *reads, *writes, _ON_THIS_THREAD_IF_READY, 0, b"lanes")
        )
