"""The keys of a batch, and the kernels that fill them."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from batchloom import _core
from batchloom._arrays.dtype import DType
from batchloom._arrays.keepalive import KeepAlive


class Field(NamedTuple):
    """One key of a batch. At rank 0 it is a Python integer."""

    name: str
    dtype: DType
    rank: int
    # If set, the array stays with NumPy, and the batch holds what this makes of it instead.
    finish: Callable[[Any], object] | None = None
    csr_width: int | None = None  # if set, a CSR matrix that the `Csr` kernel packs into bytes
    batch_axis: int = 0  # the one that runs over a batch's lines or entries
    # If its values are positions in the batch: among how many. With 0, its last value tells.
    extent: int | None = None


class BuildContext(NamedTuple):
    """What the kernels of one loader share as they are built."""

    alive: KeepAlive
    shared: dict[object, _core.Offsets]  # chunk tables, so that each is built once


class Kernel(NamedTuple):
    """A native kernel's outputs, which are known before any memory is borrowed, and its builder."""

    outputs: Sequence[Field]
    build: Callable[[BuildContext], _core.Kernel]
    # If the first axis of its outputs depends on which rows a batch has: the most for so many rows.
    largest: Callable[[int], int] | None = None
    along: tuple[str, str] | None = None  # the column and that axis, as plans' budgets name them
    # If its rows are remote: what takes its place while these shards are open.
    resident: Callable[[Mapping[Any, Any]], "Resident"] | None = None


class Resident(NamedTuple):
    """A kernel that holds only some runs of its column's rows."""

    kernel: Kernel
    runs: Sequence[tuple[int, int, int]]  # a first row, an end, and the kernel's first row
