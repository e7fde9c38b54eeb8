"""Strings that lie end to end as bytes, as in Arrow and in a saved data set."""

import sys
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from batchloom._arrays import borrow
from batchloom._arrays.dtype import BOOL
from batchloom._arrays.libraries import as_arrow
from batchloom._arrays.offsets import borrow_offsets, offsets_of, read_only

_ARROW_TEXT = ("string", "large_string", "string_view")
_ARROW_BYTES = ("binary", "large_binary", "binary_view")


class EncodedStrings:
    """Row i is `values[offsets[i]:offsets[i + 1]]`: UTF-8 if `is_text[i]`, and otherwise bytes."""

    def __init__(self, values: Any, offsets: Any, is_text: Any) -> None:
        self.values, self.is_text = borrow(values), borrow(is_text)
        self.offsets = borrow_offsets(offsets)
        encoded = self.values.array()
        if encoded.dtype != np.uint8 or encoded.ndim != 1 or not encoded.flags.c_contiguous:
            raise ValueError(f"the bytes of strings must be a uint8 vector, not {self.values!r}")
        if self.is_text.dtype != BOOL or self.is_text.shape != (len(self),):
            raise ValueError(f"is_text must be bool[{len(self)}], not {self.is_text!r}")
        self.offsets.require_within(len(encoded))

    def __len__(self) -> int:
        return len(self.offsets)


def encode_strings(values: Sequence[Any], rows: Iterable[int]) -> EncodedStrings:
    strings = []
    for row in rows:
        strings.append(value := values[row])
        if not isinstance(value, (str, bytes)):
            raise TypeError(
                f"row {row:,} is of type {type(value).__name__}, but of Python objects only str "
                "and bytes are saved; encode it, with json.dumps for example"
            )
    is_text = np.array([isinstance(value, str) for value in strings], bool)
    encoded = [v.encode("utf-8", "surrogatepass") if isinstance(v, str) else v for v in strings]
    offsets = offsets_of(np.fromiter(map(len, encoded), np.int64, len(encoded)))
    return EncodedStrings(np.frombuffer(b"".join(encoded), np.uint8), offsets, is_text)


def as_arrow_strings(values: Any) -> Any:
    """The Arrow array of strings or bytes that `values` is, in a layout with offsets; or None."""
    array = as_arrow(values)
    if array is None:
        return None
    coded = sys.modules["pyarrow"].types.is_dictionary(array.type)
    kind = str(array.type.value_type if coded else array.type)
    if kind not in _ARROW_TEXT + _ARROW_BYTES:
        return None
    if coded or kind.endswith("_view"):
        return array.cast("large_string" if kind in _ARROW_TEXT else "large_binary")
    return array


def borrow_arrow_strings(array: Any) -> list[EncodedStrings]:
    """The chunks of what `as_arrow_strings` gave, which must have no nulls."""
    return [_borrow_chunk(chunk) for chunk in getattr(array, "chunks", [array]) if len(chunk)]


def _borrow_chunk(chunk: Any) -> EncodedStrings:
    kind = str(chunk.type)
    _, bounds, data = chunk.buffers()
    dtype = np.dtype(np.int64 if kind.startswith("large") else np.int32)
    offsets = np.frombuffer(bounds, dtype, len(chunk) + 1, chunk.offset * dtype.itemsize)
    first, last = offsets[[0, -1]]
    values = np.frombuffer(data or b"", np.uint8)[first:last]
    is_text = np.broadcast_to(kind in _ARROW_TEXT, len(chunk))
    return EncodedStrings(values, read_only(offsets - first if first else offsets), is_text)
