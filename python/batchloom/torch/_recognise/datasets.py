"""A torch dataset as columns, and as the way from their batch to what `default_collate` gives."""

from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils.data import ConcatDataset, StackDataset, Subset, TensorDataset

from batchloom._arrays.borrowed import is_tensor
from batchloom._arrays.vectors import copy_vector
from batchloom._batcher.batcher import Batch
from batchloom._schema.generated import GeneratedKeys
from batchloom.columns._concat import Concat
from batchloom.columns._dense import Dense, Picked

_PROTOCOL = "__batchloom_columns__"


class Unsupported(Exception):
    """Why a loader takes torch's own path."""


class DatasetSpec(NamedTuple):
    """How to make a dataset's batches natively."""

    columns: dict[str, Any]
    collate: Callable[[Batch], Any]  # or `list`, for the values as they are
    questions: Sequence[Callable[[], object]] = ()  # whose answers change if the dataset does
    generated: Sequence[GeneratedKeys] = ()
    private: bool = False  # whether the columns are a copy that the caller cannot change


class MappedColumn(NamedTuple):
    """A column whose batch then goes through a function."""

    column: Any
    finish: Callable[[Any], Any]
    runs_user_code: bool = False


class _Leaf(NamedTuple):
    finish: Callable[[Any], Any] | None


class _Branch(NamedTuple):
    kind: Any  # list, a dict type or a named tuple type
    keys: tuple[Any, ...]
    children: tuple[Any, ...]


class _Tree(NamedTuple):
    shape: _Leaf | _Branch
    leaves: list[Picked]


def spec_for(dataset: Any, *, in_workers: bool) -> DatasetSpec:
    reader = _Reader(in_workers)
    try:
        shape, leaves = reader.read(dataset)
    except (TypeError, ValueError) as error:
        raise Unsupported(str(error)) from error
    columns = {str(number): leaf for number, leaf in enumerate(leaves)}
    if shape == _Branch(list, (), (_Leaf(None),) * len(leaves)):
        return DatasetSpec(columns, list, reader.questions)
    return DatasetSpec(columns, lambda batch: _build(shape, iter(batch.values())), reader.questions)


def signature(dataset: Any) -> object:
    """For the commonest dataset, all that its spec depends on. Otherwise unequal to any other."""
    if type(dataset) is TensorDataset and all(
        type(each) is torch.Tensor
        and each.is_cpu
        and each.layout == torch.strided
        and not each.is_nested
        for each in dataset.tensors
    ):
        return [
            (id(t), t.data_ptr(), t.shape, t.stride(), t.dtype, t.requires_grad)
            for t in dataset.tensors
        ]
    return object()


def checked_rows(indices: Any, count: int) -> NDArray[np.int64]:
    """Indices as rows from 0, if all are inside. Otherwise torch shall fail in its own way."""
    if isinstance(indices, range):
        indices = np.arange(indices.start, indices.stop, indices.step)
    rows = copy_vector("indices", indices, "iu", "integers")
    if rows.size and not -count <= int(rows.min()) <= int(rows.max()) < count:
        raise Unsupported(f"a Subset has an index outside its {count} rows")
    rows = rows.astype(np.int64, copy=False)
    rows[rows < 0] += count
    return rows


def indexes_like(dataset: Any, base: Any) -> bool:
    """Whether `dataset` is a `base` that gives the samples which `base` itself would."""
    return isinstance(dataset, base) and all(
        getattr(type(dataset), method, None) is getattr(base, method, None)
        for method in ("__getitem__", "__getitems__")
    )


