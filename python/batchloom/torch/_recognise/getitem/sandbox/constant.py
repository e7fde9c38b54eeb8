from collections.abc import Iterable
from operator import index
from typing import Any

from batchloom.torch._recognise.getitem.sandbox.library import Call
from batchloom.torch._recognise.getitem.sandbox.stand_in import example_of, held, is_plain, operate
from batchloom.torch._recognise.getitem.sandbox.trace import Trace
from batchloom.torch._recognise.getitem.sandbox.value import Method, Operator, Value


class Constant(Value):
    """An immutable object of a library, such as a NumPy scalar, a dtype or a `torch.Size`.

    It needs a stand-in only because some of its methods have effects, as `tofile` has.
    """

    is_constant = True

    def __init__(self, trace: Trace, real: Any) -> None:
        super().__init__(trace, type(real))
        self.real = real

    def example(self) -> Any:
        return self.real

    def attribute(self, name: str) -> Any:
        if name in ("dtype", "itemsize", "kind", "ndim", "shape", "type"):
            return self.trace.admit(getattr(self.real, name))
        if name in ("item", "numel"):
            return Method(self.trace, lambda: self.trace.admit(getattr(self.real, name)()))
        return super().attribute(name)

    def item(self, key: Any) -> Any:
        if not isinstance(self.real, tuple):
            return super().item(key)
        return self.trace.admit(self.real[key])

    def length(self) -> int:
        return len(self.real)

    def items(self) -> Iterable[Any]:
        return map(self.trace.admit, self.real)

    def truth(self) -> bool:
        return bool(self.real)

    def integer(self) -> int:
        return index(self.real)

    def negative(self) -> Any:
        return self.trace.admit(-self.real)

    def operate(self, operator: Operator, left: Any, right: Any) -> Any:
        if not (is_constant(left) and is_constant(right)) or list in (type(left), type(right)):
            return NotImplemented
        return self.trace.admit(operator(example_of(left), example_of(right)))

    def operate_in_place(self, operator: Operator, left: Any, right: Any) -> Any:
        return operate(operator, left, right)


def is_constant(thing: Any) -> bool:
    """Whether it depends neither on the index nor on the contents of an array."""
    if type(thing) in (tuple, list):
        return all(map(is_constant, thing))
    value = held(thing)
    return is_plain(value) or (isinstance(value, Value) and value.is_constant)


def of_constants(call: Call) -> Any:
    """The rule for a pure function, which is simply run."""
    if not is_constant([*call.arguments, *call.keywords.values()]):
        raise call.refusal("on the index or the data")
    return call.trace.admit(call.run())
