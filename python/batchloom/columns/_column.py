import inspect
import operator
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, NamedTuple, SupportsIndex, TypeVar

import numpy as np

from batchloom._arrays.borrowed import BorrowedArray, from_portable
from batchloom._schema.fields import Kernel
from batchloom._schema.sizes import Counts, GraphSizes, Sequences
from batchloom._util.pickling import pack, unpack
from batchloom.columns._row_order import RowOrder

_Self = TypeVar("_Self", bound="Column")


class Stored(NamedTuple):
    """A column as `save` writes it. Sizes are counts, not offsets, so that rows can be added."""

    kind: str
    options: dict[str, Any]  # that JSON can hold
    arrays: dict[str, BorrowedArray]  # by role
    version: int = 1  # the first of the format that has this kind with these options


class Column(ABC):
    """What a loader needs from each kind of data.

    Where a method takes `chunks`, they lie end to end, and are of this kind and with these traits.
    A subclass lists its fields in `__slots__`, for the reason in `pickling`.
    """

    _KIND: ClassVar[str]  # in a saved data set

    @abstractmethod
    def __len__(self) -> int:
        """The number of rows."""

    def __getstate__(self) -> dict[str, Any]:
        return pack(self, {name: _portable(value) for name, value in self._state().items()})

    def __setstate__(self, state: dict[str, Any]) -> None:
        values = unpack(self, state, self._upgrade)
        self._restore({name: _from_portable(value) for name, value in values.items()})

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
        known = self._option_names()
        for name in options:
            if name not in known:
                others = f"it has {', '.join(known)}" if known else "it has none"
                raise TypeError(f"{self!r} has no option {name!r} to replace; {others}")
        column = object.__new__(type(self))
        vars(column).update(vars(self))
        column._restore_from(self, options)
        return column

    @abstractmethod
    def _traits(self) -> dict[str, object]:
        """What the chunks of a `Concat` must agree on, by the names that errors use."""

    @abstractmethod
    def _kernels(self, name: str, chunks: Sequence[Any], ragged_before: int) -> list[Kernel]:
        """What fills the keys of a column called `name`, which follows so many ragged ones."""

    def _sizes(self, chunks: Sequence[Any]) -> Sequences | GraphSizes | None:
        """What plans may want to know of it."""
        return None

    def _pieces(self) -> Sequence["Column"]:
        """The columns that store its rows, end to end. Kernels and sizes come from those."""
        return (self,)

    def _row_order(self) -> RowOrder | None:
        """Which of those rows it has, unless it has all, as they lie."""
        return None

    def _option_names(self) -> list[str]:
        """What `replace` takes: the keyword-only arguments of our own class, not of a user's."""
        own = next((kind for kind in type(self).__mro__ if "_KIND" in vars(kind)), type(self))
        parameters = inspect.signature(own).parameters.values()
        return [each.name for each in parameters if each.kind is each.KEYWORD_ONLY]

    def _restore_from(self, model: Any, options: dict[str, Any]) -> None:
        """Initialises the column as `model` with other options."""
        self._restore({**_unwrapped(model._state()), **options})

    def _state(self) -> dict[str, Any]:
        """For a pickle: plain values, borrowed arrays, and dicts of those."""
        raise TypeError(f"{self!r} cannot be pickled")

    def _restore(self, values: dict[str, Any]) -> None:
        """Initialises the column from its `_state`, in which arrays are no longer wrapped."""
        raise NotImplementedError

    def _upgrade(self, fields: dict[str, Any]) -> dict[str, Any]:
        """Takes the fields of 0.1 out of its `__dict__`, and returns them as a state."""
        raise NotImplementedError

    def _to_stored(self) -> Stored:
        raise TypeError(f"{self!r} cannot be saved")

    def _stored_pieces(self) -> Iterator[Stored]:
        """Its rows in order, in one run, or in several if they may not fit in memory."""
        yield self._to_stored()

    @classmethod
    def _from_stored(cls, options: dict[str, Any], arrays: dict[str, Any]) -> Any:
        raise NotImplementedError


def joined(sizes: Sequence[Counts]) -> Counts:
    return sizes[0] if len(sizes) == 1 else np.concatenate(sizes)


def _portable(value: Any) -> Any:
    """A borrowed array becomes `{None: ...}`, which no dict of named values can be."""
    if isinstance(value, BorrowedArray):
        return {None: value.portable()}
    return {k: _portable(each) for k, each in value.items()} if isinstance(value, dict) else value


def _unwrapped(value: Any) -> Any:
    if isinstance(value, BorrowedArray):
        return value.values
    return {k: _unwrapped(each) for k, each in value.items()} if isinstance(value, dict) else value


def _from_portable(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    if None in value:
        return from_portable(value[None])
    return {key: _from_portable(each) for key, each in value.items()}


def checked_row(row: SupportsIndex, column: Column) -> int:
    """From 0, though it may be given from the end."""
    try:
        return range(len(column))[operator.index(row)]
    except IndexError:
        raise IndexError(f"row {row} is outside {column!r}") from None
