from collections.abc import Callable, Iterator
from typing import Any

from batchloom import _core
from batchloom._arrays.keepalive import KeepAlive
from batchloom._batcher.batcher import Batcher, Pass
from batchloom._batcher.threads import Threads
from batchloom.columns._table import Table
from batchloom.torch._bulk_draws import Rows
from batchloom.torch._recognise.datasets import DatasetSpec, Unsupported

_MOST_QUESTIONS = 256  # before each batch; past that, asking would cost more than gathering


class Gatherer:
    """Makes a dataset's batches natively, and follows the dataset when it changes.

    Raises Unsupported, when it is made, for a dataset that it cannot gather.
    """

    def __init__(
        self,
        read: Callable[[], DatasetSpec],
        threads: Threads,
        *,
        pinned: bool = False,
        pools_of: Batcher | None = None,
    ) -> None:
        self._read, self._threads, self._pinned = read, threads, pinned
        self._refresh(pools_of)

    def take(self, indices: Any) -> Any:
        """One batch, now."""
        self._follow_changes()
        return self._maker.take(indices, self._rows)

    def run(self, rows: Rows, batch_size: int) -> Iterator[Any]:
        """These rows in batches, on threads where that pays."""
        if len(rows) <= batch_size or not 0 <= rows.min() <= (last := rows.max()) < self._rows:
            starts = range(0, len(rows), batch_size)
            return map(self.take, (rows[first : first + batch_size] for first in starts))
        epoch, cursor = _core.Epoch(_core.Listed(rows, batch_size)), _core.Cursor(0)

        def open_feed() -> _core.Feed:
            self._follow_changes()
            if last >= self._rows:
                raise IndexError(f"the dataset has shrunk to {self._rows} rows in mid-epoch")
            return _core.Feed(epoch, self._maker, cursor, self._policy)

        return Pass(open_feed)

    def _follow_changes(self) -> None:
        if self._maker.stale():
            try:
                self._refresh(self.batcher)
            except Unsupported as reason:
                raise ValueError(f"the dataset changed in mid-epoch, and now {reason}") from None

    def _refresh(self, pools_of: Batcher | None) -> None:
        spec = self._read()
        try:
            table = Table(spec.columns)
            self.batcher = Batcher(
                table, "torch", spec.generated, pinned=self._pinned, pools_of=pools_of
            )
        except TypeError as error:
            raise Unsupported(str(error)) from error
        threads = self._threads._replace(look_ahead=True) if spec.private else self._threads
        # Workers keep the tensors that the dataset had when the pass began, as torch's own do.
        watching = not threads.look_ahead and len(spec.questions) <= _MOST_QUESTIONS
        alive = KeepAlive(look_ahead=not watching, tensors_watched=watching)
        for question in spec.questions if watching else ():
            alive.watch(question)
        self._rows = table.data_sizes.rows
        self._maker = self.batcher.maker(alive, spec.collate)
        self._policy = threads.policy(alive.look_ahead)
