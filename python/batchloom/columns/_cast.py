from collections.abc import Sequence
from typing import Any

from batchloom import _core
from batchloom._arrays import borrow
from batchloom._arrays.borrowed import BorrowedArray
from batchloom._arrays.dtype import DType
from batchloom._arrays.frames import frame_as_matrix, series_as_array
from batchloom._arrays.libraries import is_frame, is_scipy_sparse, is_series
from batchloom._arrays.numbers import is_float, number_dtype, require_number
from batchloom._schema.fields import BuildContext, Field, Kernel
from batchloom.columns._column import Column, Stored
from batchloom.columns._dense import Dense


class Cast(Column):
    """An array whose batches have another dtype. Each row is converted as it is gathered.

    Values are rounded as torch's `Tensor.to` rounds them. One that does not fit an integer dtype,
    such as 300 for uint8 or NaN for int64, makes its batch raise a ValueError.

    Args:
        values: An array, memmap or tensor, which is not copied; or a data frame, which becomes one
            matrix now. A `Concat` of arrays gives a `Concat` of their casts.
        dtype: bool, an integer type, float16, bfloat16, float32 or float64: by name, or as NumPy,
            torch or ml_dtypes has it.

    Example:
        >>> stored = np.array([[0, 128], [255, 64]], np.uint8)
        >>> loader = bl.Loader({"x": bl.Cast(stored, "float32")}, bl.Sequential(2))
        >>> next(iter(loader))["x"]
        array([[  0., 128.],
               [255.,  64.]], dtype=float32)
    """

    __slots__ = ("_dtype", "_source")
    _KIND = "cast"

    def __new__(cls, values: Any = None, dtype: Any = None, *_: Any, **__: Any) -> Any:
        if cls is Cast and hasattr(type(values), "_with_chunks"):  # its class imports this file
            return values._with_chunks(lambda chunk: Cast(chunk, dtype))
        return super().__new__(cls)

    def __init__(self, values: Any, dtype: Any) -> None:
        self._dtype = number_dtype(dtype)
        if isinstance(values, Dense):
            self._source = values.source
        elif isinstance(values, Column):
            remedy = "; try its replace(dtype=...)" if "dtype" in values._option_names() else ""
            remedy = "; cast its values" if isinstance(values, Cast) else remedy
            raise TypeError(f"Cast takes an array, a tensor or a frame, not {values!r}{remedy}")
        elif is_scipy_sparse(values):
            raise TypeError("Cast takes no sparse matrix; use Sparse(matrix, dtype=...)")
        elif is_frame(values):
            # Where NumPy lacks bfloat16, the way to it leads through float32 anyway.
            held = number_dtype("float32") if self._dtype.torch_only else self._dtype
            self._source = borrow(frame_as_matrix(values, held))
        elif is_series(values):
            self._source = borrow(series_as_array(values, self._dtype))
        else:
            self._source = borrow(values, rounds=is_float(self._dtype))
        require_number(self._source.dtype)

    __new__.__wrapped__ = __init__  # type: ignore[attr-defined]  # the signature that help() shows

    @property
    def values(self) -> Any:
        """The array or tensor as it is stored, before the cast."""
        return self._source.values

    def __len__(self) -> int:
        return len(self._source)

    def __repr__(self) -> str:
        return f"Cast({self._source!r}, {self._dtype.name})"

    def _traits(self) -> dict[str, object]:
        return {"dtype": self._dtype, "row shape": self._source.shape[1:]}

    def _kernels(self, name: str, chunks: Sequence["Cast"], ragged_before: int) -> list[Kernel]:
        def build(context: BuildContext) -> _core.Kernel:
            sources = [chunk._source for chunk in chunks]
            views = [source.view(context.alive) for source in sources]
            cast = native_cast(name, sources, self._dtype)
            return _core.Dense(views) if cast is None else _core.Cast(views, cast)

        return [Kernel([Field(name, self._dtype, len(self._source.shape))], build)]

    def _options(self) -> dict[str, Any]:
        return {"dtype": self._dtype.name}

    def _state(self) -> dict[str, Any]:
        return {"values": self._source, **self._options()}

    def _restore(self, values: dict[str, Any]) -> None:
        Cast.__init__(self, values["values"], values["dtype"])

    def _to_stored(self) -> Stored:
        return Stored(self._KIND, self._options(), {"values": self._source}, version=2)

    @classmethod
    def _from_stored(cls, options: dict[str, Any], arrays: dict[str, Any]) -> "Cast":
        column: Cast = cls.__new__(cls)
        column._restore({**options, "values": arrays["values"]})
        return column


def native_cast(
    name: str, sources: Sequence[BorrowedArray], dtype: DType
) -> _core.ColumnCast | None:
    """For the kernel of column `name`. None if a plain copy will do."""
    names = [source.dtype.name for source in sources]
    if set(names) == {dtype.name}:
        return None
    return _core.ColumnCast(f"column {name!r}", names, dtype.name)
