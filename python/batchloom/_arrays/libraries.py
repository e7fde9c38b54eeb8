"""Recognising other libraries' containers. If nobody imported a library, it has none."""

import sys
from collections.abc import Iterable
from typing import Any

_NOT_LISTS = ("keys", "__array__", "__array_interface__", "__array_struct__")


def is_list(values: Any) -> bool:
    """Whether NumPy reads it item by item, as it does a tuple, a range or a class of the user's."""
    kind = type(values)
    if isinstance(values, (list, tuple)):
        return True
    if isinstance(values, str) or any(hasattr(values, name) for name in _NOT_LISTS):
        return False
    try:
        memoryview(values)
    except TypeError:
        return hasattr(kind, "__len__") and hasattr(kind, "__getitem__")
    return False


def is_tensor(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def is_scipy_sparse(values: object) -> bool:
    sparse = sys.modules.get("scipy.sparse")
    return sparse is not None and bool(sparse.issparse(values))


def is_frame(values: object) -> bool:
    """Of pandas, polars or Arrow."""
    return hasattr(type(values), "columns") and hasattr(type(values), "shape")


def is_series(values: object) -> bool:
    """A column of such a frame."""
    kind = type(values)
    return hasattr(kind, "to_numpy") and hasattr(kind, "__len__") and not is_frame(values)


def named_series(frame: Any) -> Iterable[tuple[Any, Any]]:
    if hasattr(type(frame), "column_names"):  # Arrow
        return zip(frame.column_names, frame.columns, strict=True)
    if hasattr(type(frame), "items"):  # pandas, where a name may repeat
        return list(frame.items())
    return ((name, frame[name]) for name in frame.columns)


def as_arrow(values: Any) -> Any:
    """The Arrow array that `values` is, or that pandas keeps it in. Otherwise None."""
    arrow = sys.modules.get("pyarrow")
    if arrow is None:
        return None
    if getattr(getattr(values, "dtype", None), "storage", None) == "pyarrow":
        return arrow.array(values)
    return values if isinstance(values, (arrow.Array, arrow.ChunkedArray)) else None
