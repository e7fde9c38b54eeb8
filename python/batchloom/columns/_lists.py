"""Python lists of arrays, flattened once."""

import sys
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from batchloom._arrays.borrowed import is_tensor
from batchloom._arrays.vectors import running_offsets


def join_rows(pieces: Iterable[Any], noun: str) -> tuple[Any, NDArray[np.int64]]:
    """The pieces end to end, and their offsets. `noun` is what errors call a piece."""
    arrays = [_as_rows(piece, noun, number) for number, piece in enumerate(pieces)]
    offsets = running_offsets("the lengths", np.fromiter(map(len, arrays), np.int64, len(arrays)))
    # An empty list has no dtype or trailing shape of its own.
    telling = {number: array for number, array in enumerate(arrays) if len(array) or array.ndim > 1}
    if not telling:
        return (arrays[0] if arrays else np.empty(0, np.float32)), offsets
    first, model = next(iter(telling.items()))
    for number, array in telling.items():
        if array.shape[1:] != model.shape[1:]:
            raise ValueError(
                f"{noun} {number} has the trailing shape {tuple(array.shape[1:])}, "
                f"but {noun} {first} has {tuple(model.shape[1:])}"
            )
    filled = [array for array in telling.values() if len(array)] or [model]
    if all(map(is_tensor, filled)):
        return sys.modules["torch"].cat(filled), offsets
    dtypes = {np.asarray(array).dtype for array in filled}
    kinds = {dtype.kind for dtype in dtypes}
    if len(kinds) > 1 and (
        kinds - set("biufc") or (kinds <= set("iu") and np.result_type(*dtypes).kind == "f")
    ):
        raise TypeError(f"no one dtype holds every {noun}: they are {sorted(map(str, dtypes))}")
    return np.concatenate(filled), offsets


def _as_rows(piece: Any, noun: str, number: int) -> Any:
    try:
        array = piece if is_tensor(piece) else np.asarray(piece)
    except ValueError as error:
        raise ValueError(f"the rows of {noun} {number} differ in shape") from error
    if array.ndim == 0:
        raise TypeError(f"{noun} {number} must be an array or a list, not {piece!r:.40}")
    return array
