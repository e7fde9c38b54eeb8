from collections.abc import Callable, Iterable
from typing import Any

from batchloom.torch._recognise.getitem.refusal import Refusal
from batchloom.torch._recognise.getitem.sandbox.trace import Trace

Operator = Callable[[Any, Any], Any]
MOST_ITEMS = 256  # that a loop may run over


class Value:
    """What is known of an object in the sandbox. It refuses all that a subclass does not allow.

    Arguments come as the sandbox has them. A result is a Value, or something fit for the sandbox.
    """

    is_constant = False  # whether `example()` holds for every index, whatever the arrays contain

    def __init__(self, trace: Trace, kind: type) -> None:
        self.trace = trace
        self.kind = kind  # the type of the real object

    def __str__(self) -> str:
        return f"an object of type {self.kind.__name__}"

    def refusal(self, operation: str) -> Refusal:
        """`operation` has a `{}` where this value belongs."""
        return Refusal(operation.replace("{}", str(self)))

    def example(self) -> Any:
        """The real object at index 0, for a function that has a rule."""
        raise self.refusal("passes {} to a function")

    def for_numpy(self) -> "Value":
        """What `np.asarray` would make of it, if that differs."""
        return self

    def is_instance(self, test: Callable[[type], bool]) -> bool:
        return test(self.kind)

    def exact_type(self) -> type:
        return self.kind

    def attribute(self, name: str) -> Any:
        raise self.refusal(f"uses .{name} of {{}}")

    def has_attribute(self, name: str) -> bool:
        raise self.refusal(f"asks whether {{}} has .{name}")

    def call(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        raise self.refusal("calls {}")

    def item(self, key: Any) -> Any:
        raise self.refusal("indexes {}")

    def length(self) -> int:
        raise self.refusal("takes the length of {}")

    def items(self) -> Iterable[Any]:
        raise self.refusal("loops over {}")

    def contains(self, item: Any) -> bool:
        raise self.refusal("searches {}")

    def truth(self) -> bool:
        raise self.refusal("branches on {}")

    def integer(self) -> int:
        raise self.refusal("uses {} as a position in a Python sequence, or as a count")

    def negative(self) -> Any:
        raise self.refusal("negates {}")

    def operate(self, operator: Operator, left: Any, right: Any) -> Any:
        """This value is one of the two. NotImplemented asks the other."""
        return NotImplemented

    def operate_in_place(self, operator: Operator, left: Any, right: Any) -> Any:
        raise Refusal(f"changes {self} in place", "write `x = x + y` for `x += y`")


class Method(Value):
    """A method that a Value implements for the sandbox."""

    def __init__(self, trace: Trace, function: Callable[..., Any]) -> None:
        super().__init__(trace, type(len))
        self._function = function

    def exact_type(self) -> type:
        raise self.refusal("asks for the type of a method")

    def is_instance(self, test: Callable[[type], bool]) -> bool:
        return test(self.exact_type())

    def call(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        return self._function(*arguments, **keywords)
