"""How far a pass has come."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from batchloom import _core
from batchloom.torch._row_numbers import Rows


class Progress:
    """The progress of a pass that cannot be resumed. An iterator that is reset gives its cursor."""

    def __init__(self, cursor: _core.Cursor | None = None) -> None:
        self.cursor = cursor or _core.Cursor()
        self.cursor.step = 0
        self.ended = False

    def starting(self) -> AbstractContextManager[None]:
        """Goes around torch's setting up of an iterator, which draws a seed."""
        return nullcontext()

    def draws(
        self, draws: Iterator[Rows], batch_size: int, as_indices: Callable[[Rows], list[Any]]
    ) -> Iterator[Rows]:
        """What is left of the pass, as draws that are not yet cut into batches."""
        return draws
