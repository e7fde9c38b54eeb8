import inspect
from collections.abc import Callable, Mapping, Sequence, Set, Sized
from contextvars import ContextVar
from typing import Any, SupportsIndex

import numpy as np

from batchloom._arrays import borrow
from batchloom._arrays.vectors import copy_counts
from batchloom._schema.description import Description
from batchloom._schema.fields import Kernel
from batchloom._schema.sizes import Counts
from batchloom._util.checks import integer
from batchloom._util.limits import MAX_LENGTH
from batchloom.columns._column import Column, checked_row

# The `rng` of the row that is being made, for any other Map whose rows go into it.
_OUTER_RNG: "ContextVar[np.random.Generator | None]" = ContextVar("outer_rng", default=None)


class Map(Column):
    """Rows that your own Python makes: row i is `function(items[i], rng)`, or `items[i]`.

    `rng` is a NumPy `Generator`. It and the global generators of Python, NumPy and torch are seeded
    from the loader's seed, the epoch and the row, so augmentations repeat on any number of workers
    or ranks, and after a resume. `Loader(workers=)` makes the rows in other processes.

    A Map is a column, or all of a loader's `data`. Rows that are dicts give the batch a key for
    each entry, and tuples give a tuple. Arrays, tensors and numbers are stacked. Other values come
    as lists.

    Args:
        items: Anything with a length that can be indexed, such as a list of paths or a `Dataset`.
        function: Makes a row from an item and `rng`, which is its second argument.
        lengths: The keys that are padded on their first axis, each with its length in every row, or
            with None if only the rows can tell. A key `x` gains `x_lengths`. Plans use lengths as
            they do a `Ragged` column's. For rows that are arrays, the lengths alone will do.
        pad_value: One for all padded keys, or a dict that has one for some of them.
        collate: Makes the batch from a list of rows, in place of all stacking and padding.

    Example:
        >>> def count_to(number, rng):
        ...     return {"steps": np.arange(1, number + 1), "name": f"to {number}"}
        >>> rows = bl.Map([1, 3], count_to, lengths={"steps": None})
        >>> batch = next(iter(bl.Loader(rows, bl.Sequential(2))))
        >>> batch["steps"]
        array([[1, 0, 0],
               [1, 2, 3]])
        >>> batch["steps_lengths"], batch["name"]
        (array([1, 3]), ['to 1', 'to 3'])
    """

    __slots__ = ("_collate", "_function", "_items", "_lengths", "_pad_value", "_rows")
    _KIND = "map"

    def __init__(
        self,
        items: Any,
        function: "Callable[[Any, np.random.Generator], Any] | None" = None,
        *,
        lengths: Any = None,
        pad_value: Any = 0,
        collate: Callable[[list[Any]], Any] | None = None,
    ) -> None:
        self._items, self._rows = _checked_items(items), len(items)
        self._function = _checked_function(function)
        self._lengths = _checked_lengths(lengths, self._rows)
        self._pad_value = dict(pad_value) if isinstance(pad_value, Mapping) else pad_value
        for key in pad_value if isinstance(pad_value, Mapping) else ():
            if key not in self._lengths:
                raise ValueError(f"pad_value has the key {key!r}, which lengths does not name")
        if not (collate is None or callable(collate)):
            raise TypeError(f"collate must be a function of a list of rows, not {collate!r:.60}")
        self._collate = collate

    def __len__(self) -> int:
        return self._rows

    def __getitem__(self, row: SupportsIndex) -> Any:
        """One row, to look at. Its `rng` is seeded by its number alone, and nothing else is.

        Inside a row of another Map, it draws from that row's `rng`.
        """
        number = checked_row(row, self)
        return self._make(number, _OUTER_RNG.get() or np.random.default_rng(number))

    def __repr__(self) -> str:
        name = getattr(self._function, "__name__", type(self._function).__name__)
        return f"Map({len(self):,} items{'' if self._function is None else f', {name}'})"

    def _item(self, row: int) -> Any:
        # pandas would look the number up among its labels.
        by_position = hasattr(type(self._items), "iloc")
        return self._items.iloc[row] if by_position else self._items[row]

    def _make(self, row: int, rng: "np.random.Generator") -> Any:
        token = _OUTER_RNG.set(rng)
        try:
            item = self._item(row)
            return item if self._function is None else self._function(item, rng)
        finally:
            _OUTER_RNG.reset(token)

    def _traits(self) -> dict[str, object]:
        padded = {key: "None" if each is None else "given" for key, each in self._lengths.items()}
        # As text, so that NaN equals NaN.
        return {"lengths": padded, "pad_value": str(self._pad_value), "collate": self._collate}

    def _kernels(self, name: str, chunks: Sequence["Map"], ragged_before: int) -> list[Kernel]:
        return []  # only its rows can tell its keys

    def _describe(self) -> Description:
        lengths = self._lengths.get(None, self._lengths)
        options = {"lengths": lengths, "pad_value": self._pad_value, "collate": self._collate}
        # A mapped file is then pickled as its path. The tuple hides any other items.
        items = borrow(self._items) if isinstance(self._items, np.memmap) else (self._items,)
        return Description(self._KIND, options, {"items": items, "function": self._function})

    def _restore(self, options: dict[str, Any], arrays: dict[str, Any]) -> None:
        items = arrays["items"]
        items = items[0] if type(items) is tuple else borrow(items).values
        Map.__init__(self, items, arrays["function"], **options)


def _checked_items(items: Any) -> Any:
    indexable = isinstance(items, Sized) and hasattr(type(items), "__getitem__")
    if not indexable or isinstance(items, (str, bytes, Mapping, Set)):
        raise TypeError(
            f"Map needs items that have a length and an order, not a {type(items).__name__}; give "
            "a list, such as sorted(paths), or a map-style dataset"
        )
    return items


def _checked_function(function: Any) -> Any:
    if not (function is None or callable(function)):
        raise TypeError(f"function must be callable, not {function!r:.60}")
    try:
        signature = inspect.signature(function, follow_wrapped=False)
    except (TypeError, ValueError):  # None, or built in
        return function
    try:
        *_, second = signature.bind("item", "rng").arguments
    except TypeError:
        raise TypeError(
            f"function is called with an item and an rng, but takes {signature!s:.80}; give it a "
            "second argument, which it need not use"
        ) from None
    if second != "rng" and signature.parameters[second].default is not signature.empty:
        raise TypeError(
            f"function is called with an item and an rng, which would become its option {second!r}"
            "; name that rng, or wrap the function, as in lambda path, rng: np.load(path)"
        )
    return function


def _checked_lengths(given: Any, rows: int) -> dict[str | None, Any]:
    """By key. The key None stands for a row that is itself the sequence."""
    if given is None:
        return {}
    if not isinstance(given, Mapping):
        return {None: _checked_counts("lengths", given, rows)}
    for key in given:
        if not isinstance(key, str):
            raise TypeError(f"the keys of lengths must be strings, not {key!r:.60}")
    return {
        key: None if each is None else _checked_counts(f"lengths[{key!r}]", each, rows)
        for key, each in given.items()
    }


def _checked_counts(name: str, given: Any, rows: int) -> Counts:
    counts = copy_counts(name, given)
    if len(counts) != rows:
        raise ValueError(f"{name} has {len(counts):,} values, for {rows:,} items")
    integer(f"the largest of {name}", counts.max(initial=0), maximum=MAX_LENGTH)
    return counts
