"""From columns to batches, for the native loader and for every drop-in."""

from collections.abc import Callable, Container, Sequence
from typing import Any

from batchloom import _core
from batchloom._arrays.keepalive import KeepAlive
from batchloom._batcher.targets import Target, make_exporter
from batchloom._batcher.threads import Threads
from batchloom._schema.fields import Field
from batchloom._schema.generated import GeneratedKeys
from batchloom._util.checks import naming
from batchloom.columns._table import Table

Batch = dict[str, Any]


class Batcher:
    """A table, and pooled buffers for its batches."""

    def __init__(
        self,
        table: Table,
        to: Target,
        generated: Sequence[GeneratedKeys] = (),
        *,
        pinned: bool = False,
        as_numpy: Container[str] = (),
        pools_of: "Batcher | None" = None,
    ) -> None:
        """The keys `as_numpy` ignore the target. `pools_of` lends its pools if they fit."""
        self.table = table
        self._generated = generated
        self._maker: _core.BatchMaker | None = None
        fields = [*table.fields(), *(field for keys in generated for field in keys.fields)]
        self._layout: list[tuple[Field, Target, bool]] = [
            (field, "numpy" if field.name in as_numpy else to, pinned) for field in fields
        ]
        reusable = pools_of is not None and pools_of._layout == self._layout
        self.exporters: list[_core.Exporter] = (
            pools_of.exporters if pools_of and reusable else self._new_exporters()
        )

    def _new_exporters(self) -> list[_core.Exporter]:
        exporters = {}
        for field, to, pinned in self._layout:
            with naming(f"column {field.name!r}"):
                if field.name in exporters:
                    raise ValueError("the loader adds a key of this name; rename the column")
                exporters[field.name] = make_exporter(field, to, pinned=pinned)
        return list(exporters.values())

    def maker(
        self, alive: KeepAlive, collate: Callable[[Any], object] | None = None
    ) -> _core.BatchMaker:
        kernels = self.table.kernels(alive) + [keys.kernel() for keys in self._generated]
        return _core.BatchMaker(kernels, self.exporters, alive, alive.watches, collate)

    def feed(self, epoch: _core.Epoch, cursor: _core.Cursor, threads: Threads) -> _core.Feed:
        alive = KeepAlive()
        maker = self.maker(alive)
        return _core.Feed(epoch, maker, cursor, threads.policy(alive.look_ahead))

    def run(self, plan: _core.Plan, threads: Threads) -> "Pass":
        """All the batches of a plan whose order is already drawn."""
        epoch, cursor = _core.Epoch(plan), _core.Cursor(0)
        return Pass(lambda: self.feed(epoch, cursor, threads))

    def take(self, rows: Any) -> Batch:
        """One batch of these rows, made now. They are checked, and may be negative."""
        if self._maker is None or self._maker.stale():
            self._maker = self.maker(KeepAlive(look_ahead=False))
        batch: Batch = self._maker.take(rows, self.table.data_sizes.rows)
        return batch


class Pass(_core.Batches):
    """An iterator over batches. It calls `open_feed` at the first `next()`, and to recover."""

    def __init__(self, open_feed: Callable[[], _core.Feed]) -> None:
        super().__init__()
        self._open = open_feed
