from collections.abc import Iterable
from operator import add, mul, sub, truediv
from types import MethodDescriptorType
from typing import Any

import numpy as np

from batchloom.torch._recognise.getitem.refusal import Refusal
from batchloom.torch._recognise.getitem.rules.casts import converted, is_tensor, literal
from batchloom.torch._recognise.getitem.rules.subscripts import subscript
from batchloom.torch._recognise.getitem.sandbox.constant import Constant
from batchloom.torch._recognise.getitem.sandbox.library import Call
from batchloom.torch._recognise.getitem.sandbox.stand_in import StandIn, example_of, held
from batchloom.torch._recognise.getitem.sandbox.trace import Trace
from batchloom.torch._recognise.getitem.sandbox.value import MOST_ITEMS, Method, Operator, Value
from batchloom.torch._recognise.getitem.tree import build
from batchloom.torch._recognise.getitem.tree.dtypes import NUMBERS, dtype_of
from batchloom.torch._recognise.getitem.tree.nodes import Expression

# In these, each operation is exact or correctly rounded, in every library and on every CPU.
_ARITHMETIC = ("float32", "float64", "int8", "int16", "int32", "int64", "uint8")
_PROMOTES_BY_VALUE = np.__version__.startswith("1.")


class Array(Value):
    """An array, a tensor or a number whose elements are those of an expression."""

    def __init__(self, trace: Trace, example: Any, expression: Expression) -> None:
        super().__init__(trace, type(example))
        self._example, self._expression = example, expression
        found = (dtype_of(example), shape_of(example))
        if found != (expression.dtype, expression.shape) or found[0] not in NUMBERS:
            raise Refusal(f"makes {found[0]} of shape {found[1]} in a way that has no rule")

    def __str__(self) -> str:
        if is_tensor(self._example):
            return "a tensor"
        return "an array" if isinstance(self._example, np.ndarray) else "a number from the data"

    def example(self) -> Any:
        return self._example

    def expression(self) -> Expression:
        return self._expression

    def attribute(self, name: str) -> Any:
        rule, method = self.trace.method_rule(self.kind, name), getattr(self.kind, name, None)
        # Unless somebody has replaced it.
        if rule and type(method) is MethodDescriptorType and method.__name__ == name:
            self.trace.guards.attribute(self.kind, name)
            return Method(
                self.trace,
                lambda *arguments, **keywords: rule(
                    Call(self.trace, method, (StandIn(self), *arguments), keywords)
                ),
            )
        if name in ("shape", "ndim", "size", "dtype", "device"):
            return self.trace.admit(getattr(self._example, name))
        if name == "T":
            order = tuple(reversed(range(len(self._expression.shape))))
            return Array(self.trace, self._example.T, build.permute(self._expression, order))
        return super().attribute(name)

    def has_attribute(self, name: str) -> bool:
        return bool(self.trace.guards.same(hasattr, self._example, name))

    def item(self, key: Any) -> "Array":
        selected = subscript(self.trace, self._expression, key)
        example = self._example[example_of(key)]
        return Array(self.trace, example, build.reshape(selected, shape_of(example)))

    def length(self) -> int:
        return len(self._example)

    def items(self) -> Iterable[Any]:
        if self.length() > MOST_ITEMS:
            return super().items()
        return [self.item(position) for position in range(self.length())]

    def truth(self) -> bool:
        raise self.refusal("branches on {}")

    def operate(self, operator: Operator, left: Any, right: Any) -> Any:
        pair = [held(left), held(right)]
        if operator not in (add, sub, mul, truediv) or not self._may_combine(*pair):
            return NotImplemented
        if is_tensor(self._example):  # whose class, unlike NumPy's, a program can change
            for side in ("", "r"):
                self.trace.guards.attribute(self.kind, f"__{side}{operator.__name__}__")
        result = operator(example_of(left), example_of(right))
        dtype = dtype_of(result)
        if dtype not in _ARITHMETIC:
            raise Refusal(f"does arithmetic in {dtype}")
        one, other = (
            converted(self.trace, each.expression(), result, one_by_one=False)
            if isinstance(each, Array)
            else literal(example_of(thing), dtype)
            for each, thing in zip(pair, (left, right), strict=True)
        )
        if operator is truediv and is_tensor(result) and not isinstance(pair[0], Array):
            # torch multiplies the number by the tensor's reciprocal.
            operator, other = mul, build.arithmetic("truediv", literal(1, dtype), other)
        name: Any = operator.__name__
        return Array(self.trace, result, build.arithmetic(name, one, other))

    def _may_combine(self, left: Any, right: Any) -> bool:
        """Only within one library. Python's own numbers are unbounded, and raise on a zero."""
        arrays = [each for each in (left, right) if isinstance(each, Array)]
        if any(each.kind in (int, float) for each in arrays):
            return False
        if len(arrays) == 1:
            other = right if left is self else left
            if isinstance(other, Constant) and isinstance(other.real, np.number):
                return left is self or not is_tensor(self._example)
            return type(other) in (int, float)
        tensors = {is_tensor(each.example()) for each in arrays}
        scalars = {not each.expression().shape for each in arrays}
        return tensors == {True} or (
            tensors == {False} and not (_PROMOTES_BY_VALUE and len(scalars) > 1)
        )


class Unreadable(Value):
    """An array that cannot be gathered. Its length may still be what `__len__` gives."""

    def __init__(self, trace: Trace, real: Any, what: str, advice: str) -> None:
        super().__init__(trace, trace.guards.same(type, real))
        self._real, self._what, self._advice = real, what, advice

    def refusal(self, operation: str) -> Refusal:
        return Refusal(operation.replace("{}", self._what), self._advice)

    def length(self) -> int:
        return int(self.trace.guards.equal(len, self._real))

    def attribute(self, name: str) -> Any:
        if name == "shape":
            return self.trace.admit(self.trace.guards.equal(getattr, self._real, name))
        return super().attribute(name)


def shape_of(example: Any) -> tuple[int, ...]:
    return () if type(example) in (bool, int, float) else tuple(example.shape)
