"""Makes expressions. Whatever strides or the gather's own cast can do is folded into a Gather."""

from collections.abc import Sequence
from dataclasses import replace
from math import prod
from typing import Any

from batchloom.torch._recognise.getitem.refusal import Refusal
from batchloom.torch._recognise.getitem.tree.dtypes import dtype_of, holds
from batchloom.torch._recognise.getitem.tree.nodes import (
    Computed,
    Expression,
    Gather,
    Operation,
    varies,
)
from batchloom.torch._recognise.getitem.tree.placement import Placement, Shape, Span, replaced

_MOST_REPEATED = 1 << 16  # elements that a batch would hold once for each of its samples


def whole(source: Any) -> Gather:
    """All of an array or a tensor, for every sample."""
    strides = source.strides if hasattr(source, "strides") else source.stride()
    dtype = dtype_of(source)
    return Gather(source, Placement(tuple(source.shape), strides), dtype, dtype)


def count(step: int, first: int) -> Expression:
    return Computed("count", (), (), "int64", (step, first))


def cast(operand: Expression, dtype: str) -> Expression:
    if dtype == operand.dtype:
        return operand
    if isinstance(operand, Gather) and holds(operand.dtype, operand.source_dtype):
        return replace(operand, dtype=dtype)
    return _computed("cast", [operand], operand.shape, dtype=dtype)


def within(operand: Expression, low: int, high: int) -> Expression:
    return _computed("within", [operand], operand.shape, (low, high))


def narrow(operand: Expression, axis: int, span: Span) -> Expression:
    if span == Span(0, 0, operand.shape[axis]):
        return operand
    if isinstance(operand, Gather):
        return replace(operand, layout=operand.layout.narrow(axis, span))
    if operand.operation == "join" and operand.detail != axis:
        return join([narrow(part, axis, span) for part in operand.operands], operand.detail)
    if span.step:
        raise Refusal("computes on a whole array before it applies the index")
    return _computed("narrow", [operand], replaced(operand.shape, axis, span.length), (axis, span))


def take(operand: Expression, axis: int, positions: Shape) -> Expression:
    shape = replaced(operand.shape, axis, len(positions))
    return _computed("take", [operand], shape, (axis, positions))


def lookup(table: Expression, row: Expression) -> Expression:
    """The row of `table`, as an axis of length 1. `row` has been checked, and may be negative."""
    if not isinstance(table, Gather) or varies(table):
        raise Refusal("looks a value up in something other than a stored array")
    stored = replace(table, dtype=table.source_dtype)
    found = Computed("lookup", (row,), (1, *table.shape[1:]), stored.dtype, stored)
    return cast(found, table.dtype)


def permute(operand: Expression, order: Shape) -> Expression:
    if isinstance(operand, Gather):
        return replace(operand, layout=operand.layout.permute(order))
    return _computed("permute", [operand], tuple(operand.shape[axis] for axis in order), order)


def reshape(operand: Expression, shape: Shape) -> Expression:
    if shape == operand.shape:
        return operand
    if prod(shape) != prod(operand.shape):
        raise Refusal(f"turns shape {operand.shape} into {shape}")
    if isinstance(operand, Gather) and (layout := operand.layout.reshape(shape)):
        return replace(operand, layout=layout)
    return _computed("reshape", [operand], shape)


def join(parts: Sequence[Expression], axis: int) -> Expression:
    """The parts have one dtype. Their size is not limited, as `narrow` may yet cut them."""
    if len(parts) == 1:
        return parts[0]
    if len({replaced(part.shape, axis, 0) for part in parts}) > 1:
        raise Refusal("joins parts of different shapes")
    shape = replaced(parts[0].shape, axis, sum(part.shape[axis] for part in parts))
    return Computed("join", tuple(parts), shape, parts[0].dtype, axis)


def arithmetic(operation: Operation, left: Expression, right: Expression) -> Expression:
    """The operands have one dtype, and shapes that broadcast."""
    axes = max(len(left.shape), len(right.shape))
    pair = [reshape(each, (1,) * (axes - len(each.shape)) + each.shape) for each in (left, right)]
    return _computed(operation, pair, tuple(map(max, pair[0].shape, pair[1].shape)))


def _computed(
    operation: Operation,
    operands: Sequence[Expression],
    shape: Shape,
    detail: object = None,
    dtype: str | None = None,
) -> Computed:
    if any(prod(each.shape) > _MOST_REPEATED and not varies(each) for each in operands):
        raise Refusal("computes on a large array that is the same for every sample")
    return Computed(operation, tuple(operands), shape, dtype or operands[0].dtype, detail)
