"""Datasets that opt in with `__batchloom_columns__()`."""

from functools import partial
from operator import attrgetter
from typing import Any

from batchloom._arrays.keepalive import ChangeCheck
from batchloom.columns import Concat, Dense, Sparse, as_chunked, dense_row_checks
from batchloom.torch._recognise.guards import watch_items
from batchloom.torch._recognise.recognition import Recognition, indexes_like
from batchloom.torch._recognise.spec import MappedColumn, Unsupported
from batchloom.torch._recognise.strides import stacked
from batchloom.torch._recognise.structure import Samples, branch, leaf, of_length

_METHOD = "__batchloom_columns__"
_METHODS = attrgetter("__getitem__", _METHOD)


def recognise(dataset: Any, recognition: Recognition) -> Samples | None:
    name = type(dataset).__name__
    owner = next((kind for kind in type(dataset).__mro__ if _METHOD in vars(kind)), None)
    if owner is None:
        return None
    if not indexes_like(dataset, owner):
        raise Unsupported(f"{name} overrides __getitem__ or __getitems__")
    columns = getattr(dataset, _METHOD)()
    recognition.lasting = False
    # Its answer is taken to rest on the dataset's attributes, and on its methods.
    watch_items(vars(dataset), recognition)
    recognition.checks.append(ChangeCheck.of(partial(_METHODS, dataset), by_value=True))
    recognition.checks.append(
        ChangeCheck.of(partial(getattr, dataset, "__getitems__", None), by_value=True)
    )
    if columns is None:
        raise Unsupported(f"{name}.{_METHOD}() returned None")

    def read(node: Any) -> Samples:
        if isinstance(node, MappedColumn):
            return leaf(_column(node.column, recognition), finish=node.finish)
        if isinstance(node, (tuple, list, dict)):
            return branch(node, read)
        if isinstance(node, (Sparse, Concat)):
            return leaf(_column(node, recognition))
        return stacked(node, recognition)

    return of_length(read(columns), len(dataset))


def _column(column: Any, recognition: Recognition) -> Any:
    if isinstance(column, Sparse) and (checks := dense_row_checks(column)):
        recognition.checks += checks
        return column
    if not isinstance(column, Concat):
        return recognition.array(column)
    for chunk in as_chunked(column).chunks:
        if type(chunk) is not Dense:
            raise Unsupported(f"a Concat of {type(chunk).__name__} is not a plain tensor or array")
        recognition.array(chunk.values)
    return column
