"""Does the Computed nodes of an expression, once for a whole batch of the gathered columns."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch

from batchloom.torch._recognise.getitem.tree.nodes import (
    Computed,
    Expression,
    Gather,
    Operation,
    walk,
)
from batchloom.torch._recognise.getitem.tree.placement import Shape
from batchloom.torch._recognise.strides import Strides


class Step(NamedTuple):
    """A Computed node whose operands are places in a list of tensors. It compares by value."""

    operation: Operation
    operands: tuple[int, ...]
    shape: Shape
    dtype: str
    detail: Any


class _Outside(Exception):
    """The batch holds a value for which there is no proof."""


@dataclass
class Program:
    """Equal programs let a ConcatDataset gather its parts as one table.

    Args:
        counts: For each column, None, or the step and the first of the numbers that its row numbers
            stand for.
        from_dataset: Makes the value as torch does, from indices that are one more column.
    """

    counts: tuple[tuple[int, int] | None, ...]
    steps: tuple[Step, ...]
    strides: Strides | None
    from_dataset: Callable[[list[int]], Any] | None
    _calls: list[Any] = field(init=False, compare=False)

    def __post_init__(self) -> None:
        self._calls = [(_function(step), step.operands) for step in self.steps]

    def __call__(self, *columns: Any) -> Any:
        values = [
            column if count is None else _counted(column, *count)
            for column, count in zip(columns, self.counts, strict=False)
        ]
        try:
            for function, operands in self._calls:
                values.append(function(*[values[place] for place in operands]))
        except _Outside:
            pass
        else:
            batch = values[-1].contiguous()
            if self.strides is not None:
                return self.strides(batch)
            # An axis of length 1 may have any stride, which from four axes on can name a format.
            odd = batch.ndim >= 4 and 1 in batch.shape
            return batch.view(batch.numel()).view(batch.shape) if odd else batch
        assert self.from_dataset is not None
        return self.from_dataset(columns[-1].tolist())


def _counted(rows: Any, step: int, first: int) -> torch.Tensor:
    return torch.from_numpy(rows if (step, first) == (1, 0) else rows * step + first)


def split(
    expression: Expression, table_of: Callable[[Gather], Any]
) -> tuple[list[Expression], tuple[Step, ...]]:
    """The nodes that are columns, and the steps from those to the result."""
    nodes = walk(expression, {})
    computed = [node for node in nodes if isinstance(node, Computed) and node.operands]
    columns = [node for node in nodes if node not in computed]
    places = {node: place for place, node in enumerate([*columns, *computed])}

    def step(node: Computed) -> Step:
        operands, detail = tuple(places[each] for each in node.operands), node.detail
        if node.operation == "lookup":
            detail = partial(_lookup, table_of(detail))
        return Step(node.operation, operands, node.shape, node.dtype, detail)

    return columns, tuple(map(step, computed))


def _function(step: Step) -> Any:
    """Axis 0 is the batch's."""
    detail = step.detail
    match step.operation:
        case "cast":
            return operator.methodcaller("to", getattr(torch, step.dtype))
        case "within":
            return partial(_within, *detail)
        case "narrow":
            axis, (_, first, length, stride) = detail
            positions = range(first, first + length * stride, stride)
            return partial(_take, axis + 1, positions)
        case "take":
            return partial(_take, detail[0] + 1, detail[1])
        case "lookup":
            return detail
        case "permute":
            return operator.methodcaller("permute", 0, *(axis + 1 for axis in detail))
        case "reshape":
            return lambda batch: batch.reshape(batch.shape[0], *step.shape)
        case "join":
            return lambda *parts: torch.cat(parts, detail + 1)
        case _:
            return getattr(operator, step.operation)


def _within(low: int, high: int, batch: torch.Tensor) -> torch.Tensor:
    values = (batch.float() if batch.dtype is torch.bfloat16 else batch).numpy()
    if not values.size:
        return batch
    least, most = np.minimum.reduce(values, None), np.maximum.reduce(values, None)
    if not (low <= least.item() and most.item() <= high):  # Python compares exactly; a NaN fails
        raise _Outside
    return batch


def _take(axis: int, positions: Sequence[int], batch: torch.Tensor) -> torch.Tensor:
    if isinstance(positions, range) and positions.step > 0:
        return batch[
            (*[slice(None)] * axis, slice(positions.start, positions.stop, positions.step))
        ]
    return batch.index_select(axis, torch.tensor(positions, dtype=torch.int64))


def _lookup(table: Any, rows: torch.Tensor) -> torch.Tensor:
    if isinstance(table, np.ndarray):
        return torch.from_numpy(table[rows.numpy()[:, None]])
    return table[rows[:, None]]  # type: ignore[no-any-return]
