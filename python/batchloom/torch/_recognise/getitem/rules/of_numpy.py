from operator import attrgetter
from typing import Any

import numpy as np

from batchloom.torch._recognise.getitem.refusal import Refusal
from batchloom.torch._recognise.getitem.rules import operations
from batchloom.torch._recognise.getitem.rules.array import Array, Unreadable
from batchloom.torch._recognise.getitem.sandbox.constant import Constant, of_constants
from batchloom.torch._recognise.getitem.sandbox.functions import Routine
from batchloom.torch._recognise.getitem.sandbox.library import Call, Library, Rule
from batchloom.torch._recognise.getitem.sandbox.trace import Trace
from batchloom.torch._recognise.getitem.sandbox.value import Value
from batchloom.torch._recognise.getitem.tree import build
from batchloom.torch._recognise.getitem.tree.dtypes import NUMBERS

GEOMETRY = attrgetter("shape", "strides", "dtype")
_SCALARS = {np.dtype(code).type for code in "?bBhHiIlLqQefd"}


def _stored(trace: Trace, real: Any) -> Value:
    if str(real.dtype) not in NUMBERS:
        what = f"an array of dtype {real.dtype}"
        trace.guards.attribute(real, "dtype")
        return Unreadable(trace, real, what, "store numbers, in the machine's byte order")
    trace.guards.equal(GEOMETRY, real)
    return Array(trace, real, build.whole(real))


def _value_for(trace: Trace, real: Any) -> Value | None:
    kind = type(real)
    if kind in (np.ndarray, np.memmap):
        return _stored(trace, real)
    if issubclass(kind, np.ndarray):
        return Unreadable(trace, real, f"a {kind.__name__}", "store np.asarray() of it")
    if kind in _SCALARS or issubclass(kind, np.dtype):
        return Constant(trace, real)
    if kind in (np.ufunc, type(np.concatenate)) or kind.__name__ == "cython_function_or_method":
        return Routine(trace, real)
    return None


def _check_settings(trace: Trace) -> None:
    if not set(np.geterr().values()) <= {"ignore", "warn"}:
        raise Refusal("is used while NumPy traps floating-point errors", "undo np.seterr()")


def _convert(call: Call) -> Any:
    """A third argument would be the order, or the rule for casting."""
    call.allow("dtype", "copy", "ndmin", arguments=2)
    return operations.convert(call)


_SHARED: dict[str, Rule] = {
    "copy": _convert,
    **dict.fromkeys(("ravel", "reshape", "squeeze"), operations.reshape),
    **dict.fromkeys(("swapaxes", "transpose"), operations.permute),
}
_FUNCTIONS: dict[str, Rule] = {
    **_SHARED,
    **dict.fromkeys(("array", "asanyarray", "asarray", "ascontiguousarray"), _convert),
    **dict.fromkeys(("atleast_1d", "atleast_2d", "expand_dims"), operations.reshape),
    **dict.fromkeys(("arange", "eye", "full", "ones", "zeros"), operations.make),
    **dict.fromkeys(("full_like", "ones_like", "zeros_like"), operations.make_like),
    **dict.fromkeys(("ceil", "dtype", "floor"), of_constants),
    "concatenate": operations.concatenate,
    "hstack": operations.stack_columns,
    "moveaxis": operations.permute,
    "stack": operations.stack,
    "vstack": operations.stack_rows,
}
_METHODS: dict[str, Rule] = {
    **_SHARED,
    **dict.fromkeys(("astype", "item", "tolist"), _convert),
    "flatten": operations.reshape,
}

NUMPY = Library(
    _value_for,
    [
        *((getattr(np, name), rule) for name, rule in _FUNCTIONS.items()),
        *((kind, _convert) for kind in _SCALARS),
    ],
    {(np.ndarray, np.generic): _METHODS},
    (np.int32, np.int64),
    _check_settings,
)
