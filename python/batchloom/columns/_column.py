import inspect
import operator
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence, Sized
from functools import cache
from typing import Any, ClassVar, SupportsIndex, TypeVar

import numpy as np

from batchloom._arrays.borrowed import BorrowedArray
from batchloom._arrays.offsets import Offsets
from batchloom._arrays.portable import portable_arrays, restore_arrays
from batchloom._schema.description import Description
from batchloom._schema.fields import Kernel
from batchloom._schema.sizes import Counts, GraphSizes, Sequences
from batchloom._stored import migrate
from batchloom._stored.pickles import pack, unpack
from batchloom.columns._copy_rows import Rows, copy_rows

_Self = TypeVar("_Self", bound="Column")

_KINDS: dict[str, type["Column"]] = {}


class Column(ABC):
    """One kind of data. docs/contributing.md shows how to add another.

    A subclass has `len` and `[row]`, and up to six hooks, of which the first three are required.
    Where a hook takes `chunks`, they lie end to end, and are of this kind and with these traits.
    Its fields go in `__slots__`, for the reason in `_stored/pickles.py`.
    """

    _KIND: ClassVar[str]  # the name under which it is stored

    def __init_subclass__(cls, **arguments: Any) -> None:
        super().__init_subclass__(**arguments)
        if "_KIND" in vars(cls):
            _KINDS[cls._KIND] = cls

    @abstractmethod
    def __len__(self) -> int:
        """The number of rows."""

    @abstractmethod
    def __getitem__(self, row: SupportsIndex) -> Any:
        """One row as it is stored."""

    def __getstate__(self) -> dict[str, Any]:
        own = self._describe()
        return pack(self, {"options": own.options, "arrays": portable_arrays(own.arrays)})

    def __setstate__(self, state: dict[str, Any]) -> None:
        values = unpack(self, migrate.pickled_column(state, self._KIND))
        self._restore(values["options"], restore_arrays(values["arrays"]))

    def replace(self: _Self, **options: Any) -> _Self:
        """A column over the same memory, with these keyword arguments of its class changed.

        Example:
            >>> tokens = bl.Ragged.from_list([[5, 6, 7]])
            >>> data = {"targets": tokens.replace(shift=1, pad_value=-100)}
            >>> next(iter(bl.Loader(data, bl.Sequential(1))))["targets"].tolist()
            [[6, 7, -100]]
        """
        if not options:
            return self
        own = self._describe()
        known = [name for name in _keywords(own.kind) if name in own.options]
        for name in options:
            if name not in known:
                others = f"it has {', '.join(known)}" if known else "it has none"
                raise TypeError(f"{self!r} has no option {name!r} to replace; {others}")
        column = object.__new__(type(self))
        vars(column).update(vars(self))
        column._restore({**own.options, **options}, own.arrays)
        return column

    @abstractmethod
    def _describe(self) -> Description:
        """The column taken apart, with nothing copied."""

    @abstractmethod
    def _restore(self, options: dict[str, Any], arrays: dict[str, Any]) -> None:
        """Initialises the column from a description, whose arrays may be borrowed or bare."""

    @abstractmethod
    def _kernels(self, name: str, chunks: Sequence[Any], ragged_before: int) -> list[Kernel]:
        """What fills the keys of a column called `name`, which follows so many ragged ones."""

    def _traits(self) -> dict[str, object]:
        """What the chunks of a `Concat` must agree on, by the names that errors use."""
        return self._describe().options

    def _sizes(self, chunks: Sequence[Any]) -> Sequences | GraphSizes | None:
        """What plans may want to know of the rows."""
        return None

    def _saved(self, rows: Rows) -> Iterator[Description]:
        """Descriptions of these rows, which rise, for `save`: some at a time, and at least one.

        Each role holds an array or offsets, and an array holds no values of other rows.
        """
        own = self._describe()
        if not all(isinstance(each, (BorrowedArray, Offsets)) for each in own.arrays.values()):
            raise TypeError(f"{self!r} cannot be saved")
        return copy_rows([own], rows)


def restored(description: Description) -> Column:
    """The column that has this description."""
    if description.kind not in _KINDS:
        raise ValueError(f"its kind is {description.kind!r}, which this batchloom does not know")
    column = object.__new__(_KINDS[description.kind])
    column._restore(description.options, description.arrays)
    return column


def checked_row(row: SupportsIndex, column: Sized) -> int:
    """A row's number from 0, though it may be given from the end."""
    try:
        return range(len(column))[operator.index(row)]
    except IndexError:
        raise IndexError(f"row {row} is outside {column!r}") from None


def joined(sizes: Sequence[Counts]) -> Counts:
    return sizes[0] if len(sizes) == 1 else np.concatenate(sizes)


@cache
def _keywords(kind: str) -> list[str]:
    """The keyword-only arguments of our own class of this kind, not of a user's subclass."""
    parameters = inspect.signature(_KINDS[kind]).parameters.values()
    return [each.name for each in parameters if each.kind is each.KEYWORD_ONLY]
