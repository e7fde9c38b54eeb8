"""The rules that NumPy and torch share, for functions and methods alike."""

from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np

from batchloom.torch._recognise.getitem.refusal import Refusal
from batchloom.torch._recognise.getitem.rules.array import Array, shape_of
from batchloom.torch._recognise.getitem.rules.casts import converted, is_tensor, literal
from batchloom.torch._recognise.getitem.sandbox.constant import is_constant
from batchloom.torch._recognise.getitem.sandbox.index import Index
from batchloom.torch._recognise.getitem.sandbox.library import Call
from batchloom.torch._recognise.getitem.sandbox.stand_in import example_of, held
from batchloom.torch._recognise.getitem.sandbox.trace import Trace
from batchloom.torch._recognise.getitem.tree import build
from batchloom.torch._recognise.getitem.tree.dtypes import NUMBERS, dtype_of
from batchloom.torch._recognise.getitem.tree.nodes import Expression

_AXES = ("axes", "axis", "axis1", "axis2", "dim", "dim0", "dim1", "dims")


def make(call: Call) -> Any:
    """An array that is the same whenever it is made, such as `zeros(3)`."""
    call.allow("dtype", "device", "shape", "size", "fill_value")
    require_constant(call, call.arguments)
    return _constant(call)


def make_like(call: Call) -> Any:
    """A constant array that takes only its shape and dtype from another, as `zeros_like` does."""
    call.allow("dtype", "device", "fill_value")
    _subject(call)
    return _constant(call)


def convert(call: Call) -> Any:
    """The same elements in the same order, perhaps with another dtype, or in another library."""
    call.allow("dtype", "device", "copy", "non_blocking", "ndmin", arguments=3)
    require_constant(call, call.arguments[1:])
    if is_constant(call.arguments):
        return _constant(call)
    result = call.run()
    if type(result) in (bool, list, str):  # a bool would need to be the real one, for `is True`
        raise call.refusal(f"and gets a Python {type(result).__name__}")
    values = _elements(call.trace, call.arguments[0], result, nested=False)
    return Array(call.trace, result, build.reshape(values, shape_of(result)))


def reshape(call: Call) -> Any:
    """A new shape, given only by integers, which leaves out `order="F"` and `view(dtype)`."""
    call.allow(*_AXES, "shape", "newshape", "size", "start_dim", "end_dim")
    operand = _subject(call)
    options = example_of([*call.arguments[1:], *call.keywords.values()])
    if not all(np.asarray(each).dtype.kind == "i" or each == () for each in options):
        raise call.refusal("with something other than integers")
    result = call.run()
    return Array(call.trace, result, build.reshape(operand, shape_of(result)))


def permute(call: Call) -> Any:
    call.allow(*_AXES)
    operand = _subject(call)
    result = call.run()
    # The same call on an empty array whose axes all differ in length shows where each one goes.
    example, lengths = example_of(call.arguments[0]), tuple(range(len(operand.shape)))
    probe = example.new_empty(lengths) if is_tensor(example) else np.empty(lengths)
    keywords = {name: example_of(each) for name, each in call.keywords.items()}
    moved = call.function(probe, *example_of(call.arguments[1:]), **keywords) if lengths else probe
    return Array(call.trace, result, build.permute(operand, tuple(moved.shape)))


def describe(call: Call) -> Any:
    """A fact about an array's shape, such as `size(0)`."""
    _subject(call)
    return call.trace.admit(call.run())


def concatenate(call: Call) -> Any:
    return _join(call, lambda shape, axis, axes: shape)


def stack(call: Call) -> Any:
    return _join(call, lambda shape, axis, axes: (*shape[:axis], 1, *shape[axis:]))


def stack_rows(call: Call) -> Any:
    return _join(call, _padded, lambda axes: 0)


def stack_columns(call: Call) -> Any:
    return _join(call, _padded, lambda axes: min(axes - 1, 1))


def _padded(shape: tuple[int, ...], axis: int, axes: int) -> tuple[int, ...]:
    return (1,) * (axes - len(shape)) + shape


def _join(
    call: Call,
    part_shape: Callable[[tuple[int, ...], int, int], tuple[int, ...]],
    fixed_axis: Callable[[int], int] | None = None,
) -> Any:
    call.allow("axis", "dim", arguments=2)
    require_constant(call, call.arguments[1:])
    if type(call.arguments[0]) not in (tuple, list):
        raise call.refusal("on something other than a tuple or a list")
    result = call.run()
    axes = len(result.shape)
    axis = call.argument(1, "dim" if "dim" in call.keywords else "axis", 0)
    if type(axis) is not int:
        raise call.refusal(f"with the axis {axis!r}")
    axis = fixed_axis(axes) if fixed_axis else axis % axes
    parts = [_elements(call.trace, each, result, nested=False) for each in call.arguments[0]]
    parts = [part for part in parts if prod(part.shape)] or parts
    parts = [build.reshape(part, part_shape(part.shape, axis, axes)) for part in parts]
    return Array(call.trace, result, build.join(parts, axis))


def _elements(trace: Trace, thing: Any, result: Any, *, nested: bool) -> Expression:
    """An expression for an array, a number or nested lists of those, with the dtype of `result`."""
    value = held(thing)
    if type(value) in (tuple, list) and value:
        rows = [_elements(trace, each, result, nested=True) for each in value]
        return build.join([build.reshape(row, (1, *row.shape)) for row in rows], 0)
    if is_constant(thing):
        return literal(example_of(thing), dtype_of(result))
    if not is_tensor(result):
        value = value.for_numpy()
    if not isinstance(value, (Array, Index)):
        raise Refusal(f"makes an array of {value}")
    example = value.example()
    one_by_one = nested or not (is_tensor(example) or isinstance(example, np.ndarray))
    return converted(trace, value.expression(), result, one_by_one=one_by_one)


def _subject(call: Call) -> Expression:
    """The first argument, which must be the only one that is not constant."""
    require_constant(call, call.arguments[1:])
    subject = held(call.arguments[0]) if call.arguments else None
    if not isinstance(subject, Array):
        raise call.refusal("on something other than an array or a tensor")
    return subject.expression()


def require_constant(call: Call, arguments: tuple[Any, ...]) -> None:
    if not is_constant([*arguments, *call.keywords.values()]):
        raise call.refusal("with an option that depends on the index or the data")


def _constant(call: Call) -> Any:
    result = call.run()
    if not (is_tensor(result) or isinstance(result, np.ndarray)):
        return call.trace.admit(result)
    if dtype_of(result) not in NUMBERS:
        raise call.refusal(f"and gets {dtype_of(result)}")
    return Array(call.trace, result, build.whole(result))
