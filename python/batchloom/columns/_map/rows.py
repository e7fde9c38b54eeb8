"""A table's Map column: it makes rows, and a batch of them."""

import os
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from itertools import accumulate
from typing import Any

import numpy as np

from batchloom import _core
from batchloom._schema.sizes import Counts
from batchloom._util.checks import naming
from batchloom.columns._column import joined
from batchloom.columns._map.collate import Padder, Stacked, Stacker, own_copy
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
        self._pools: defaultdict[object, _core.BytePool] = defaultdict(_core.BytePool)  # by key

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_pools": defaultdict(_core.BytePool)}

    def make(self, row: int, rng: "np.random.Generator") -> Any:
        chunk = bisect_right(self._starts, row) - 1
        try:
            return self._chunks[chunk]._make(row - self._starts[chunk], rng)
        except Exception as error:
            subject = f"column {self.name!r}: row {row:,}{self._about(chunk, row)}"
            raise _renamed(error, subject) from error

    def kept(self, sample: Any) -> Any:
        """A row in the form in which it may serve later entries."""
        if self.collate is not None:
            return sample
        if isinstance(sample, Mapping):
            return {key: own_copy(value) for key, value in sample.items()}
        return tuple(map(own_copy, sample)) if isinstance(sample, tuple) else own_copy(sample)

    def collated(self, samples: list[Any], rows: list[int]) -> Any:
        """What the user's `collate` returns."""
        with naming(f"column {self.name!r}"):
            for key in self.lengths:  # which may also be sizes that no one value has
                for sample, row in zip(samples, rows, strict=True):
                    if isinstance(sample, Mapping) and key in sample:
                        self._require_length(key, sample[key], row)
        try:
            return self.collate(samples)  # type: ignore[misc]
        except Exception as error:
            subject = f"column {self.name!r}: collate, given the rows {rows!s:.200},"
            raise _renamed(error, subject) from error

    def stacked(
        self, samples: Iterable[Any], rows: list[int], selection: _core.Selection
    ) -> dict[Any, Stacked | list[Any]] | tuple[Stacked | list[Any], ...]:
        """A batch of the samples, each of which it takes apart before it asks for the next."""
        for entry, sample in enumerate(samples):
            own = _keys_of(sample)
            values = {self.name: sample} if own is None else sample
            if entry == 0:
                keys = set(own) if isinstance(sample, Mapping) else own
                sinks = self._sinks([self.name] if own is None else list(own), rows, selection)
            elif own != keys:
                raise ValueError(
                    f"column {self.name!r}: row {rows[entry]:,} has {_described(own)}, but row "
                    f"{rows[0]:,} has {_described(keys)}; return the same for all"
                )
            for key, sink in sinks.items():
                try:
                    if key in self.lengths:
                        self._require_length(key, values[key], rows[entry])
                    sink.add(entry, values[key])
                except (TypeError, ValueError):
                    with self._naming(key):  # only now, since it costs more than a small row does
                        raise
        batch: dict[Any, Stacked | list[Any]] = {}
        for key, sink in sinks.items():
            with self._naming(key):
                if isinstance(sink, Padder):
                    batch[key], batch[f"{key}_lengths"] = sink.finish()
                else:
                    batch[key] = sink.finish()
        return tuple(batch.values()) if isinstance(keys, range) else batch

    def _sinks(
        self, keys: list[Any], rows: list[int], selection: _core.Selection
    ) -> dict[Any, Stacker | Padder]:
        sinks: dict[Any, Stacker | Padder] = {key: Stacker(rows, self._pools[key]) for key in keys}
        for key, lengths in self.lengths.items():
            if key not in sinks:
                raise ValueError(
                    f"column {self.name!r}: lengths is for the key {key!r}, but the rows give "
                    f"{keys!s:.200}; return a dict, and name its padded keys in lengths"
                )
            if f"{key}_lengths" in sinks:
                raise ValueError(f"the loader adds a key '{key}_lengths'; rename that of the rows")
            known = None if lengths is None else (self.ragged[key], lengths[rows].tolist())
            pad = self._pad_value.get(key, 0) if type(self._pad_value) is dict else self._pad_value
            sinks[key] = Padder(rows, self._pools[key], selection, known, pad)
        return sinks

    def _require_length(self, key: str, value: Any, row: int) -> None:
        try:
            found, given = len(value), self.lengths[key]
        except TypeError:
            raise TypeError(f"row {row:,} has {value!r:.40} for {key!r}, not a sequence") from None
        if given is not None and found != given[row]:
            raise ValueError(
                f"row {row:,} has the length {found:,}, but lengths says {given[row]:,}; correct "
                f"that, or give lengths={{{key!r}: None}} if it varies"
            )

    def _naming(self, key: object) -> AbstractContextManager[None]:
        return naming(f"column {self.name!r}" + f", key {key!r}" * (key != self.name))

    def _about(self, chunk: int, row: int) -> str:
        """A row's item, if that is a name which can be read without running the user's code."""
        items = self._chunks[chunk]._items
        own = row - self._starts[chunk]
        item = items[own] if type(items) in (list, tuple) and own < len(items) else None
        return f" ({os.fspath(item)!r:.200})" if isinstance(item, (str, os.PathLike)) else ""


def _keys_of(sample: Any) -> Any:
    """A dict's keys, a tuple's positions, or None for a single value."""
    if isinstance(sample, (dict, Mapping)):  # the first is quicker to test
        return sample.keys()
    return range(len(sample)) if isinstance(sample, tuple) else None


def _described(keys: Any) -> str:
    if isinstance(keys, range):
        return f"a tuple of {len(keys)}"
    return "no keys" if keys is None else f"the keys {sorted(keys, key=str)!s:.200}"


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
