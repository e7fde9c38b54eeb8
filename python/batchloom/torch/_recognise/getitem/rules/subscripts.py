"""`array[key]`. Slices clip and wrap in silence, so the bounds are proved for every index."""

from typing import Any

import numpy as np

from batchloom.torch._recognise.getitem.refusal import Refusal
from batchloom.torch._recognise.getitem.rules.casts import checked, is_tensor
from batchloom.torch._recognise.getitem.sandbox.constant import is_constant
from batchloom.torch._recognise.getitem.sandbox.containers import StoredList
from batchloom.torch._recognise.getitem.sandbox.index import Index
from batchloom.torch._recognise.getitem.sandbox.stand_in import example_of, held
from batchloom.torch._recognise.getitem.sandbox.trace import Trace
from batchloom.torch._recognise.getitem.tree import build
from batchloom.torch._recognise.getitem.tree.nodes import Expression
from batchloom.torch._recognise.getitem.tree.placement import Span

_POSITIONS = ("int8", "int16", "int32", "int64", "uint16", "uint32")  # torch reads uint8 as a mask


def subscript(trace: Trace, operand: Expression, key: Any) -> Expression:
    """The selected elements. An axis that the key drops has length 1, and none is added."""
    parts = list(key) if type(key) is tuple else [key]
    lists = [place for place, part in enumerate(parts) if _is_list(part)]
    numbers = [place for place, part in enumerate(parts) if _is_number(part)]
    # Otherwise NumPy may move the list's axis to the front.
    if len(lists) > 1 or (lists and numbers and numbers != list(range(lists[0]))):
        raise Refusal("mixes a list of positions with other positions")

    axes = dict(_by_axis([part for part in parts if part is not None], len(operand.shape)))
    later = {axis: part for axis, part in axes.items() if _is_list(part) or _is_data(part)}
    for axis in sorted(axes.keys() - later.keys()):
        operand = build.narrow(operand, axis, span_of(axes[axis], operand.shape[axis]))
    for axis, part in later.items():
        if _is_list(part):
            operand = build.take(operand, axis, positions_of(part, operand.shape[axis]))
        else:
            operand = _looked_up(trace, operand, axis, held(part))
    return operand


def span_of(part: Any, size: int) -> Span:
    """The positions that an integer or a slice selects on an axis of this size."""
    if type(part) is not slice:
        if isinstance(held(part), Index):
            return Span(*_inside(held(part), size, size - 1))
        return Span(0, range(size)[_integer(part)])
    start, stop = held(part.start), held(part.stop)
    stride = 1 if part.step is None else _integer(part.step)
    if not isinstance(start, Index) and not isinstance(stop, Index):
        low, high = (None if end is None else _integer(end) for end in (part.start, part.stop))
        positions = range(size)[low:high:stride]
        return Span(0, positions.start if positions else 0, len(positions), stride)
    if not (isinstance(start, Index) and isinstance(stop, Index) and start.step == stop.step):
        raise Refusal("takes a slice whose length depends on the index", "use windows of one size")
    if stride < 1:
        raise Refusal("takes a window backwards")
    (step, first), (_, end) = _inside(start, size, size), _inside(stop, size, size)
    return Span(step, first, len(range(first, end, stride)), stride)


def positions_of(part: Any, size: int) -> tuple[int, ...]:
    return tuple(range(size)[_integer(each)] for each in part)


def _by_axis(parts: list[Any], axes: int) -> list[tuple[int, Any]]:
    dots = next((place for place, part in enumerate(parts) if part is ...), len(parts))
    before, after = parts[:dots], parts[dots + 1 :]
    if len(before) + len(after) > axes:
        raise IndexError(f"too many indices for {axes} dimensions")
    return [*enumerate(before), *enumerate(after, axes - len(after))]


def _inside(index: Index, size: int, last: int) -> tuple[int, int]:
    """Its step and first value, counted from the start."""
    if index.low >= 0 and index.high <= last:
        return index.step, index.first
    if index.low >= -size and index.high < 0:
        return index.step, index.first + size
    raise Refusal(
        f"reaches positions {index.low} to {index.high} on an axis of {size}",
        "make __len__ count only the samples that lie wholly inside the array",
    )


def _integer(part: Any) -> int:
    example = example_of(part) if is_constant(part) else None
    if type(example) is int or isinstance(example, np.integer):
        return int(example)
    raise Refusal("indexes with something other than the index, integers and slices of those")


def _looked_up(trace: Trace, table: Expression, axis: int, position: Any) -> Expression:
    row = position.expression()
    if row.shape or row.dtype not in _POSITIONS:
        raise Refusal(f"indexes with an array of {row.dtype} and shape {row.shape}")
    if is_tensor(position.example()) and row.dtype not in ("int32", "int64"):
        raise Refusal(f"indexes with a tensor of {row.dtype}")
    size, others = table.shape[axis], [each for each in range(len(table.shape)) if each != axis]
    row = checked(trace, build.cast(row, "int64"), -size, size - 1)
    found = build.lookup(build.permute(table, (axis, *others)), row)
    return build.reshape(found, (*table.shape[:axis], 1, *table.shape[axis + 1 :]))


def _is_list(part: Any) -> bool:
    value = held(part)
    return type(value) is list or (isinstance(value, StoredList) and value.kind is list)


def _is_number(part: Any) -> bool:
    return not (part is None or part is ... or type(part) is slice or _is_list(part))


def _is_data(part: Any) -> bool:
    return hasattr(held(part), "expression") and not isinstance(held(part), Index)
