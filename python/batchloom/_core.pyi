from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from typing_extensions import Self

_Counts = NDArray[np.int64]
_Weights = NDArray[np.float64]

version: str
compiler: str
simd: str

class Permutation:
    def __init__(self, size: int, seed: int, epoch: int, /) -> None: ...
    def at(self, position: int, /) -> int: ...
    def read(self, first: int, count: int, stride: int, /) -> _Counts: ...

class Order: ...

class Sequential(Order):
    def __init__(self, rows: int, /) -> None: ...

class Shuffled(Order):
    def __init__(self, rows: int, /) -> None: ...

class WeightedDraws(Order):
    def __init__(self, weights: _Weights, draws: int, /) -> None: ...

class WeightedShuffle(Order):
    def __init__(self, weights: _Weights, draws: int, /) -> None: ...

class MixedRows(Order):
    def __init__(self, part_sizes: _Counts, weights: _Weights, draws: int, /) -> None: ...

class Plan:
    @property
    def steps(self) -> int: ...

class FixedBatches(Plan):
    def __init__(self, order: Order, batch_size: int, drop_last: bool, /) -> None: ...

class MixedBatches(Plan):
    def __init__(
        self, part_sizes: _Counts, weights: _Weights, draws: int, batch_size: int, /
    ) -> None: ...

class Epoch:
    def __init__(self, plan: Plan, seed: int, number: int, /) -> None: ...

class ArrayView:
    def __init__(self, array: NDArray[Any], swapped: Sequence[tuple[int, int]]) -> None: ...

class Column: ...

class Dense(Column):
    def __init__(self, parts: Sequence[ArrayView], /) -> None: ...

class RowNumbers(Column):
    def __init__(self) -> None: ...

class PoolStatistics:
    @property
    def allocations(self) -> int: ...
    @property
    def in_use(self) -> int: ...
    @property
    def idle(self) -> int: ...
    @property
    def idle_bytes(self) -> int: ...

class Outlet:
    def __init__(
        self,
        name: str,
        dtype: np.dtype[Any],
        rank: int,
        prototype: object,
        convert: Callable[[NDArray[Any]], object] | None,
        /,
    ) -> None: ...
    @property
    def uses_dlpack(self) -> bool: ...
    @property
    def pool(self) -> PoolStatistics: ...

class Cursor:
    def __init__(self, step: int, /) -> None: ...
    @property
    def step(self) -> int: ...

class ThreadPolicy:
    def __init__(self, threads: int, use_all: bool, look_ahead: bool) -> None: ...

class Pace:
    @property
    def workers(self) -> int: ...
    @property
    def depth(self) -> int: ...
    @property
    def look_ahead(self) -> bool: ...

class Feed:
    def __init__(
        self,
        epoch: Epoch,
        columns: Sequence[Column],
        outlets: Sequence[Outlet],
        cursor: Cursor,
        policy: ThreadPolicy,
        loan: object,
        moved: Callable[[], bool] | None,
        /,
    ) -> None: ...

class Batches:
    def __init__(self) -> None: ...
    def __iter__(self) -> Self: ...
    def __next__(self) -> Any: ...
    @property
    def _pace(self) -> Pace | None: ...
