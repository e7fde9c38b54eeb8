"""Which column holds the lengths."""

from pathlib import Path
from typing import Any

import numpy as np

from batchloom._util.checks import naming
from batchloom.cli._lengths import names as about
from batchloom.cli._lengths.cells import holds_lengths
from batchloom.columns import Table
from batchloom.io._internal import Columns, Files, all_rows, as_column

_MOST_CLASSES = 20


def choose(files: Files, column: str | None, label: str) -> list[str]:
    """One column, or a start and an end."""
    with naming(label):
        if names := _by_name(files.names, column):
            return names
    chunk = next(files.chunks())
    with naming(label):
        return _by_values(chunk, Path(label).name)


def _by_name(names: list[str], column: str | None) -> list[str]:
    if column:
        return [about.named(names, column)]
    if likely := about.likeliest(names):
        return [likely]
    if len(names) == 1 and not about.is_no_length(names[0]):
        return names
    return about.span_in(names)


def _by_values(chunk: Columns, file_name: str) -> list[str]:
    names = list(chunk)
    if len(ragged := [name for name, each in chunk.items() if lengths_of(each) is not None]) == 1:
        return ragged
    first = {name: all_rows(each, 300) for name, each in chunk.items() if name not in ragged}
    texts = {
        n: c
        for n, c in first.items()
        if isinstance(c, list) and not holds_lengths(list(map(str, c)))
    }
    numeric = [n for n, c in first.items() if n not in texts and np.ndim(c) == 1]
    # Kaldi's lines of an utterance, its recording, a start and an end, and perhaps a channel.
    if names[:4] == list("1234") and len(names) < 6 and {"3", "4"} <= set(numeric):
        in_seconds = numeric == ["3", "4"] and np.asarray(first["4"]).dtype.kind == "f"
        if "segments" in file_name.lower() or (in_seconds and all(first["3"] < first["4"])):
            return ["3", "4"]
    others = [name for name in numeric if not about.is_id(name)]
    if len(others) > 1:
        others = [n for n in others if about.words_of(n) or not _counts_rows(list(first[n]))]
    if len(others) != 1 or about.is_no_length(others[0]):
        raise about.ask_for_column(names, "no column is clearly the lengths")
    if not (about.speaks_of_lengths(others[0]) or about.speaks_of_lengths(file_name)):
        prose = any(2 * sum(" " in str(c) for c in cells) > len(cells) for cells in texts.values())
        if _may_be_labels(list(first[others[0]]), beside_prose=prose):
            raise about.ask_for_column(names, "its only numbers may be labels")
    return others


def lengths_of(column: Any) -> Any:
    """The lengths of a column of sequences, or else None."""
    sequences = Table({"x": as_column(column)}).data_sizes.sequences
    return np.asarray(sequences["x"].lengths) if sequences else None


def _counts_rows(values: list[Any]) -> bool:
    return any(values == list(range(first, first + len(values))) for first in (0, 1))


def _may_be_labels(values: list[Any], *, beside_prose: bool) -> bool:
    """Labels are small or few, or count from 0 or 1."""
    classes = set(values)
    small, from_the_start = classes <= set(range(-1, _MOST_CLASSES)), bool(classes & {0, 1})
    if beside_prose:
        return small or from_the_start or len(classes) <= min(len(values) / 2, _MOST_CLASSES)
    return small and from_the_start and len(classes) < len(values)
