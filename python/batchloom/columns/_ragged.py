import operator
import sys
import warnings
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike, NDArray

from batchloom import _core
from batchloom._arrays import borrow
from batchloom._arrays.dtype import INT64, DType
from batchloom._arrays.keepalive import KeepAlive
from batchloom._arrays.vectors import copy_counts
from batchloom._schema.fields import Field
from batchloom._schema.sizes import DataSizes, Sequences
from batchloom._util.checks import flag, integer, naming
from batchloom._util.limits import MAX_COUNT, MAX_LENGTH
from batchloom.columns._column import Column, joined
from batchloom.columns._lists import join_rows


class Ragged(Column):
    """Sequences of different lengths: sequence i is `values[offsets[i]:offsets[i + 1]]`.

    For a column called `x`, a batch holds `x`, padded, and `x_lengths`.

    >>> Ragged([7, 8, 9], [0, 1, 3])[1].tolist()
    [8, 9]

    Args:
        values: All frames, end to end, with any trailing shape. They are not copied.
        offsets: One more than there are sequences. They are copied.
        pad_multiple: The padded length is rounded up to a multiple of this.
        time_major: Whether a batch is (time, batch, ...) rather than (batch, time, ...).
        shift: Frame t of a sequence holds frame t + shift, or the pad value where there is none.
            1 gives next-token targets, and -5 labels delayed by five frames.
    """

    def __init__(
        self,
        values: Any,
        offsets: ArrayLike,
        *,
        pad_value: Any = 0,
        pad_multiple: int = 1,
        time_major: bool = False,
        shift: int = 0,
    ) -> None:
        with naming("values"):
            self._source = borrow(values)
        self._offsets = _checked_offsets(offsets, len(self._source))
        self._pad_item = _as_item(pad_value, self._source.dtype)
        self._pad_multiple = integer("pad_multiple", pad_multiple, minimum=1, maximum=MAX_LENGTH)
        self._time_major = flag("time_major", time_major)
        self._shift = integer("shift", shift, minimum=-MAX_COUNT)

    @classmethod
    def from_list(cls, arrays: Iterable[Any], **options: Any) -> "Ragged":
        """Copies arrays, tensors or lists into one. The options are those of `Ragged`."""
        return cls(*join_rows(arrays, "sequence"), **options)

    @property
    def values(self) -> Any:
        return self._source.values

    @property
    def offsets(self) -> NDArray[np.int64]:
        return _read_only(self._offsets)

    @property
    def lengths(self) -> NDArray[np.int64]:
        return _read_only(self._lengths)

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def __getitem__(self, row: SupportsIndex) -> Any:
        """One sequence as it is stored: a view, neither padded nor shifted."""
        try:
            number = range(len(self))[operator.index(row)]
        except IndexError:
            raise IndexError(f"sequence {row} is outside a Ragged of {len(self):,}") from None
        return self.values[self._offsets[number] : self._offsets[number + 1]]

    def __repr__(self) -> str:
        return f"Ragged({len(self):,} sequences in {self._source!r})"

    @cached_property
    def _lengths(self) -> NDArray[np.int64]:
        return np.diff(self._offsets)

    def _traits(self) -> dict[str, object]:
        return {
            "dtype": self._source.dtype,
            "trailing shape": self._source.shape[1:],
            "pad_value": self._pad_item,
            "pad_multiple": self._pad_multiple,
            "time_major": self._time_major,
            "shift": self._shift,
        }

    def _fields(self, name: str) -> list[Field]:
        rank = len(self._source.shape) + 1
        return [Field(name, self._source.dtype, rank), Field(f"{name}_lengths", INT64, 1)]

    def _describe(self, name: str, parts: Sequence["Ragged"], data_sizes: DataSizes) -> None:
        lengths = joined([part._lengths for part in parts])
        data_sizes.sequences[name] = Sequences(lengths, self._pad_multiple, self._time_major)

    def _kernels(
        self, name: str, parts: Sequence["Ragged"], data_sizes: DataSizes, alive: KeepAlive
    ) -> list[_core.Kernel]:
        views = [part._source.view(alive) for part in parts]
        spans = _core.Offsets([alive.keep(part._offsets) for part in parts])
        options = (self._pad_item, self._pad_multiple, self._time_major, self._shift)
        return [_core.Ragged(views, spans, *options, list(data_sizes.sequences).index(name))]


def _read_only(array: NDArray[np.int64]) -> NDArray[np.int64]:
    # Through a memoryview, so that the flag cannot be set back: native code trusts these numbers.
    return np.frombuffer(array.data.toreadonly(), np.int64)


def _checked_offsets(given: ArrayLike, frames: int) -> NDArray[np.int64]:
    offsets = copy_counts("offsets", given)
    if offsets.size == 0:
        raise ValueError("offsets needs one entry more than there are sequences, so at least [0]")
    falls = offsets[1:] < offsets[:-1]
    if falls.any():
        at = int(falls.argmax()) + 1
        raise ValueError(
            f"offsets must not fall, but offsets[{at}] is {offsets[at]} after {offsets[at - 1]}"
        )
    if offsets[-1] > frames:
        at = int(np.argmax(offsets > frames))
        raise ValueError(f"offsets[{at}] is {offsets[at]}, which overruns the {frames} values")
    integer("the number of values", offsets[-1], maximum=MAX_LENGTH)
    return offsets


def _as_item(value: Any, dtype: DType) -> bytes:
    """The bytes of `value` in this dtype, which must hold it: exactly, unless it rounds floats."""
    if isinstance(value, int) and value == 0:
        return bytes(dtype.numpy.itemsize)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            if dtype.torch_only:
                torch = sys.modules["torch"]
                tensor = torch.tensor([value], dtype=getattr(torch, dtype.name), device="cpu")
                return bytes(tensor.view(torch.uint8).tolist())
            item = np.array(value, dtype.numpy)
        rounds = dtype.numpy.kind not in "biuSU" and not isinstance(value, (str, type(None)))
        if item.ndim == 0 and (rounds or item.item() == value):
            return item.tobytes()
    except (TypeError, ValueError, OverflowError, RuntimeError, Warning):
        pass
    raise ValueError(f"pad_value {value!r} is not a value of dtype {dtype}")
