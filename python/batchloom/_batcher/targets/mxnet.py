"""Writing into MXNet's own arrays.

Its engine runs behind the caller, so it may still be reading an array that Python has let go of. A
pooled buffer would be refilled too soon. Each batch therefore gets new arrays, on which no work can
be pending, and MXNet frees them when it has finished.
"""

import ctypes
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from batchloom import _core
from batchloom._batcher.targets.target import CsrMaker, Target, require_numpy_dtype
from batchloom._schema.fields import Field
from batchloom._util.optional import require

mx = require("mxnet", "to='mxnet'", "mxnet")
_LIB, check_call = mx.base._LIB, mx.base.check_call

_CPU = 1


class MxnetTarget(Target):
    def exporter(self, field: Field) -> _core.Exporter:
        require_numpy_dtype(field, "MXNet")
        dtype = field.dtype.numpy
        return _core.Exporter(field.name, dtype, field.rank, None, None, _allocator_for(dtype))

    def csr_maker(self, field: Field) -> CsrMaker:
        self.exporter(field)  # which may refuse the dtype

        def make(values: Any, indices: Any, offsets: Any, shape: tuple[int, int]) -> Any:
            where = {"ctx": mx.cpu(), "dtype": values.dtype}
            if not len(values):
                return mx.nd.sparse.zeros("csr", shape, **where)
            return mx.nd.sparse.csr_matrix((values, indices, offsets), shape, **where)  # a copy

        return make


TARGET = MxnetTarget()


def _allocator_for(dtype: np.dtype[Any]) -> Callable[[list[int]], tuple[Any, int]]:
    """A function from a shape to a new NDArray and its address. `mx.nd.empty` is much slower."""
    codes = mx.nd.ndarray._DTYPE_NP_TO_MX
    code = next((codes[each] for each in codes if isinstance(each, type) and dtype == each), None)
    if code is None:
        raise TypeError(f"MXNet has no dtype {dtype}; convert the data")

    def allocate(shape: list[int]) -> tuple[Any, int]:
        handle, address = ctypes.c_void_p(), ctypes.c_void_p()
        create = _LIB.MXNDArrayCreateEx
        check_call(create(_dimensions(*shape), len(shape), _CPU, 0, 0, code, ctypes.byref(handle)))
        array = mx.nd.NDArray(handle)
        check_call(_LIB.MXNDArrayGetData(handle, ctypes.byref(address)))
        return array, address.value or 0

    return allocate


@lru_cache(maxsize=1024)
def _dimensions(*shape: int) -> Any:
    if not 0 < np.prod(shape, dtype=object) < 2**31:
        raise ValueError(
            f"MXNet cannot hold an array of shape {shape}; it takes 1 to 2^31 - 1 elements"
        )
    return (ctypes.c_uint * len(shape))(*shape)
