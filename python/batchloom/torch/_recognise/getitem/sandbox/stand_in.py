"""The one class through which code in the sandbox meets a Value."""

import operator
from collections.abc import Callable
from typing import Any

from batchloom.torch._recognise.getitem.refusal import Refusal
from batchloom.torch._recognise.getitem.sandbox.value import Operator, Value

_PLAIN = frozenset({type(None), type(...), bool, int, float, str, bytes, range})
_ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul")
_BITWISE = ("and", "or", "xor", "lshift", "rshift")
_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
_REFUSED = {
    "changes {}": ("setattr", "delattr", "setitem", "delitem"),
    "makes text of {}": ("str", "repr", "format"),
    "uses {} as a key": ("hash",),
    "reverses {}": ("reversed",),
    "applies a unary operator to {}": ("pos", "invert", "abs", "round"),
}


class StandIn:
    """Has no attributes of its own that the code could see. A method that it lacks raises."""

    __slots__ = ("value",)

    def __init__(self, value: Value) -> None:
        object.__setattr__(self, "value", value)


def held(thing: Any) -> Any:
    """The Value behind a stand-in. Anything else is itself."""
    return object.__getattribute__(thing, "value") if type(thing) is StandIn else thing


def shown(result: Any) -> Any:
    """The inverse of `held`."""
    return StandIn(result) if issubclass(type(result), Value) else result


def is_plain(thing: object) -> bool:
    """Whether it can enter the sandbox as it is."""
    return type(thing) in _PLAIN


def example_of(thing: Any) -> Any:
    """The real counterpart at index 0."""
    kind = type(thing)
    if kind is StandIn:
        return held(thing).example()
    if kind in (tuple, list):
        return kind(map(example_of, thing))
    if kind is slice:
        return slice(*map(example_of, (thing.start, thing.stop, thing.step)))
    if is_plain(thing):
        return thing
    raise Refusal(f"passes an object of type {kind.__name__} to a function")


def operate(function: Operator, left: Any, right: Any) -> Any:
    for value in map(held, (left, right)):
        if isinstance(value, Value):
            result = value.operate(function, left, right)
            if result is not NotImplemented:
                return result
    first, second = (_describe(held(each)) for each in (left, right))
    if function.__name__ in _COMPARISONS:
        raise Refusal(f"compares {first} with {second}")
    raise Refusal(f"applies {function.__name__.rstrip('_')} to {first} and {second}")


def _describe(thing: object) -> str:
    return str(thing) if isinstance(thing, Value) else f"a Python {type(thing).__name__}"


def _define(name: str, action: Callable[..., Any]) -> None:
    def method(self: StandIn, /, *arguments: Any, **keywords: Any) -> Any:
        value = held(self)
        with value.trace.step():
            return shown(action(value, self, *arguments, **keywords))

    setattr(StandIn, f"__{name}__", method)


def _define_operator(name: str) -> None:
    function = getattr(operator, name if hasattr(operator, name) else f"{name}_")
    _define(name, lambda _, self, other: operate(function, self, other))
    if name not in _COMPARISONS:
        _define(f"r{name}", lambda _, self, other: operate(function, other, self))
        _define(
            f"i{name}", lambda value, self, other: value.operate_in_place(function, self, other)
        )


def _define_refusal(name: str, operation: str) -> None:
    def refuse(value: Value, *_: object) -> None:
        raise value.refusal(operation)

    _define(name, refuse)


_define("getattribute", lambda value, _, name: value.attribute(name))
_define("call", lambda value, _, /, *arguments, **keywords: value.call(arguments, keywords))
_define("getitem", lambda value, _, key: value.item(key))
_define("len", lambda value, _: value.length())
_define("iter", lambda value, _: iter([shown(item) for item in value.items()]))
_define("contains", lambda value, _, item: value.contains(item))
_define("bool", lambda value, _: value.truth())
_define("index", lambda value, _: value.integer())
_define("neg", lambda value, self: value.negative())
for _name in (*_ARITHMETIC, *_BITWISE, *_COMPARISONS):
    _define_operator(_name)
for _operation, _names in _REFUSED.items():
    for _name in _names:
        _define_refusal(_name, _operation)
