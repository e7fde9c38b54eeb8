"""From columns to batches, for the native loader and for every drop-in."""

from collections.abc import Callable, Container, Sequence
from typing import Any

from batchloom import _core
from batchloom._arguments import naming
from batchloom._markers import Marker
from batchloom._source import Loan
from batchloom._table import Table
from batchloom._targets import Field, Target, make_outlet
from batchloom._threads import Threads

Batch = dict[str, Any]


class Engine:
    """A table, and pooled buffers for its batches."""

    def __init__(
        self,
        table: Table,
        to: Target,
        markers: Sequence[Marker] = (),
        *,
        pinned: bool = False,
        as_numpy: Container[str] = (),
        pools_of: "Engine | None" = None,
    ) -> None:
        """The keys `as_numpy` ignore the target. `pools_of` lends its pools if they fit."""
        self.table = table
        self._markers = markers
        self._delivery: _core.Delivery | None = None
        fields = [*table.fields(), *(field for marker in markers for field in marker.fields)]
        self._layout: list[tuple[Field, Target, bool]] = [
            (field, "numpy" if field.name in as_numpy else to, pinned) for field in fields
        ]
        reusable = pools_of is not None and pools_of._layout == self._layout
        self.outlets: list[_core.Outlet] = (
            pools_of.outlets if pools_of and reusable else self._new_outlets()
        )

    def _new_outlets(self) -> list[_core.Outlet]:
        outlets = {}
        for field, to, pinned in self._layout:
            with naming(f"column {field.name!r}"):
                if field.name in outlets:
                    raise ValueError("the loader adds a key of this name; rename the column")
                outlets[field.name] = make_outlet(field, to, pinned=pinned)
        return list(outlets.values())

    def deliver(self, loan: Loan, collate: Callable[[Any], object] | None = None) -> _core.Delivery:
        kernels = self.table.kernels(loan) + [marker.kernel() for marker in self._markers]
        return _core.Delivery(kernels, self.outlets, loan, loan.watches, collate)

    def feed(self, epoch: _core.Epoch, cursor: _core.Cursor, threads: Threads) -> _core.Feed:
        loan = Loan()
        delivery = self.deliver(loan)
        return _core.Feed(epoch, delivery, cursor, threads.policy(loan.look_ahead))

    def run(self, plan: _core.Plan, threads: Threads) -> "Pass":
        """All the batches of a plan whose order is already drawn."""
        epoch, cursor = _core.Epoch(plan), _core.Cursor(0)
        return Pass(lambda: self.feed(epoch, cursor, threads))

    def take(self, rows: Any) -> Batch:
        """One batch of these rows, made now. They are checked, and may be negative."""
        if self._delivery is None or self._delivery.stale():
            self._delivery = self.deliver(Loan(look_ahead=False))
        batch: Batch = self._delivery.take(rows, self.table.outline.rows)
        return batch


class Pass(_core.Batches):
    """An iterator over batches. It calls `open_feed` at the first `next()`, and to recover."""

    def __init__(self, open_feed: Callable[[], _core.Feed]) -> None:
        super().__init__()
        self._open = open_feed
