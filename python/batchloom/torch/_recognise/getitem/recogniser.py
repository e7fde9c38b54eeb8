from collections.abc import Callable
from functools import partial, reduce
from operator import getitem
from types import FunctionType
from typing import Any

import numpy as np
from torch.utils.data import TensorDataset, default_collate

from batchloom import _core
from batchloom._arrays.keepalive import ChangeCheck
from batchloom.columns import Cast
from batchloom.torch._recognise import structure
from batchloom.torch._recognise.getitem.batched import Program, split
from batchloom.torch._recognise.getitem.collation import require_stacked
from batchloom.torch._recognise.getitem.columns import rows_of, view
from batchloom.torch._recognise.getitem.files import reads_files
from batchloom.torch._recognise.getitem.refusal import Refusal
from batchloom.torch._recognise.getitem.rules.of_numpy import GEOMETRY
from batchloom.torch._recognise.getitem.rules.of_torch import TORCH
from batchloom.torch._recognise.getitem.tracer import (
    TracedBranch,
    TracedLeaf,
    about_the_result,
    prove,
)
from batchloom.torch._recognise.getitem.tree import build
from batchloom.torch._recognise.getitem.tree.nodes import Expression, Gather
from batchloom.torch._recognise.recognition import Recognition, indexes_like
from batchloom.torch._recognise.spec import Unsupported
from batchloom.torch._recognise.strides import strides_for
from batchloom.torch._recognise.structure import Samples

Path = tuple[Any, ...]  # the keys that lead from a sample to one of its values


def recognise(dataset: Any, recognition: Recognition) -> Samples | None:
    if type(getattr(type(dataset), "__getitem__", None)) is not FunctionType:
        return None
    recognition.begin_inference()
    try:
        proof = prove(dataset, [TORCH])
        with about_the_result(dataset):
            require_stacked(proof.sample)
            samples = _Columns(dataset, recognition, proof.rows).of(proof.sample, ())
    except Refusal as refusal:
        why = f"{refusal.cause}, and it reads files" if reads_files(dataset) else str(refusal)
        raise Unsupported(f"{type(dataset).__name__}: {why}") from None
    checks = tuple(ChangeCheck(*guard) for guard in proof.guards)
    if _core.has_changed(checks):  # older pandas rearranges a frame when it is first read
        raise Unsupported(f"{type(dataset).__name__} changed while it was being read")
    recognition.checks += map(_quicker, checks)
    return samples.limited(proof.index_types)


def recognise_subclass(dataset: Any, recognition: Recognition) -> Samples | None:
    """Recognises a subclass of TensorDataset that has a `__getitem__` of its own."""
    overrides = isinstance(dataset, TensorDataset) and not indexes_like(dataset, TensorDataset)
    return recognise(dataset, recognition) if overrides else None


def _quicker(check: ChangeCheck) -> ChangeCheck:
    """C++ reads an array's geometry without making tuples of it. The tracer itself has no C++."""
    read: Any = check.read
    if read.func is not GEOMETRY:
        return check
    (array,) = read.args
    return ChangeCheck.of(partial(_core.array_layout, array, array.dtype), by_value=True)


class _Columns:
    def __init__(self, dataset: Any, recognition: Recognition, rows: int) -> None:
        self._dataset, self._recognition, self._rows = dataset, recognition, rows

    def of(self, sample: TracedLeaf | TracedBranch, path: Path) -> Samples:
        if isinstance(sample, TracedLeaf):
            return self._leaf(sample, path)
        kind, keys, children = sample
        found = [
            self.of(child, (*path, key))
            for key, child in zip(keys or range(len(children)), children, strict=True)
        ]
        return structure.joined(kind, keys, found)

    def _leaf(self, leaf: TracedLeaf, path: Path) -> Samples:
        expression, strides = leaf.expression, strides_for(leaf.example, self._recognition)
        if strides is not None:
            expression = build.permute(expression, strides.order)
        nodes, steps = split(expression, _table)
        columns = list(map(self._column, nodes))
        counts = tuple(
            None if isinstance(n, Gather) or not n.detail[0] else n.detail for n in nodes
        )
        if not steps and counts == (None,):
            return structure.leaf(*columns, finish=strides)
        from_dataset: Callable[[list[int]], Any] | None = None
        if any(step.operation == "within" for step in steps):
            columns.append(structure.RowNumbers(self._rows))
            from_dataset = partial(_as_torch_does, self._dataset, path)
        return structure.leaf(*columns, finish=Program(counts, steps, strides, from_dataset))

    def _column(self, node: Expression) -> Any:
        """The proof's guards notice whatever moves the memory of these views."""
        if not isinstance(node, Gather):
            step, first = node.detail
            constant = np.broadcast_to(np.int64(first), self._rows)
            return structure.RowNumbers(self._rows) if step else constant
        values = rows_of(node, self._rows)
        return values if node.dtype == node.source_dtype else Cast(values, node.dtype)


def _table(gather: Gather) -> Any:
    return view(gather.source, gather.layout)


def _as_torch_does(dataset: Any, path: Path, indices: list[int]) -> Any:
    return default_collate([reduce(getitem, path, dataset[index]) for index in indices])
