"""From Python's values, as JSON and torch's files hold them, to a column."""

import json
import math
from collections.abc import Sequence
from datetime import date, time, timedelta
from decimal import Decimal
from itertools import chain
from typing import Any
from uuid import UUID

import numpy as np

from batchloom.columns import Ragged
from batchloom.io._numbers import NumberRange
from batchloom.io._source import Source

_NULL = type(None)


def _as_text(value: Any) -> str:
    if not isinstance(value, (Decimal, date, time, timedelta, UUID)):
        raise TypeError(f"JSON cannot hold a value of type {type(value).__name__}")
    return str(value)


_ENCODE = json.JSONEncoder(default=_as_text).encode


class ValueType:
    """Sees all values of a column, and then converts them, so that each keeps its value."""

    def __init__(self, name: str, source: Source) -> None:
        self._name, self._source = name, source
        self._outer: set[type] = set()
        self._inner: set[type] = set()  # of what lies deepest in lists
        self._shapes: set[tuple[int, ...] | None] = set()  # of a list's items; None if uneven
        self._range = NumberRange()

    def see(self, values: Sequence[Any]) -> None:
        self._outer.update(map(type, values))
        items = list(chain.from_iterable(each for each in values if type(each) is list))
        if items:
            shape, items = _unnested(items)
            self._shapes.add(shape)
            self._inner.update(map(type, items))
        for numbers in (values, items):
            types = set(map(type, numbers))
            if int in types:
                integers = numbers if len(types) == 1 else [n for n in numbers if type(n) is int]
                self._range.see_integers(integers)
            if float in types:
                self._range.see_floats()

    def unify(self, others: Sequence["ValueType"]) -> None:
        """Gives this column one type here and in other files."""
        for other in others:
            self._outer |= other._outer
            self._inner |= other._inner
            self._shapes |= other._shapes
            self._range.include(other._range)
        for other in others:
            other._outer, other._inner = self._outer, self._inner
            other._shapes, other._range = self._shapes, self._range

    def convert(self, values: Sequence[Any]) -> Any:
        """An array, a `Ragged`, or a list for `Objects`."""
        if self._outer == {list} and len(self._shapes) <= 1 and None not in self._shapes:
            if dtype := self._dtype(self._inner or {int}):
                shape = next(iter(self._shapes), None) or ()
                items = np.array(list(chain.from_iterable(values)), dtype)
                offsets = np.cumsum([0, *map(len, values)])
                return Ragged(items.reshape(len(items), *shape), offsets)
        elif dtype := self._dtype(self._outer):
            if _NULL in self._outer:
                self._source.note(f"column {self._name!r:.80} has NaN for missing values")
            return np.array([math.nan if each is None else each for each in values], dtype)
        if self._outer & {int, float}:
            self._source.note(f"no dtype holds all of column {self._name!r:.80} exactly")
        return as_objects(values, self._name, self._source, text=self._outer <= {str, _NULL})

    def _dtype(self, types: set[type]) -> Any:
        if types == {bool}:
            return np.bool_
        if types & {int, float} and types <= {int, float, _NULL} and _NULL not in self._inner:
            return self._range.dtype(missing=_NULL in types)
        return None


def as_objects(values: Sequence[Any], name: str, source: Source, *, text: bool) -> list[Any]:
    """As they are, or for saving as strings. `text` says that the whole column is text or None."""
    if not source.options.for_saving:
        return list(values)
    if text:
        if None in values:
            source.note(f"column {name!r:.80} is saved with empty strings for missing ones")
        return ["" if each is None else each for each in values]
    source.note(f"column {name!r:.80} is saved as JSON text")
    try:
        return [str(each) if isinstance(each, Decimal) else _ENCODE(each) for each in values]
    except TypeError as error:
        raise TypeError(
            f"column {name!r:.80} cannot be saved ({error}); leave it out with --columns"
        ) from None


def _unnested(items: list[Any]) -> tuple[tuple[int, ...] | None, list[Any]]:
    """The shape that all these have, and their innermost values."""
    shape: list[int] = []
    while list in (types := set(map(type, items))):
        if len(types) > 1 or len(lengths := set(map(len, items))) > 1 or len(shape) > 16:
            return None, []
        shape.append(lengths.pop())
        items = list(chain.from_iterable(items))
    return tuple(shape), items
