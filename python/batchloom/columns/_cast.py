from typing import Any

from batchloom._arrays import borrow
from batchloom._arrays.frames import frame_as_matrix, series_as_array
from batchloom._arrays.libraries import is_frame, is_scipy_sparse, is_series
from batchloom._arrays.numbers import is_float, number_dtype
from batchloom.columns._column import Column
from batchloom.columns._dense import Dense
from batchloom.columns._view import View


class Cast(Dense):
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

    __slots__ = ()
    _KIND = "cast"

    def __new__(cls, values: Any = None, dtype: Any = None, *_: Any, **__: Any) -> Any:
        if cls is Cast and isinstance(values, View):
            return values._with_chunks(lambda chunk: Cast(chunk, dtype))
        return super().__new__(cls)

    def __init__(self, values: Any, dtype: Any) -> None:
        wanted = number_dtype(dtype)
        if type(values) is Dense:
            values = values._source
        elif isinstance(values, Column):
            remedy = "; try its replace(dtype=...)" if "dtype" in values._traits() else ""
            remedy = "; cast its values" if isinstance(values, Cast) else remedy
            raise TypeError(f"Cast takes an array, a tensor or a frame, not {values!r}{remedy}")
        elif is_scipy_sparse(values):
            raise TypeError("Cast takes no sparse matrix; use Sparse(matrix, dtype=...)")
        elif is_frame(values):
            # Where NumPy lacks bfloat16, the way to it leads through float32 anyway.
            values = frame_as_matrix(
                values, number_dtype("float32") if wanted.torch_only else wanted
            )
        elif is_series(values):
            values = series_as_array(values, wanted)
        super().__init__(borrow(values, rounds=is_float(wanted)), dtype)

    __new__.__wrapped__ = __init__  # type: ignore[attr-defined]  # the signature that help() shows

    def __repr__(self) -> str:
        return f"Cast({self._source!r}, {self._dtype.name})"
