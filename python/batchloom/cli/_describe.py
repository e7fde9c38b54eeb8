"""A few words on each column, for the commands' output."""

from typing import Any

import numpy as np

from batchloom.columns import Audio, Graphs, Images, Objects, Ragged, Sparse, as_chunked
from batchloom.io._internal import model_of

_NAMES = {
    Audio: "audio",
    Images: "images",
    Objects: "objects",
    Graphs: "graphs",
    Sparse: "sparse rows",
}


def describe_columns(columns: dict[str, Any]) -> dict[str, str]:
    """Words for each column, such as `float32[64]`, which has the shape of a row."""
    return {name: _describe(column) for name, column in columns.items()}


def _describe(column: Any) -> str:
    if isinstance(column, np.ndarray):
        return f"{column.dtype}{list(column.shape[1:])}"
    first = model_of(as_chunked(column).chunks[0])
    if isinstance(first, Objects) and len(first) and isinstance(first[0], str):
        return "strings"
    for kind, name in _NAMES.items():
        if isinstance(first, kind):
            return name
    values = next(as_chunked(first).stored()).arrays["values"]
    row = f"{values.dtype}{list(values.shape[1:])}"
    return f"sequences of {row.removesuffix('[]')}" if isinstance(first, Ragged) else row
