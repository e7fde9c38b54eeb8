"""The two kinds of expression. Shapes and axes are those of one sample; dtypes are names."""

from dataclasses import dataclass
from typing import Any, Literal

from batchloom.torch._recognise.getitem.tree.placement import Placement, Shape

# With the meaning of each one's `detail`.
Operation = Literal[
    "count",  # (step, first): the number `first + i * step`
    "cast",
    "within",  # (low, high): the operand; a batch with a value outside goes to the dataset
    "narrow",  # (axis, a Span whose step is 0)
    "take",  # (axis, positions)
    "lookup",  # a Gather that is alike for all samples: its row at the operand
    "permute",  # the order of the axes
    "reshape",
    "join",  # the axis
    "add",
    "sub",
    "mul",
    "truediv",
    "floordiv",
    "mod",
]


@dataclass(frozen=True, eq=False)
class Gather:
    """Elements of an array or a tensor, cast as torch casts them. C++ makes these batches."""

    source: Any
    layout: Placement
    source_dtype: str
    dtype: str

    @property
    def shape(self) -> Shape:
        return self.layout.shape


@dataclass(frozen=True, eq=False)
class Computed:
    """An operation that is done once for a whole batch."""

    operation: Operation
    operands: tuple["Expression", ...]
    shape: Shape
    dtype: str
    detail: Any = None


Expression = Gather | Computed


def walk(expression: Expression, seen: dict[Expression, None]) -> dict[Expression, None]:
    """Adds each node to `seen` once, after its operands."""
    if expression not in seen:
        for operand in expression.operands if isinstance(expression, Computed) else ():
            walk(operand, seen)
        seen[expression] = None
    return seen


def varies(expression: Expression) -> bool:
    """Whether it depends on the index."""
    return any(
        node.layout.step
        if isinstance(node, Gather)
        else node.operation == "count" and node.detail[0]
        for node in walk(expression, {})
    )
