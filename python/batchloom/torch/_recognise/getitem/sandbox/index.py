"""The index, and the integers that are linear in it."""

from collections.abc import Callable
from operator import add, eq, floordiv, ge, gt, le, lt, mod, mul, ne, sub
from typing import Any

import numpy as np

from batchloom.torch._recognise.getitem.refusal import Refusal
from batchloom.torch._recognise.getitem.sandbox.constant import Constant
from batchloom.torch._recognise.getitem.sandbox.stand_in import held, operate
from batchloom.torch._recognise.getitem.sandbox.trace import Trace
from batchloom.torch._recognise.getitem.sandbox.value import Operator, Value
from batchloom.torch._recognise.getitem.tree import build
from batchloom.torch._recognise.getitem.tree.nodes import Expression

WIDE_INTEGERS = (int, np.int64)  # which give the same results, below _LIMIT
_LIMIT = 2**53


class Index(Value):
    """The integer `first + i * step`.

    `kind` is None while it follows the type that the sampler gives. An operation that would tell
    those types apart takes the others out of `trace.index_types`, and leaves those that act as int.
    """

    def __init__(self, trace: Trace, step: int = 1, first: int = 0, kind: Any = None) -> None:
        super().__init__(trace, kind)
        self.step, self.first = step, first
        last = first + step * (trace.rows - 1)
        self.low, self.high = min(first, last), max(first, last)
        if max(-self.low, self.high, abs(step)) > _LIMIT:
            raise Refusal("computes a very large number from the index")

    def __str__(self) -> str:
        return "the index"

    def refusal(self, operation: str) -> Refusal:
        advice = "keep the data in arrays or tensors, and only index those"
        return Refusal(operation.replace("{}", str(self)), advice)

    def example(self) -> Any:
        return (self.kind or int)(self.first)

    def expression(self) -> Expression:
        self.require_wide()
        return build.count(self.step, self.first)

    def require_wide(self) -> None:
        self.trace.index_types.intersection_update(WIDE_INTEGERS)

    def as_int(self) -> "Index":
        return Index(self.trace, self.step, self.first, int)

    def is_instance(self, test: Callable[[type], bool]) -> bool:
        if self.kind is not None:
            return test(self.kind)
        answer = test(int)
        self.trace.index_types = {kind for kind in self.trace.index_types if test(kind) == answer}
        return answer

    def exact_type(self) -> type:
        self.is_instance(lambda kind: kind is int)
        return self.kind or int

    def truth(self) -> bool:
        return self._compare(ne, self)

    def integer(self) -> int:
        return self.first if self.low == self.high else super().integer()

    def negative(self) -> Any:
        self.require_wide()
        return Index(self.trace, -self.step, -self.first, self.kind)

    def operate(self, operator: Operator, left: Any, right: Any) -> Any:
        one, other = as_index(self.trace, left), as_index(self.trace, right)
        if one is None or other is None:
            return NotImplemented
        self.require_wide()
        kinds = (one.kind, other.kind)
        kind = np.int64 if np.int64 in kinds else None if None in kinds else int
        if operator in (add, sub):
            step, first = operator(one.step, other.step), operator(one.first, other.first)
            return Index(self.trace, step, first, kind)
        if operator is mul and not (one.step and other.step):
            step = one.step * other.first + other.step * one.first
            return Index(self.trace, step, one.first * other.first, kind)
        if operator in (floordiv, mod) and not other.step and other.first > 0:
            return one._divided(operator, other.first, kind)
        if operator in (eq, ne, lt, le, gt, ge):
            difference = Index(self.trace, one.step - other.step, one.first - other.first)
            answer = self._compare(operator, difference)
            if kind is None:  # NumPy's integers give a bool of their own
                self.trace.index_types &= {int}
            return self.trace.admit(np.bool_(answer)) if kind is np.int64 else answer
        return NotImplemented

    def operate_in_place(self, operator: Operator, left: Any, right: Any) -> Any:
        return operate(operator, left, right)

    def _divided(self, operator: Operator, divisor: int, kind: Any) -> Any:
        if self.step % divisor == 0:
            step, first = self.step // divisor, self.first // divisor
        elif self.low // divisor == self.high // divisor:
            step, first = 0, self.first // divisor
        else:
            return self._as_data(operator, divisor, kind)
        if operator is mod:
            step, first = self.step - step * divisor, self.first - first * divisor
        return Index(self.trace, step, first, kind)

    def _as_data(self, operator: Operator, divisor: int, kind: Any) -> Any:
        """Not linear, so it is computed for each batch, like a number from an array."""
        if kind is None:
            self.trace.index_types &= {int}
        name: Any = operator.__name__
        result = build.arithmetic(name, self.expression(), build.count(0, divisor))
        return self.trace.array((kind or int)(operator(self.first, divisor)), result)

    def _compare(self, operator: Operator, difference: "Index") -> bool:
        """Compares `difference` with 0, and refuses unless all indices agree."""
        low, high = difference.low, difference.high
        answers = {operator(each, 0) for each in (low, high, min(max(low, 0), high))}
        if len(answers) > 1:
            raise Refusal(
                "treats some indices differently from others",
                "prepare those rows in __init__, or shorten __len__",
            )
        return bool(answers.pop())


def as_index(trace: Trace, thing: Any) -> Index | None:
    """An Index, also for a constant integer."""
    value = held(thing)
    if isinstance(value, Constant):
        value = value.real
    if type(value) in WIDE_INTEGERS:
        return Index(trace, 0, int(value), type(value))
    return value if isinstance(value, Index) else None
