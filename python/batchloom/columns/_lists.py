"""Python lists of arrays, flattened once."""

import sys
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from batchloom._arrays import exact
from batchloom._arrays.convert import UnevenRowsError, as_array
from batchloom._arrays.libraries import is_tensor, refuse_dataset
from batchloom._arrays.vectors import running_offsets
from batchloom._util.checks import naming


def join_rows(
    rows: Iterable[Any], noun: str, *, rounds: bool = False
) -> tuple[Any, NDArray[np.int64]]:
    """Rows end to end, and their offsets. `noun` is what errors call a row.

    `rounds` is as for `as_array`.
    """
    refuse_dataset(rows)
    arrays = [_as_rows(row, noun, number, rounds) for number, row in enumerate(rows)]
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
    filled = {number: array for number, array in telling.items() if len(array)} or {first: model}
    join = _join_tensors if all(map(is_tensor, filled.values())) else _join_arrays
    return join(filled, noun, rounds), offsets


def _as_rows(row: Any, noun: str, number: int, rounds: bool) -> Any:
    try:
        kept = type(row) is np.ndarray or is_tensor(row)
        array = row if kept else as_array(row, rounds=rounds)
    except UnevenRowsError as error:
        raise ValueError(f"the rows of {noun} {number} differ in shape") from error
    except (TypeError, ValueError):
        with naming(f"{noun} {number}"):  # only now, since it costs more than a short row does
            raise
    if array.ndim == 0:
        raise TypeError(f"{noun} {number} must be an array or a list, not {row!r:.40}")
    return array


def _join_tensors(tensors: dict[int, Any], noun: str, rounds: bool) -> Any:
    """torch gives integers the dtype of the floats beside them, however narrow that is."""
    joined = sys.modules["torch"].cat(list(tensors.values()))
    for number, tensor in () if rounds else tensors.items():
        if tensor.dtype != joined.dtype and not (tensor.is_floating_point() or tensor.is_complex()):
            changed = tensor[tensor.to(joined.dtype).real.to(tensor.dtype) != tensor]
            if len(changed):
                raise exact.rounding_error(f"{noun} {number}", changed[0].item(), joined.dtype)
    return joined


def _join_arrays(rows: dict[int, Any], noun: str, rounds: bool) -> NDArray[Any]:
    arrays = list(map(np.asarray, rows.values()))
    if any(array.dtype.hasobject for array in arrays):
        for number, array in zip(rows, arrays, strict=True):
            with naming(f"{noun} {number}"):
                exact.require_fixed_size(array)
    dtype = exact.common_dtype(arrays, noun)
    if dtype.kind == "f" and all(array.dtype.kind in "biu" for array in arrays):
        # Some need uint64, and NumPy takes the others for signed.
        if any(array.min(initial=0) < 0 for array in arrays):
            raise TypeError(
                f"no one dtype holds every {noun}: some are uint64, and some negative; convert "
                "them to one"
            )
        return np.concatenate(arrays, dtype=np.uint64, casting="unsafe")
    joined = np.concatenate(arrays)
    if not rounds and any(a.dtype != dtype for a in arrays) and exact.has_large_floats(joined):
        for number, array in zip(rows, arrays, strict=True):
            if (rounded := exact.first_rounded(array)) is not None:
                raise exact.rounding_error(f"{noun} {number}", rounded, dtype)
    return joined
