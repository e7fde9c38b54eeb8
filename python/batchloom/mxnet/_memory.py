"""The memory of dense NDArrays on the CPU."""

import ctypes
from typing import Any

import numpy as np
from mxnet.base import _LIB, check_call
from numpy.typing import NDArray


def address_of(array: Any) -> int:
    """Where the values lie, once pending writes have ended. Until then there may be no memory."""
    array.wait_to_read()
    address = ctypes.c_void_p()
    check_call(_LIB.MXNDArrayGetData(array.handle, ctypes.byref(address)))
    return address.value or 0


def view_of(array: Any) -> NDArray[Any]:
    """The values, uncopied. The caller keeps the array alive, and checks its address."""
    size = int(array.size) * np.dtype(array.dtype).itemsize
    memory = (ctypes.c_char * size).from_address(address_of(array))
    values: NDArray[Any] = np.frombuffer(memoryview(memory), array.dtype)
    return values.reshape(array.shape)
