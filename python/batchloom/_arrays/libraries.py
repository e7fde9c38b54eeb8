"""Recognising other libraries' containers. If nobody imported a library, it has none."""

import sys
from collections.abc import Iterable, Sequence
from typing import Any

_NOT_LISTS = ("keys", "__array__", "__array_interface__", "__array_struct__")


def is_list(values: Any) -> bool:
    """Whether NumPy reads it item by item, as it does a tuple, a range or a class of the user's."""
    kind = type(values)
    if isinstance(values, (list, tuple)):
        return True
    if isinstance(values, str) or _is_array_or_mapping(values):
        return False
    return hasattr(kind, "__len__") and hasattr(kind, "__getitem__")


def _is_array_or_mapping(values: Any) -> bool:
    if any(hasattr(values, name) for name in _NOT_LISTS):
        return True
    try:
        memoryview(values)
    except TypeError:
        return False
    return True


def refuse_dataset(values: Any, *, if_iterable: bool = False) -> None:
    """Raises if `values` makes each row on request, as a map-style dataset does.

    Listing one may never end, and would keep a single draw of its augmentations.

    Args:
        if_iterable: Whether to refuse also one that has `__iter__`, unless it is a `Sequence`.
    """
    kind = type(values)
    if kind in (list, tuple) or not hasattr(kind, "__getitem__"):
        return
    torch_data = sys.modules.get("torch.utils.data")
    if torch_data and isinstance(values, torch_data.IterableDataset):
        return  # a stream, though it inherits `__getitem__`
    if not (torch_data and isinstance(values, torch_data.Dataset)):
        listable = isinstance(values, Sequence) or (hasattr(kind, "__iter__") and not if_iterable)
        is_ours = any(base.__module__.split(".")[0] == "batchloom" for base in kind.__mro__)
        if listable or is_ours or hasattr(values, "as_py") or _is_array_or_mapping(values):
            return
    raise TypeError(
        f"a {kind.__name__} makes its rows one by one; give a loader Map(dataset), which calls it "
        "for each batch, or if its rows never change, list them: "
        "[dataset[i] for i in range(len(dataset))]"
    )


def is_tensor(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def is_scipy_sparse(values: object) -> bool:
    sparse = sys.modules.get("scipy.sparse")
    return sparse is not None and bool(sparse.issparse(values))


def is_frame(values: object) -> bool:
    """Whether it is a frame of pandas, polars or Arrow."""
    return hasattr(type(values), "columns") and hasattr(type(values), "shape")


def is_series(values: object) -> bool:
    """Whether it is a column of a frame of pandas, polars or Arrow."""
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
