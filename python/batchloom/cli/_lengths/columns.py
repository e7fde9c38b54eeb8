"""Lengths from binary formats: a column of numbers, or the sequences themselves."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from batchloom.cli._lengths import names as about
from batchloom.cli._lengths.units import Numbers, Request
from batchloom.columns._table import Table
from batchloom.io._formats.numpy import NpySource, NpzSource
from batchloom.io._formats.speech import AudioSource
from batchloom.io._source import Source
from batchloom.loader import Loader
from batchloom.plans import Sequential

_ROWS_AT_ONCE = 1 << 16


def from_audio(source: AudioSource) -> Numbers:
    seconds = np.array([each.frames / each.sample_rate for each in source.recordings])
    return Numbers(seconds, "audio", "the files' headers", _entry, "seconds")


def from_columns(source: Source, request: Request) -> Numbers:
    name = _choose(source, request.column)
    found = [_sizes(column) for chunk in source.chunks([name]) for column in chunk.values()]
    values = np.concatenate([sizes for sizes, _ in found]).astype(np.float64)
    counted = found[0][1]
    origin = f"column {name:.120}" + f", in {counted}" * (counted == "characters")
    unit = counted if counted in (None, "seconds") else "frames"
    return Numbers(values, name, origin, _entry, unit)


def _entry(row: int) -> str:
    return f"entry {row:,}"


def _choose(source: Source, column: str | None) -> str:
    names = source.chosen(None)
    if len(names) == 1 and (not column or isinstance(source, (NpySource, NpzSource))):
        return names[0]
    if not names:  # tar shards, which name their columns as they are read
        if not column:
            raise ValueError("pass --column with the extension of the texts, such as txt")
        return column
    at = about.named(names, column) if column else about.likeliest(names)
    if at is not None:
        return names[at]
    ragged = [name for name in names if _is_ragged(source, name)]
    if len(ragged) != 1:
        raise about.ask_for_column(names, "no column is clearly the lengths")
    return ragged[0]


def _is_ragged(source: Source, name: str) -> bool:
    try:
        return bool(Table(next(source.chunks([name]))).data_sizes.sequences)
    except (TypeError, ValueError):  # a column that is not wanted need not be fit for batches
        return False


def _sizes(column: Any) -> tuple[NDArray[Any], str | None]:
    """And what they count, unless the column holds the numbers themselves."""
    if isinstance(column, np.ndarray) and column.size == max(column.shape, default=-1):
        column = column.reshape(-1)
    if sequences := Table({"x": column}).data_sizes.sequences:
        return np.asarray(sequences["x"].lengths), "frames"
    first = next(iter(Loader({"x": column}, Sequential(1))), {"x": np.empty(0)})["x"]
    batches = (batch["x"] for batch in Loader({"x": column}, Sequential(_ROWS_AT_ONCE)))
    if isinstance(first, list) and isinstance(first[0], (str, list)):
        sizes = [len(value or "") for batch in batches for value in batch]
        return np.array(sizes), "characters" if isinstance(first[0], str) else "items"
    if not isinstance(first, np.ndarray) or first.dtype.kind not in "iufm" or first.size > 1:
        kind = f"{first.dtype}{list(first.shape[1:])}" if hasattr(first, "dtype") else "objects"
        raise ValueError(f"expected one number for each sequence, not {kind}")
    numbers = np.concatenate([first.reshape(-1)[:0], *(batch.reshape(-1) for batch in batches)])
    if numbers.dtype.kind == "m":
        return numbers / np.timedelta64(1, "s"), "seconds"
    return numbers, None
