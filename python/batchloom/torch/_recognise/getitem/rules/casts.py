"""When a library's conversion equals the gather's, which is torch's cast of a whole tensor."""

from typing import Any

import numpy as np

from batchloom.torch._recognise.getitem.refusal import Refusal
from batchloom.torch._recognise.getitem.sandbox.trace import Trace
from batchloom.torch._recognise.getitem.tree import build
from batchloom.torch._recognise.getitem.tree.dtypes import FLOATS, INTEGERS, dtype_of, holds
from batchloom.torch._recognise.getitem.tree.nodes import Expression

_EXACT = 2**53  # up to here, float64 holds every integer


def is_tensor(example: object) -> bool:
    """Whether an example, whose type is known to be NumPy's, torch's or Python's, is torch's."""
    return type(example).__module__.startswith("torch")


def checked(trace: Trace, operand: Expression, low: int, high: int) -> Expression:
    trace.checks.append(build.within(operand, low, high))
    return trace.checks[-1]


def converted(trace: Trace, operand: Expression, result: Any, *, one_by_one: bool) -> Expression:
    """The operand with the dtype of the example `result`, whose library converts.

    `one_by_one` says that it reads each number as a Python object.
    """
    source, target = operand.dtype, dtype_of(result)
    if source == target and not (one_by_one and source == "uint64"):
        return operand
    if not {source, target} <= {*INTEGERS, *FLOATS} or (one_by_one and source == "uint64"):
        raise Refusal(f"converts {source} to {target}")
    if target == "bool" or holds(target, source):
        pass
    elif target in INTEGERS:
        # Outside the range, libraries wrap, saturate or raise, even by the length of the row.
        operand = checked(trace, operand, *INTEGERS[target])
    elif target == "float16" and source == "float64" and not is_tensor(result):
        raise Refusal("converts float64 to float16 in NumPy, which rounds unlike torch")
    elif one_by_one and not holds("float64", source):
        # torch rounds to float64 first. Whether NumPy does depends on its version.
        operand = (
            build.cast(operand, "float64")
            if is_tensor(result)
            else checked(trace, operand, -_EXACT, _EXACT)
        )
    return build.cast(operand, target)


def literal(number: Any, dtype: str) -> Expression:
    """A Python or NumPy number as `dtype`, where all libraries agree on that."""
    value = number.item() if isinstance(number, np.generic) else number
    if dtype in INTEGERS:
        fits = isinstance(value, int) and INTEGERS[dtype][0] <= value <= INTEGERS[dtype][1]
    else:
        exact = isinstance(value, float) or (isinstance(value, int) and abs(value) <= _EXACT)
        fits = exact and (dtype in ("float32", "float64") or dtype == dtype_of(number))
    if not fits:
        raise Refusal(f"converts the constant {value!r} to {dtype}")
    return build.whole(np.array(value, dtype))
