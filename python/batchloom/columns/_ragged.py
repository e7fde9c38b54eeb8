from collections.abc import Iterable, Sequence
from typing import Any, Literal, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike, NDArray

from batchloom import _core
from batchloom._arrays import borrow
from batchloom._arrays.dtype import BOOL, INT64
from batchloom._arrays.numbers import cast_dtype, is_float, number_dtype
from batchloom._arrays.offsets import Offsets, borrow_offsets, chunk_table, read_only
from batchloom._schema.description import Description
from batchloom._schema.fields import BuildContext, Field, Kernel
from batchloom._schema.sizes import Sequences
from batchloom._util.checks import choice, flag, integer, naming
from batchloom._util.limits import MAX_COUNT, MAX_LENGTH
from batchloom.columns._column import Column, checked_row, joined
from batchloom.columns._dense import native_cast
from batchloom.columns._lists import join_rows
from batchloom.columns._pad_value import as_item, describe_item


class Ragged(Column):
    """Sequences of different lengths: sequence i is `values[offsets[i]:offsets[i + 1]]`.

    For a column called `x`, a batch holds `x`, padded, and `x_lengths`.

    Args:
        values: All frames, end to end, with any trailing shape. They are not copied.
        offsets: One more than there are sequences. They are copied, unless they are int32 or
            int64 in read-only memory, such as a mapped file or another column's `offsets`.
        pad_value: A value of the batch's dtype, which the stored one need not hold.
        pad_multiple: The padded length is rounded up to a multiple of this.
        time_major: Whether a batch is (time, batch, ...) rather than (batch, time, ...).
        shift: Frame t of a sequence holds frame t + shift, or the pad value where there is none.
            1 gives next-token targets, and -5 labels delayed by five frames.
        dtype: Of a batch, if the values are to be converted as `Cast` does it.
        pad_side: "left" puts each sequence at the end of its line, as text generation needs.
        mask: Whether to add `x_mask`, which is false wherever `x` holds padding, also a shift's.

    Example:
        >>> tokens = bl.Ragged(np.array([7, 8, 9]), offsets=[0, 1, 3], pad_value=-1)
        >>> tokens[1]
        array([8, 9])
        >>> batch = next(iter(bl.Loader({"tokens": tokens}, bl.Sequential(2))))
        >>> batch["tokens"]
        array([[ 7, -1],
               [ 8,  9]])
        >>> batch["tokens_lengths"]
        array([1, 2])
    """

    __slots__ = (
        "_dtype",
        "_mask",
        "_offsets",
        "_pad_item",
        "_pad_multiple",
        "_pad_side",
        "_shift",
        "_source",
        "_time_major",
    )
    _KIND = "ragged"

    def __init__(
        self,
        values: Any,
        offsets: ArrayLike,
        *,
        pad_value: Any = 0,
        pad_multiple: int = 1,
        time_major: bool = False,
        shift: int = 0,
        dtype: Any = None,
        pad_side: Literal["right", "left"] = "right",
        mask: bool = False,
    ) -> None:
        with naming("values"):
            self._source = borrow(values, rounds=_is_float(dtype))
        self._offsets = borrow_offsets(offsets)
        self._offsets.require_within(len(self._source))
        self._dtype = cast_dtype(self._source.dtype, dtype)
        self._pad_item = as_item(pad_value, self._dtype)
        self._pad_multiple = integer("pad_multiple", pad_multiple, minimum=1, maximum=MAX_LENGTH)
        self._time_major = flag("time_major", time_major)
        self._shift = integer("shift", shift, minimum=-MAX_COUNT)
        self._pad_side = choice("pad_side", pad_side, ["right", "left"])
        self._mask = flag("mask", mask)

    @classmethod
    def from_list(cls, arrays: Iterable[Any], **options: Any) -> "Ragged":
        """Copies arrays, tensors or lists into one column.

        Args:
            arrays: The sequences, which differ only in the length of their first axis.
            **options: Those of `Ragged`.

        Example:
            >>> bl.Ragged.from_list([[7], [8, 9], []]).lengths
            array([1, 2, 0])
        """
        return cls(
            *join_rows(arrays, "sequence", rounds=_is_float(options.get("dtype"))), **options
        )

    @property
    def values(self) -> Any:
        """All frames, end to end, as they are stored."""
        return self._source.values

    @property
    def offsets(self) -> NDArray[np.int64]:
        """Where each sequence begins, and where the last ends. Read-only."""
        offsets = self._offsets.array
        return offsets.view() if offsets.dtype == np.int64 else read_only(offsets.astype(np.int64))

    @property
    def lengths(self) -> NDArray[np.int64]:
        """The number of frames in each sequence. Read-only."""
        return self._offsets.lengths.view()

    def __len__(self) -> int:
        return len(self._offsets)

    def __getitem__(self, row: SupportsIndex) -> Any:
        """One sequence as it is stored: a view, neither padded nor shifted."""
        return self._source.rows(self._offsets.span(checked_row(row, self), len(self._source)))

    def __repr__(self) -> str:
        return f"Ragged({len(self):,} sequences in {self._source!r})"

    def _describe(self) -> Description:
        options = {
            "pad_value": describe_item(self._pad_item, self._dtype),
            "pad_multiple": self._pad_multiple,
            "time_major": self._time_major,
            "shift": self._shift,
            "dtype": None if self._dtype == self._source.dtype else self._dtype.name,
            "pad_side": self._pad_side,
            "mask": self._mask,
        }
        arrays = {"values": self._source, "offsets": self._offsets}
        return Description(self._KIND, options, arrays, {"values": "offsets"})

    def _restore(self, options: dict[str, Any], arrays: dict[str, Any]) -> None:
        Ragged.__init__(self, **arrays, **options)

    def _traits(self) -> dict[str, object]:
        options = {**self._describe().options, "pad_value": self._pad_item}
        del options["dtype"]
        return {"dtype": self._dtype, "trailing shape": self._source.shape[1:], **options}

    def _sizes(self, chunks: Sequence["Ragged"]) -> Sequences:
        def lengths() -> NDArray[np.int64]:
            return joined([chunk._offsets.lengths for chunk in chunks])

        options = self._pad_multiple, self._time_major, self._shift, self._pad_side == "left"
        return Sequences(lengths, *options, chunks=_extents(chunks))

    def _kernels(self, name: str, chunks: Sequence["Ragged"], ragged_before: int) -> list[Kernel]:
        def build(context: BuildContext) -> _core.Kernel:
            sources = [chunk._source for chunk in chunks]
            views = [source.view(context.alive) for source in sources]
            offsets = chunk_table(f"column {name!r}", _extents(chunks), context.alive)
            options = (self._pad_item, self._pad_multiple, self._time_major, self._shift)
            left, cast = self._pad_side == "left", native_cast(name, sources, self._dtype)
            return _core.Ragged(views, offsets, *options, left, self._mask, cast, ragged_before)

        axis = int(self._time_major)
        padded = Field(name, self._dtype, len(self._source.shape) + 1, batch_axis=axis)
        masks = [Field(f"{name}_mask", BOOL, 2, batch_axis=axis)] if self._mask else []
        return [Kernel([padded, Field(f"{name}_lengths", INT64, 1), *masks], build)]


def _is_float(dtype: Any) -> bool:
    return dtype is not None and is_float(number_dtype(dtype))


def _extents(chunks: Sequence[Ragged]) -> list[tuple[Offsets, int]]:
    return [(chunk._offsets, len(chunk._source)) for chunk in chunks]
