import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, SupportsIndex

import numpy as np

from batchloom import _core
from batchloom._arrays import borrow
from batchloom._arrays.dtype import INT64
from batchloom._arrays.keepalive import KeepAlive
from batchloom._arrays.libraries import as_arrow, is_frame, is_series, refuse_dataset
from batchloom._arrays.offsets import chunk_table
from batchloom._arrays.strings import (
    EncodedStrings,
    as_arrow_strings,
    borrow_arrow_strings,
    encode_strings,
)
from batchloom._schema.fields import BuildContext, Field, Kernel
from batchloom.columns._column import Column, Stored, checked_row
from batchloom.columns._ragged import offsets_of

# Consecutive rows. Only a chunked Arrow array gives a column more than one such run.
_Run = tuple[Any, ...] | EncodedStrings


class Objects(Column):
    """Any Python values, such as strings. A batch holds a list of them, whatever the target.

    Args:
        values: One for each row. The list is copied, but batches share the values themselves.
            Arrow's strings stay in its buffers until a batch needs them.

    Example:
        >>> notes = bl.Objects(["a", None, {"b": 1}])
        >>> next(iter(bl.Loader({"notes": notes}, bl.Sequential(3))))
        {'notes': ['a', None, {'b': 1}]}
    """

    __slots__ = ("_runs",)
    _KIND = "strings"

    def __init__(self, values: Iterable[Any]) -> None:
        self._runs = _as_runs(values)

    def __len__(self) -> int:
        return sum(map(len, self._runs))

    def __getitem__(self, row: SupportsIndex) -> Any:
        """The value in this row."""
        number = checked_row(row, self)
        return _ToList("Objects", self._runs)(np.array([number], np.int64))[0]

    def __repr__(self) -> str:
        return f"Objects({len(self):,} values)"

    def _traits(self) -> dict[str, object]:
        return {}

    def _kernels(self, name: str, chunks: Sequence["Objects"], ragged_before: int) -> list[Kernel]:
        to_list = _ToList(f"column {name!r}", [run for chunk in chunks for run in chunk._runs])

        def build(_: BuildContext, kept: _ToList = to_list) -> _core.Kernel:
            return _core.SourceRows()

        # The garbage collector cannot see into an exporter, and a value may refer to the loader.
        # So the exporter's reference is weak, and `build`, which the loader keeps, has the other.
        return [Kernel([Field(name, INT64, 1, weakref.proxy(to_list))], build)]

    def _state(self) -> dict[str, Any]:
        def state_of(run: _Run) -> object:
            if isinstance(run, tuple):
                return run
            return {"values": run.values, "offsets": run.offsets.source, "is_text": run.is_text}

        return {"runs": dict(enumerate(map(state_of, self._runs)))}

    def _restore(self, values: dict[str, Any]) -> None:
        runs = values["runs"].values()
        self._runs = [EncodedStrings(**run) if isinstance(run, dict) else run for run in runs]

    def _stored_pieces(self) -> Iterator[Stored]:
        return (self._of_run(run)._to_stored() for run in self._runs or [()])

    def _to_stored(self) -> Stored:
        (run,) = self._runs
        strings = encode_strings(run) if isinstance(run, tuple) else run
        lengths = borrow(strings.offsets.lengths)
        arrays = {"values": strings.values, "lengths": lengths, "is_text": strings.is_text}
        return Stored(self._KIND, {}, arrays, version=2)

    @classmethod
    def _from_stored(cls, options: dict[str, Any], arrays: dict[str, Any]) -> "Objects":
        offsets = offsets_of(arrays["lengths"], arrays["values"])
        return cls._of_run(EncodedStrings(arrays["values"], offsets, arrays["is_text"]))

    @staticmethod
    def _of_run(run: _Run) -> "Objects":
        column = Objects(())
        column._runs = [run]
        return column


class _ToList:
    """From row numbers to their values. It keeps alive what the native table borrows."""

    def __init__(self, subject: str, runs: Sequence[_Run]) -> None:
        self._table, self._alive = _core.ObjectTable(subject), KeepAlive()
        for run in runs:
            if isinstance(run, tuple):
                self._table.add_objects(self._alive.keep(run))
            else:
                offsets = chunk_table(subject, [(run.offsets, len(run.values))], self._alive)
                values, is_text = run.values.view(self._alive), run.is_text.view(self._alive)
                self._table.add_encoded(values, offsets, is_text)
        self._files = self._alive.guard()

    def __call__(self, rows: Any) -> list[Any]:
        if self._files is None:
            return self._table.take(rows)
        values: list[Any] = self._files.read(lambda: self._table.take(rows))
        return values


def _as_runs(values: Any) -> list[_Run]:
    if isinstance(values, Objects):
        return values._runs
    strings = as_arrow_strings(values)
    if strings is not None and not strings.null_count:
        from batchloom.columns._arrow.files import watching

        with watching(getattr(strings, "chunks", [strings])):
            return [*borrow_arrow_strings(strings)]
    if values is not None and as_arrow(values) is values:
        return [tuple(values.to_pylist())]
    if is_series(values) and hasattr(values, "to_arrow"):  # polars, whose lists would be series
        return [tuple(values.to_list())]
    refuse_dataset(values)
    unordered = isinstance(values, (Mapping, set, frozenset))
    if unordered or isinstance(values, (str, bytes)) or is_frame(values) or not np.iterable(values):
        raise TypeError(
            f"Objects takes a list with a value for each row, not a {type(values).__name__}"
        )
    if isinstance(values, np.ndarray) and values.dtype.kind in "SU":
        return [tuple(values.tolist())]  # as str and bytes, not NumPy's subclasses
    return [tuple(values)]