class _Reader:
    def __init__(self, in_workers: bool) -> None:
        self._in_workers = in_workers
        self.questions: list[Callable[[], object]] = []

    def read(self, dataset: Any) -> _Tree:
        owner = next((kind for kind in type(dataset).__mro__ if _PROTOCOL in vars(kind)), None)
        if owner is not None and indexes_like(dataset, owner):
            columns = getattr(dataset, _PROTOCOL)()
            if columns is None:
                raise Unsupported(f"{type(dataset).__name__}.{_PROTOCOL}() returned None")
            return _of_one_length(self._nested(columns), len(dataset))
        if indexes_like(dataset, TensorDataset):
            tensors = self._attribute(dataset, "tensors")
            return _of_one_length(_branch(tuple(tensors), self._leaf), len(dataset))
        if indexes_like(dataset, StackDataset):
            stacked = _branch(self._attribute(dataset, "datasets"), self.read)
            return _of_one_length(stacked, len(dataset))
        if indexes_like(dataset, Subset):
            shape, leaves = self.read(self._attribute(dataset, "dataset"))
            rows = checked_rows(self._attribute(dataset, "indices"), len(leaves[0]))
            return _Tree(shape, [leaf.pick(rows) for leaf in leaves])
        if indexes_like(dataset, ConcatDataset):
            return _concatenated([self.read(part) for part in dataset.datasets], dataset)
        if isinstance(dataset, (TensorDataset, StackDataset, Subset, ConcatDataset)) or owner:
            raise Unsupported(f"{type(dataset).__name__} overrides __getitem__ or __getitems__")
        if type(dataset) in (torch.Tensor, np.ndarray, np.memmap):
            return self._leaf(dataset)
        raise Unsupported(f"{type(dataset).__name__} has no {_PROTOCOL}()")

    def _attribute(self, dataset: Any, name: str) -> Any:
        if name in vars(dataset):  # a property might give a new object each time
            self.questions.append(partial(getattr, dataset, name))
        return getattr(dataset, name)

    def _nested(self, node: Any) -> _Tree:
        if isinstance(node, MappedColumn):
            if node.runs_user_code and self._in_workers:
                raise Unsupported("a transform runs best, and draws as before, in torch's workers")
            return self._leaf(node.column)._replace(shape=_Leaf(node.finish))
        return (
            _branch(node, self._nested)
            if isinstance(node, (tuple, list, dict))
            else self._leaf(node)
        )

    def _leaf(self, column: Any) -> _Tree:
        if type(column) in (torch.Tensor, torch.nn.Parameter):
            if column.is_conj() or column.is_neg():
                raise Unsupported("a tensor is a lazy conjugate")
            parts = [Dense(column)]
            self.questions.append(column.data_ptr)
        elif type(column) in (np.ndarray, np.memmap):
            parts = [Dense(column)]
        elif isinstance(column, Concat) and isinstance(column._columns[0], Dense):
            parts = [part for part in column._columns if isinstance(part, Dense)]
            self.questions += [
                p.source.values.data_ptr for p in parts if is_tensor(p.source.values)
            ]
        else:
            raise Unsupported(f"a {type(column).__name__} is not a plain tensor or array")
        return _Tree(_Leaf(None), [Picked(parts)])


def _branch(node: Any, read: Callable[[Any], _Tree]) -> _Tree:
    if type(node) not in (tuple, list, dict, OrderedDict) and not hasattr(node, "_fields"):
        raise Unsupported(f"a sample holds a {type(node).__name__}")
    if not node:
        raise Unsupported("a sample holds an empty container")
    keyed = isinstance(node, dict)
    trees = [read(child) for child in (node.values() if keyed else node)]
    kind = list if type(node) is tuple else type(node)
    shape = _Branch(kind, tuple(node) if keyed else (), tuple(tree.shape for tree in trees))
    return _Tree(shape, [leaf for tree in trees for leaf in tree.leaves])


def _of_one_length(tree: _Tree, rows: int) -> _Tree:
    if any(len(leaf) != rows for leaf in tree.leaves):
        raise Unsupported(f"not all columns have the dataset's {rows} rows")
    return tree


def _concatenated(trees: list[_Tree], dataset: Any) -> _Tree:
    def data_sizes(tree: _Tree) -> object:
        return tree.shape, [leaf._traits() for leaf in tree.leaves]

    if any(data_sizes(tree) != data_sizes(trees[0]) for tree in trees):
        raise Unsupported("the parts of a ConcatDataset differ in structure, dtype or shape")
    if list(accumulate(len(tree.leaves[0]) for tree in trees)) != dataset.cumulative_sizes:
        raise Unsupported("a part of a ConcatDataset has changed its length")
    columns = zip(*(tree.leaves for tree in trees), strict=True)
    return _Tree(trees[0].shape, [Picked.concat(parts) for parts in columns])


def _build(shape: _Leaf | _Branch, values: Iterator[Any]) -> Any:
    if isinstance(shape, _Leaf):
        return shape.finish(next(values)) if shape.finish else next(values)
    children = [_build(child, values) for child in shape.children]
    if shape.keys:
        return shape.kind(zip(shape.keys, children, strict=True))
    return children if shape.kind is list else shape.kind(*children)
