from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from batchloom import _core
from batchloom._source import Loan
from batchloom._targets import Field


class Column(ABC):
    """What a loader needs from each kind of data."""

    @abstractmethod
    def __len__(self) -> int:
        """The number of rows."""

    @abstractmethod
    def _traits(self) -> dict[str, object]:
        """What the parts of a `Concat` must agree on, by the names that errors use."""

    @abstractmethod
    def _fields(self, name: str) -> list[Field]:
        """The keys that a column called `name` adds to a batch."""

    @abstractmethod
    def _gather(self, parts: Sequence[Any], loan: Loan) -> _core.Column:
        """The kernel over `parts` laid end to end. They are of this kind, with these traits."""
