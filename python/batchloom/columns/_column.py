from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from batchloom import _core
from batchloom._arrays.keepalive import KeepAlive
from batchloom._schema.fields import Field
from batchloom._schema.sizes import DataSizes


class Column(ABC):
    """What a loader needs from each kind of data.

    Where a method takes `parts`, they lie end to end, and are of this kind and with these traits.
    """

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
    def _kernels(
        self, name: str, parts: Sequence[Any], data_sizes: DataSizes, alive: KeepAlive
    ) -> list[_core.Kernel]:
        """What fills those keys, in their order."""

    def _describe(self, name: str, parts: Sequence[Any], data_sizes: DataSizes) -> None:  # noqa: B027
        """Adds what plans may want to know to the data_sizes."""


def joined(sizes: Sequence[NDArray[np.int64]]) -> NDArray[np.int64]:
    return sizes[0] if len(sizes) == 1 else np.concatenate(sizes)
