from collections.abc import Callable, Iterator
from typing import Any

from batchloom import _core
from batchloom._engine import Engine, Pass
from batchloom._source import Loan
from batchloom._table import Table
from batchloom._threads import Threads
from batchloom.torch._datasets import Recipe, Unsupported
from batchloom.torch._samplers import Rows

_MOST_QUESTIONS = 256  # before each batch; past that, asking would cost more than gathering


class Gatherer:
    """Makes a dataset's batches natively, and follows the dataset when it changes.

    Raises Unsupported, when it is made, for a dataset that it cannot gather.
    """

    def __init__(
        self,
        read: Callable[[], Recipe],
        threads: Threads,
        *,
        pinned: bool = False,
        pools_of: Engine | None = None,
    ) -> None:
        self._read, self._threads, self._pinned = read, threads, pinned
        self._refresh(pools_of)

    def take(self, indices: Any) -> Any:
        """One batch, now."""
        self._follow_changes()
        return self._delivery.take(indices, self._rows)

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
            return _core.Feed(epoch, self._delivery, cursor, self._policy)

        return Pass(open_feed)

    def _follow_changes(self) -> None:
        if self._delivery.stale():
            try:
                self._refresh(self.engine)
            except Unsupported as reason:
                raise ValueError(f"the dataset changed in mid-epoch, and now {reason}") from None

    def _refresh(self, pools_of: Engine | None) -> None:
        recipe = self._read()
        try:
            table = Table(recipe.columns)
            self.engine = Engine(
                table, "torch", recipe.markers, pinned=self._pinned, pools_of=pools_of
            )
        except TypeError as error:
            raise Unsupported(str(error)) from error
        threads = self._threads._replace(look_ahead=True) if recipe.private else self._threads
        # Workers keep the tensors that the dataset had when the pass began, as torch's own do.
        watching = not threads.look_ahead and len(recipe.questions) <= _MOST_QUESTIONS
        loan = Loan(look_ahead=not watching, tensors_watched=watching)
        for question in recipe.questions if watching else ():
            loan.watch(question)
        self._rows = table.outline.rows
        self._delivery = self.engine.deliver(loan, recipe.collate)
        self._policy = threads.policy(loan.look_ahead)
