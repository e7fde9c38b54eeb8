"""Fields whose rows vary in size, and which a batch lays end to end without padding."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, SupportsIndex

import numpy as np

from batchloom import _core
from batchloom._arrays.borrowed import BorrowedArray
from batchloom._arrays.dtype import BOOL, INT64, DType
from batchloom._arrays.keepalive import KeepAlive
from batchloom._arrays.offsets import Offsets, borrow_offsets, chunk_table, read_only
from batchloom._schema.description import Description
from batchloom._schema.fields import BuildContext, Field, Kernel
from batchloom._schema.sizes import Counts
from batchloom.columns._column import Column, checked_row

# An axis is something that each row has a number of. Indices count along the first of these, and
# each row has one of the second.
NODE, GRAPH = "node", "graph"


class JoinedField(NamedTuple):
    source: BorrowedArray
    axis: str
    holds_indices: bool = False  # of its row's nodes, to be moved past those of earlier rows


class PaddedAxis(NamedTuple):
    size: int
    reserved: int  # for the extra row that owns the padding


class Joined(Column):
    """Fields that a batch joins: `x_<field>` and the counts `x_n_<axis>`, for a column `x`.

    Args:
        axes: The offsets of each axis but GRAPH, from 0. They must not change.
        numbered: By key, the axes for which a batch tells each value's row within the batch.
        padded: The axes that have one size in every batch. Each adds `x_<axis>_mask`.
    """

    __slots__ = ("_axes", "_fields", "_numbered", "_padded")

    def __init__(
        self,
        axes: Mapping[str, Counts],
        fields: Mapping[str, JoinedField],
        numbered: Mapping[str, str],
        padded: Mapping[str, PaddedAxis],
    ) -> None:
        every = {**axes, GRAPH: np.arange(len(axes[NODE]), dtype=np.int64)}
        self._axes = {axis: borrow_offsets(read_only(offsets)) for axis, offsets in every.items()}
        self._fields, self._numbered, self._padded = dict(fields), numbered, padded
        for key, field in fields.items():
            # The kernel checks too, so a mapped file need not be read through here.
            if field.holds_indices and not field.source.mapped:
                self._check_indices(key, field)

    def __len__(self) -> int:
        return len(self._axes[GRAPH])

    def __getitem__(self, row: SupportsIndex) -> dict[str, Any]:
        """One graph as it is stored: views of its fields, and `n_node` and the other counts."""
        number = checked_row(row, self)
        spans = {a: own.span(number, own.ends()[1]) for a, own in self._axes.items() if a != GRAPH}
        fields = {key: f.source.rows(spans.get(f.axis, number)) for key, f in self._fields.items()}
        return fields | {f"n_{axis}": span.stop - span.start for axis, span in spans.items()}

    def _describe(self) -> Description:
        raise TypeError("only a drop-in makes such a column, and never stores it")

    def _restore(self, options: dict[str, Any], arrays: dict[str, Any]) -> None:
        raise NotImplementedError

    def _check_indices(self, key: str, field: JoinedField) -> None:
        alive = KeepAlive()
        own, nodes = (_table(key, [self._axes[axis]], alive) for axis in (field.axis, NODE))
        axis = _core.GraphAxis(own, key, field.axis, None, 0)
        _core.Joined([field.source.view(alive)], key, axis, nodes).check_indices(len(self))

    def _traits(self) -> dict[str, object]:
        return {
            key: f"{field.source.dtype}{list(field.source.shape[1:])} a {field.axis}"
            for key, field in self._fields.items()
        }

    def _kernels(self, name: str, chunks: Sequence["Joined"], ragged_before: int) -> list[Kernel]:
        column = f"column {name!r}"

        def offsets(axis: str, context: BuildContext) -> _core.Offsets:
            if (name, axis) not in context.shared:
                own = [chunk._axes[axis] for chunk in chunks]
                context.shared[name, axis] = _table(column, own, context.alive)
            return context.shared[name, axis]

        def along(axis: str, context: BuildContext) -> _core.GraphAxis:
            size, reserved = self._padded.get(axis, (None, 0))
            return _core.GraphAxis(offsets(axis, context), column, f"{axis}s", size, reserved)

        def values(key: str, context: BuildContext) -> _core.Kernel:
            _, axis, holds_indices = self._fields[key]
            views = [chunk._fields[key].source.view(context.alive) for chunk in chunks]
            nodes = offsets(NODE, context) if holds_indices else None
            return _core.Joined(views, f"{column}: {key}", along(axis, context), nodes)

        def counts(axis: str, context: BuildContext) -> _core.Kernel:
            return _core.GraphCounts(along(axis, context), along(GRAPH, context))

        def numbers(axis: str, context: BuildContext) -> _core.Kernel:
            return _core.GraphNumbers(along(axis, context))

        def mask(axis: str, context: BuildContext) -> _core.Kernel:
            return _core.GraphMask(along(axis, context))

        def kernel(key: str, dtype: DType, rank: int, build: Any, axis: str) -> Kernel:
            largest = None if axis in self._padded else partial(_most_along, axis, chunks)
            indexes = key in self._fields and self._fields[key].holds_indices
            counted = self._padded.get(NODE if indexes else GRAPH if key in self._numbered else "")
            field = Field(f"{name}_{key}", dtype, rank, extent=counted and counted.size)
            return Kernel([field], build, largest, (name, axis))

        kernels = [
            kernel(key, source.dtype, len(source.shape), partial(values, key), axis)
            for key, (source, axis, _) in self._fields.items()
        ]
        for axis in self._axes:
            if axis != GRAPH:
                kernels.append(kernel(f"n_{axis}", INT64, 1, partial(counts, axis), GRAPH))
        for key, axis in self._numbered.items():
            kernels.append(kernel(key, INT64, 1, partial(numbers, axis), axis))
        return kernels + [
            kernel(f"{axis}_mask", BOOL, 1, partial(mask, axis), axis) for axis in self._padded
        ]


def _most_along(axis: str, chunks: Sequence[Joined], rows: int) -> int:
    """The most values that so many rows can have along an axis. A plan may repeat a row."""
    return rows * max(int(chunk._axes[axis].lengths.max(initial=0)) for chunk in chunks)


def _table(column: str, chunks: list[Offsets], alive: KeepAlive) -> _core.Offsets:
    return chunk_table(column, [(offsets, int(offsets.array[-1])) for offsets in chunks], alive)
