"""The loader: columns and a plan in, batches out."""

from collections.abc import Iterator, Mapping
from typing import Any, Literal

from batchloom import _core
from batchloom._arguments import choice, flag, naming, optional_integer
from batchloom._course import Course
from batchloom._dtype import INT64
from batchloom._source import Loan
from batchloom._table import Table
from batchloom._targets import OUTLETS, Field
from batchloom._threads import available_threads
from batchloom.plans._plan import Plan

__all__ = ["Loader"]

_MAX_THREADS = 1024


class Loader:
    """Iterates over batches, each a plain dict with the columns' names as keys.

    Each pass is a new epoch. A batch never changes while anything refers to it, and is the caller's
    to modify. The data is read in place, and possibly ahead: change it only between passes.

    >>> from batchloom import Sequential
    >>> [batch["x"].tolist() for batch in Loader({"x": [5, 6, 7]}, Sequential(2))]
    [[5, 6], [7]]

    Args:
        data: Columns by name, all with the same number of rows.
        plan: Which rows make each batch, such as `Shuffled(256)`.
        seed: The same seed gives the same batches, on any machine and thread count.
        to: The framework whose arrays the batches hold.
        index: Whether to add `batch["index"]`, the source row numbers.
        threads: How many threads make batches, the calling one included. By default the loader
            chooses, from the size of a batch and the cores that this process may use.
    """

    def __init__(
        self,
        data: Mapping[str, Any],
        plan: Plan,
        *,
        seed: int = 0,
        to: Literal["numpy", "torch"] = "numpy",
        index: bool = False,
        threads: int | None = None,
    ) -> None:
        self._to = choice("to", to, list(OUTLETS))
        self._index = flag("index", index)
        threads = optional_integer("threads", threads, minimum=1, maximum=_MAX_THREADS)
        self._threads = threads or available_threads()
        self._threads_given = threads is not None
        self._table = Table(data)
        self._course = Course(plan, self._table.outline, seed)
        self._outlets = self._make_outlets()

    def __len__(self) -> int:
        """The number of batches in a whole epoch."""
        return self._course.steps

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return _Pass(self)

    def __repr__(self) -> str:
        course = self._course
        epoch, step = course.position.current
        return (
            f"<Loader {self._table!r}, {course.plan!r}, seed={course.seed}, to={self._to!r}: "
            f"epoch {epoch}, step {step:,} of {len(self):,}>"
        )

    @property
    def epoch(self) -> int:
        """The epoch in progress, from 0. It goes up as an epoch's last batch is delivered."""
        return self._course.position.current[0]

    def set_epoch(self, epoch: int) -> None:
        """Makes the next pass this epoch. Naming a restored state's epoch keeps its position."""
        self._course.set_epoch(epoch)

    def state_dict(self) -> dict[str, Any]:
        """The position after the last delivered batch, as a small dict that JSON can hold."""
        return self._course.state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Makes the next pass go on from `state`, which must fit this plan, seed and data."""
        self._course.load_state_dict(state)

    def _make_outlets(self) -> list[_core.Outlet]:
        fields = self._table.fields()
        if self._index:
            fields.append(Field("index", INT64, 1))
        outlets = {}
        for field in fields:
            with naming(f"column {field.name!r}"):
                if field.name in outlets:
                    raise ValueError("the loader adds a key of this name; rename the column")
                outlets[field.name] = OUTLETS[self._to](field)
        return list(outlets.values())

    def _open_feed(self, epoch: _core.Epoch, cursor: _core.Cursor) -> _core.Feed:
        loan = Loan()
        columns = self._table.gathers(loan)
        if self._index:
            columns.append(_core.RowNumbers())
        policy = _core.ThreadPolicy(self._threads, self._threads_given, look_ahead=loan.secure)
        moved = None if loan.secure else loan.moved
        return _core.Feed(epoch, columns, self._outlets, cursor, policy, loan, moved)


class _Pass(_core.Batches):
    """One epoch. It begins at the first `next()`, so a throwaway `iter()` changes nothing."""

    def __init__(self, loader: Loader) -> None:
        super().__init__()
        self._loader = loader
        self._begun: tuple[int, _core.Cursor] | None = None
        self._epoch: _core.Epoch | None = None

    def _open(self) -> _core.Feed:
        course = self._loader._course
        self._begun = self._begun or course.position.begin_pass()
        number, cursor = self._begun
        self._epoch = self._epoch or course.schedule(number)
        return self._loader._open_feed(self._epoch, cursor)
