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
from batchloom.torch._recognise.getitem.columns import counted, rows_of
from batchloom.torch._recognise.getitem.refusal import Refusal
from batchloom.torch._recognise.getitem.rules.of_torch import TORCH
from batchloom.torch._recognise.getitem.tracer import Branch, Leaf, prove
from batchloom.torch._recognise.getitem.tree.dtypes import dtype_of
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
        samples = _Columns(dataset, reader, proof.rows).of(proof.sample, ())
    except Refusal as refusal:
        raise Unsupported(f"{type(dataset).__name__}: {refusal}") from None
    checks = tuple(ChangeCheck(*guard) for guard in proof.guards)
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
        _require_collatable(leaf)
        nodes, steps = split(leaf.expression)
        columns = list(map(self._column, nodes))
        from_dataset: Callable[[list[int]], Any] | None = None
        if any(step.operation == "within" for step in steps):
            columns.append(counted(self._rows, 1, 0))
            from_dataset = partial(_as_torch_does, self._dataset, path)
        return structure.leaf(*columns, finish=Program(steps, from_dataset) if steps else None)

    def _column(self, node: Expression) -> Any:
        if not isinstance(node, Gather):
            return counted(self._rows, *node.detail)
        values = self._reader.array(rows_of(node, self._rows))
        return values if node.dtype == node.source_dtype else Cast(values, node.dtype)


def _require_collatable(leaf: Leaf) -> None:
    """torch takes no negative strides, for one, and no NumPy scalars of some dtypes."""
    dtype, advice = leaf.expression.dtype, "return a tensor, or a .copy() of an array"
    try:
        collated = dtype_of(default_collate([leaf.example]))
    except (TypeError, ValueError, RuntimeError, Warning) as error:
        raise Refusal(f"gives a value that default_collate rejects ({error})", advice) from None
    # It reads scalars as Python's integers, of which it may reject the largest.
    if collated != dtype or (dtype == "uint64" and not leaf.expression.shape):
        raise Refusal(f"gives a {dtype} that default_collate converts", advice)


def _as_torch_does(dataset: Any, path: Path, indices: list[int]) -> Any:
    return default_collate([reduce(getitem, path, dataset[index]) for index in indices])
