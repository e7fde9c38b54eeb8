"""Arrow's arrays as NumPy views of their buffers."""

import math
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from batchloom._arrays.vectors import running_offsets
from batchloom._schema.sizes import Counts

BITS, TEXT, BYTES = "bits", "text", "bytes"  # in place of a dtype

_STRINGS = {"string": TEXT, "large_string": TEXT, "binary": BYTES, "large_binary": BYTES}


class Buffers(NamedTuple):
    """The buffers of one column. Each list has an entry for each chunk, or is empty.

    An item is a row, or a frame of a row where there are offsets.
    """

    dtype: str
    shape: list[int]  # of an item
    axes: list[int]  # by which to transpose it, if any
    items: list[int]
    values: list[NDArray[Any]]  # flat, from the first item on
    skipped_bits: list[int]
    offsets: list[NDArray[Any]]  # which need not begin at 0
    # Of a dictionary of strings: the chunks are its entries, and these choose one for each row.
    codes: list[NDArray[Any]]
    code_starts: list[int]


class BufferReader:
    """Takes a column apart, chunk by chunk. Rows that cannot be read are noted, not refused,
    because a `Dataset` still stores the rows that it has filtered out.

    Args:
        fields: Which field to take from each struct on the way down.
    """

    def __init__(self, column: Any, fields: Sequence[str] = ()) -> None:
        self._arrow = sys.modules["pyarrow"]
        self._fields = fields
        self._sizes: dict[int, int] = {}  # by axis of an item
        self._rows = 0  # before the chunk at hand
        self._dictionary: object = None  # where the last one lies
        self._entries = 0  # of all dictionaries
        self.buffers = Buffers("", [], [], [], [], [], [], [], [])
        self.bad_rows: list[Counts] = []  # with a null, or with inner lists of another size
        chunks = [chunk for chunk in column.chunks if len(chunk)]
        for chunk in chunks or [self._arrow.nulls(0, column.type)]:
            self._read(chunk)
            self._rows += len(chunk)

    def _read(self, array: Any) -> None:
        """Goes down through the nested types, keeping just the part that the chunk's rows use."""
        types, fields = self._arrow.types, iter(self._fields)
        self._offsets: NDArray[Any] | None = None
        self._shape: list[int] = []
        self._items = len(array)
        declared: list[int | None] = []  # the sizes of the lists below, where a type tells them
        tensor = None
        while True:
            kind = array.type
            if array.null_count:
                self._note(_where(array.is_null()))
            if isinstance(kind, self._arrow.BaseExtensionType):
                array = array.storage
                if kind.extension_name == "arrow.fixed_shape_tensor":
                    tensor = len(self._shape), kind
                elif kind.extension_name == "arrow.bool8":
                    array = array.cast(self._arrow.bool_())
                elif kind.extension_name.startswith("datasets."):  # Array2D and its kin
                    declared = list(kind.shape)
            elif types.is_struct(kind) and kind.num_fields:
                array = array.field(next(fields))
            elif types.is_dictionary(kind):
                if _is_string(kind.value_type) and self._offsets is None and not self._shape:
                    self._read_dictionary(array)
                    return
                array = array.dictionary_decode()
            elif types.is_run_end_encoded(kind):
                array = _compute().run_end_decode(array)
            elif is_list(kind):
                array = self._enter_list(array, declared.pop(0) if declared else None)
            else:
                break
        if not _is_string(kind):
            self._read_numbers(array, tensor)
        elif self._offsets is None and not self._shape:
            self._read_strings(array)
        else:
            raise TypeError("it holds lists of strings, which no array can")

    def _enter_list(self, array: Any, size: int | None) -> Any:
        """The first axis of a row may vary in length, and the others must not."""
        if self._arrow.types.is_fixed_size_list(array.type):
            size = array.type.list_size
            self._shape.append(size)
            return array.values.slice(array.offset * size, len(array) * size)
        offsets, values = _offsets_and_values(array)
        if size is None and self._offsets is None and not self._shape:
            self._offsets, self._items = offsets, len(values)
            return values
        lengths = np.diff(offsets)
        if size is None:
            size = self._usual_size(lengths[~_as_flags(array.is_null())])
        if (uneven := lengths != size).any():
            self._note(np.flatnonzero(uneven))
            # Their rows are refused or never read, so any values will do that keep the places.
            places = (offsets[:-1] - offsets[0])[:, None] + np.arange(size)
            taken = self._arrow.array(places.ravel(), mask=uneven.repeat(size))
            values = values.take(taken)
        self._shape.append(size)
        return values

    def _usual_size(self, lengths: NDArray[Any]) -> int:
        """The size of inner lists whose type does not tell it, by the first chunk with any."""
        axis = len(self._shape)
        if axis not in self._sizes and len(lengths):
            sizes, counts = np.unique(lengths, return_counts=True)
            self._sizes[axis] = int(sizes[counts.argmax()])
        return self._sizes.get(axis, 0)

    def _note(self, places: Counts) -> None:
        """Notes bad rows, given places in the array at hand."""
        items = places // math.prod(self._shape)
        if self._offsets is not None:
            items = np.searchsorted(self._offsets, items + self._offsets[0], "right") - 1
        self.bad_rows.append(self._rows + items)

    def _read_numbers(self, array: Any, tensor: tuple[int, Any] | None) -> None:
        types, buffers = self._arrow.types, self.buffers
        if types.is_null(array.type):
            array = array.cast(self._arrow.float32())
        if types.is_boolean(array.type):
            first, skipped = divmod(array.offset, 8)
            dtype, values = BITS, _view(array, 1, "u1", first, -(-(skipped + len(array)) // 8))
            buffers.skipped_bits.append(skipped)
        else:
            dtype, stored = _number_dtypes(array.type)
            values = _view(array, 1, stored, array.offset, len(array))
        shape, axes = self._shape, []
        if tensor is not None:
            at, kind = tensor
            shape[at : at + 1] = kind.shape
            if kind.permutation:
                _require_own_inverse(kind.permutation)
                axes = list(range(len(shape)))
                axes[at : at + len(kind.shape)] = [at + axis for axis in kind.permutation]
        # A chunk with no values in it cannot tell the size of inner lists.
        if not buffers.dtype or 0 not in shape:
            self.buffers = buffers._replace(dtype=dtype, shape=shape, axes=axes)
        self._append(self._items, values, self._offsets)

    def _read_strings(self, array: Any) -> None:
        if str(array.type) not in _STRINGS:  # views and fixed sizes, which have no offsets
            array = array.cast("large_string" if array.type == "string_view" else "large_binary")
        kind = str(array.type)
        offsets = _offsets_of(array, wide=kind.startswith("large"))
        first, last = offsets[[0, -1]].tolist()
        self.buffers = self.buffers._replace(dtype=_STRINGS[kind])
        self._append(last - first, _view(array, 2, "u1", first, last - first), offsets)

    def _read_dictionary(self, array: Any) -> None:
        entries, codes = array.dictionary, array.indices
        least, greatest = (each.as_py() or 0 for each in _compute().min_max(codes).values())
        if (least < 0 or greatest >= len(entries)) and codes.null_count < len(codes):
            code = least if least < 0 else greatest
            row = self._rows + codes.index(code).as_py()
            raise ValueError(
                f"row {row:,} refers to entry {code:,}, but there are {len(entries):,} in its "
                "dictionary; the table is damaged, so make it again"
            )
        if entries.null_count:
            self._note(_where(entries.is_null().take(codes).fill_null(False)))
        # Chunks usually share one dictionary.
        where = entries.offset, len(entries), [each and each.address for each in entries.buffers()]
        if where != self._dictionary:
            self._dictionary = where
            self._read_strings(entries)
            self._entries += len(entries)
        dtype, _ = _number_dtypes(codes.type)
        self.buffers.codes.append(_view(codes, 1, dtype, codes.offset, len(codes)))
        self.buffers.code_starts.append(self._entries - len(entries))

    def _append(self, items: int, values: NDArray[Any], offsets: NDArray[Any] | None) -> None:
        self.buffers.items.append(items)
        self.buffers.values.append(values)
        if offsets is not None:
            self.buffers.offsets.append(offsets)


def is_list(kind: Any) -> bool:
    return type(kind).__name__.endswith(("ListType", "ListViewType"))


def _is_string(kind: Any) -> bool:
    name = str(kind)
    return name in _STRINGS or name.startswith(("string_view", "binary_view", "fixed_size_binary"))


def _require_own_inverse(permutation: list[int]) -> None:
    """Any other means one thing where pyarrow writes it, another where it reads it, and a third
    in Arrow's specification."""
    if [permutation[axis] for axis in permutation] != sorted(permutation):
        raise ValueError(
            f"Arrow's libraries disagree on what the tensor permutation {permutation} means; "
            "make the column from a C-contiguous array"
        )


def _number_dtypes(kind: Any) -> tuple[str, str]:
    """NumPy's dtype for an Arrow type, and the one in which Arrow stores it."""
    types = sys.modules["pyarrow"].types
    if types.is_integer(kind) or types.is_floating(kind):
        letter = "f" if types.is_floating(kind) else "i" if types.is_signed_integer(kind) else "u"
        return (f"{letter}{kind.bit_width // 8}",) * 2
    if types.is_date(kind):
        dtype = "M8[D]" if types.is_date32(kind) else "M8[ms]"
    elif types.is_timestamp(kind) or types.is_duration(kind) or types.is_time(kind):
        dtype = f"{'M' if types.is_timestamp(kind) else 'm'}8[{kind.unit}]"
    else:
        raise TypeError(f"it holds values of type {kind!s:.80}, which no array can")
    return dtype, "i4" if kind.bit_width == 32 else dtype


def _offsets_and_values(array: Any) -> tuple[NDArray[Any], Any]:
    """A list array's offsets, and the values between the first and the last of them."""
    name = type(array.type).__name__
    if name.endswith("ViewType"):  # whose rows lie anywhere
        lengths = array.value_lengths().fill_null(0).to_numpy()
        return running_offsets("the lengths", lengths.astype(np.int64)), array.flatten()
    offsets = _offsets_of(array, wide=name.startswith("Large"))
    first, last = offsets[[0, -1]].tolist()
    return offsets, array.values.slice(first, last - first)


def _offsets_of(array: Any, *, wide: bool) -> NDArray[Any]:
    dtype = "i8" if wide else "i4"
    return (
        _view(array, 1, dtype, array.offset, len(array) + 1) if len(array) else np.zeros(1, dtype)
    )


def _view(array: Any, buffer: int, dtype: str, first: int, count: int) -> NDArray[Any]:
    if count == 0 or len(array) == 0:  # then the buffer may be absent
        return np.zeros(count, dtype)
    memory = memoryview(array.buffers()[buffer]).toreadonly()
    return np.frombuffer(memory, dtype, count, first * np.dtype(dtype).itemsize)


def _as_flags(booleans: Any) -> NDArray[np.bool_]:
    return np.asarray(booleans.to_numpy(zero_copy_only=False), bool)


def _where(booleans: Any) -> Counts:
    return np.flatnonzero(_as_flags(booleans))


def _compute() -> Any:
    import pyarrow.compute

    return pyarrow.compute
