from collections.abc import Callable
from functools import partial, reduce
from operator import getitem
from types import FunctionType
from typing import Any

from torch.utils.data import TensorDataset, default_collate

from batchloom import _core
from batchloom._arrays.keepalive import ChangeCheck
from batchloom.columns._cast import Cast
from batchloom.torch._recognise import structure
from batchloom.torch._recognise.getitem.batched import Program, split
from batchloom.torch._recognise.getitem.collation import functions_check, require_stacked
from batchloom.torch._recognise.getitem.columns import counted, rows_of, view
from batchloom.torch._recognise.getitem.refusal import Refusal
from batchloom.torch._recognise.getitem.rules.of_torch import TORCH
from batchloom.torch._recognise.getitem.tracer import Branch, Leaf, about_the_result, prove
from batchloom.torch._recognise.getitem.tree.nodes import Expression, Gather
from batchloom.torch._recognise.reader import Reader, indexes_like
from batchloom.torch._recognise.spec import Unsupported
from batchloom.torch._recognise.structure import Samples

Path = tuple[Any, ...]  # the keys that lead from a sample to one of its values


def recognise(dataset: Any, reader: Reader) -> Samples | None:
    if type(getattr(type(dataset), "__getitem__", None)) is not FunctionType:
        return None
    reader.begin_inference()
    try:
        proof = prove(dataset, [TORCH])
        with about_the_result(dataset):
            require_stacked(proof.sample)
            samples = _Columns(dataset, reader, proof.rows).of(proof.sample, ())
    except Refusal as refusal:
        raise Unsupported(f"{type(dataset).__name__}: {refusal}") from None
    checks = (*(ChangeCheck(*guard) for guard in proof.guards), functions_check())
    if _core.has_changed(checks):  # older pandas rearranges a frame when it is first read
        raise Unsupported(f"{type(dataset).__name__} changed while it was being read")
    reader.checks += checks
    reader.limit_indices(proof.index_types)
    return samples


def recognise_subclass(dataset: Any, reader: Reader) -> Samples | None:
    """Of TensorDataset, with a `__getitem__` of its own."""
    overrides = isinstance(dataset, TensorDataset) and not indexes_like(dataset, TensorDataset)
    return recognise(dataset, reader) if overrides else None


class _Columns:
    def __init__(self, dataset: Any, reader: Reader, rows: int) -> None:
        self._dataset, self._reader, self._rows = dataset, reader, rows

    def of(self, sample: Leaf | Branch, path: Path) -> Samples:
        if isinstance(sample, Leaf):
            return self._leaf(sample, path)
        kind, keys, children = sample
        found = [
            self.of(child, (*path, key))
            for key, child in zip(keys or range(len(children)), children, strict=True)
        ]
        return structure.joined(kind, keys, found)

    def _leaf(self, leaf: Leaf, path: Path) -> Samples:
        nodes, steps = split(leaf.expression, self._table)
        columns = list(map(self._column, nodes))
        from_dataset: Callable[[list[int]], Any] | None = None
        if any(step.operation == "within" for step in steps):
            columns.append(counted(self._rows, 1, 0))
            from_dataset = partial(_as_torch_does, self._dataset, path)
        return structure.leaf(*columns, finish=Program(steps, from_dataset) if steps else None)

    def _table(self, gather: Gather) -> Any:
        return self._reader.array(view(gather.source, gather.layout))

    def _column(self, node: Expression) -> Any:
        if not isinstance(node, Gather):
            return counted(self._rows, *node.detail)
        values = self._reader.array(rows_of(node, self._rows))
        return values if node.dtype == node.source_dtype else Cast(values, node.dtype)


def _as_torch_does(dataset: Any, path: Path, indices: list[int]) -> Any:
    return default_collate([reduce(getitem, path, dataset[index]) for index in indices])
