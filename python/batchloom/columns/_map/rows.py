"""A table's Map column: it makes rows, and a batch of them."""

import os
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import accumulate
from typing import Any

import numpy as np

from batchloom import _core
from batchloom._schema.sizes import Counts
from batchloom._util.checks import naming
from batchloom.columns._column import joined
from batchloom.columns._map.collate import Collator
from batchloom.columns._map.column import Map

WHOLE = ""  # the name, in a table, of a Map that is all of a loader's data


class MapRows:
    """The chunks of a Map column, end to end.

    Args:
        first_ragged: The number of ragged columns before it.

    Attributes:
        lengths: Of each padded key, or None if only the rows can tell.
        ragged: Of each key that has lengths, its number among the table's ragged columns.
    """

    def __init__(self, name: str, chunks: Sequence[Map], first_ragged: int) -> None:
        self.name = name = name or "data"
        self._chunks = list(chunks)
        self._starts = list(accumulate(map(len, chunks), initial=0))
        self.collate, self._pad_value = chunks[0]._collate, chunks[0]._pad_value
        self.lengths: dict[str, Counts | None] = {
            key or name: None if each is None else joined([c._lengths[key] for c in chunks])
            for key, each in chunks[0]._lengths.items()
        }
        known = [key for key, each in self.lengths.items() if each is not None]
        self.ragged = {key: number for number, key in enumerate(known, first_ragged)}
        self._collators: defaultdict[object, Collator] = defaultdict(Collator)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_collators": defaultdict(Collator)}  # whose pools stay behind

    def make(self, row: int, rng: "np.random.Generator") -> Any:
        chunk = bisect_right(self._starts, row) - 1
        try:
            return self._chunks[chunk]._make(row - self._starts[chunk], rng)
        except Exception as error:
            subject = f"column {self.name!r}: row {row:,}{self._about(chunk, row)}"
            raise _renamed(error, subject) from error

    def batch(self, samples: list[Any], rows: list[int], selection: _core.Selection) -> Any:
        """What `collate` returns, or a dict or tuple of `Stacked` arrays and lists, or one such."""
        if self.collate is None:
            with naming(f"column {self.name!r}"):
                return self._stacked(samples, rows, selection)
        with naming(f"column {self.name!r}"):
            for key in self.lengths:  # which may also be sizes that no one value has
                if all(isinstance(each, Mapping) and key in each for each in samples):
                    self._require_lengths(key, [each[key] for each in samples], rows)
        try:
            return self.collate(samples)
        except Exception as error:
            subject = f"column {self.name!r}: collate, given the rows {rows!s:.200},"
            raise _renamed(error, subject) from error

    def _stacked(self, samples: list[Any], rows: list[int], selection: _core.Selection) -> Any:
        keys = _same_keys(samples, rows)
        if keys is None:
            values = {self.name: samples}
        else:
            values = {key: [each[key] for each in samples] for key in keys}
        for key in self.lengths:
            if key not in values:
                raise ValueError(
                    f"lengths is for the key {key!r}, but the rows give {list(values)!s:.200}; "
                    "return a dict, and name its padded keys in lengths"
                )
            if f"{key}_lengths" in values:
                raise ValueError(f"the loader adds a key '{key}_lengths'; rename that of the rows")
        batch: dict[Any, Any] = {}
        for key, own in values.items():
            try:
                if key in self.lengths:
                    batch[key], batch[f"{key}_lengths"] = self._padded(key, own, rows, selection)
                else:
                    batch[key] = self._collators[key].stack(own, rows)
            except (TypeError, ValueError):
                with naming(f"key {key!r}"):
                    raise
        return tuple(batch.values()) if isinstance(keys, range) else batch

    def _padded(
        self, key: str, values: list[Any], rows: list[int], selection: _core.Selection
    ) -> tuple[Any, Any]:
        self._require_lengths(key, values, rows)
        pad_value = self._pad_value
        pad_value = pad_value.get(key, 0) if isinstance(pad_value, dict) else pad_value
        return self._collators[key].pad(values, rows, selection, self.ragged.get(key), pad_value)

    def _require_lengths(self, key: str, values: list[Any], rows: list[int]) -> None:
        found, given = list(map(_length, values)), self.lengths[key]
        if None in found:
            at = found.index(None)
            raise TypeError(f"row {rows[at]:,} has {values[at]!r:.40} for {key!r}, not a sequence")
        if given is not None and (declared := given[rows].tolist()) != found:
            at = next(at for at, each in enumerate(found) if each != declared[at])
            raise ValueError(
                f"row {rows[at]:,} has the length {found[at]:,}, but lengths says "
                f"{declared[at]:,}; correct that, or give lengths={{{key!r}: None}} if it varies"
            )

    def _about(self, chunk: int, row: int) -> str:
        """A row's item, if that is a name which can be read without running the user's code."""
        items = self._chunks[chunk]._items
        own = row - self._starts[chunk]
        item = items[own] if type(items) in (list, tuple) and own < len(items) else None
        return f" ({os.fspath(item)!r:.200})" if isinstance(item, (str, os.PathLike)) else ""


def _length(value: Any) -> int | None:
    try:
        return len(value)
    except TypeError:
        return None


def _keys_of(sample: Any) -> Any:
    """A dict's keys, a tuple's positions, or None for a single value."""
    if isinstance(sample, (dict, Mapping)):  # the first is quicker to test
        return sample.keys()
    return range(len(sample)) if isinstance(sample, tuple) else None


def _same_keys(samples: list[Any], rows: list[int]) -> Any:
    first, *others = map(_keys_of, samples)
    for row, keys in zip(rows[1:], others, strict=True):
        if keys != first:
            ours, theirs = (
                "no keys" if each is None else f"the keys {list(each)!s:.200}"
                for each in (keys, first)
            )
            raise ValueError(
                f"row {row:,} has {ours}, but row {rows[0]:,} has {theirs}; return the same for all"
            )
    return first


def _renamed(error: Exception, subject: str) -> Exception:
    """An exception that names its subject, of the error's class or the nearest that can."""
    message = f"{subject} raised {type(error).__name__}: {error}"
    kinds = type(error).__mro__
    # StopIteration would end the caller's loop in silence.
    for kind in () if isinstance(error, StopIteration) else kinds[: kinds.index(Exception)]:
        with suppress(Exception):  # it takes other arguments
            renamed = kind(message)
            if isinstance(renamed, Exception) and " raised " in str(renamed):
                return renamed
    return RuntimeError(message)
