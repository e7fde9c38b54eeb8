"""PyG's `Collater`. C++ joins dense tensors, and PyG's own code any other attribute."""

from collections.abc import Callable
from itertools import accumulate
from typing import Any

import torch
from torch_geometric.data import Batch, Data, collate, storage

from batchloom import _core
from batchloom.torch._recognise.pyg.library import graph_like, watch_pyg
from batchloom.torch._recognise.recognition import Recognition
from batchloom.torch._recognise.spec import Unsupported
from batchloom.torch._recognise.stages import KnownCollate
from batchloom.torch._tensor_reader import TENSORS

_Columns = dict[str, list[Any]]  # by attribute, each graph's value
_Joined = tuple[Any, Any, Any]  # a batch's value, and its entries in _slice_dict and _inc_dict


class GraphCollate(KnownCollate):
    """Collates plain `Data` objects.

    Args:
        example: Gives one of the dataset's graphs, or None if it cannot without side effects.
    """

    def __init__(self, collater: Any, example: Callable[[], Any]) -> None:
        super().__init__(collater)
        self._example = example
        self._names: list[str] | None = None  # of the latest batch's attributes
        self._counted = ""  # the one among them that gives the number of nodes

    def review(self) -> None:
        super().review()
        if not self._tried and (graph := self._example()) is not None:
            self._attempt([graph])

    def _recognise(self, recognition: Recognition) -> None:
        watch_pyg(recognition)
        if not TENSORS.works:
            raise Unsupported("C++ cannot read the tensors of this torch, as of any before 2.10")
        self._joiner = _core.GraphJoiner(TENSORS, Data, storage.GlobalStorage)
        self._empty = Batch(_base_cls=Data)

    def _collate(self, samples: list[Any]) -> Any:
        columns = self._joiner.attributes(samples)
        if columns is None:
            odd = next((type(each) for each in samples if type(each) is not Data), None)
            raise Unsupported(
                f"a sample is a {odd.__name__}, and not a plain Data"
                if odd
                else "the graphs of a batch differ in their attributes, or in their order"
            )
        if self._names != (names := list(columns)):
            self._counted, self._names = _counted_attribute(samples[0]), names
        followed, excluded = (
            set(each or ()) for each in (self._original.follow_batch, self._original.exclude_keys)
        )
        counted, nodes = self._count_nodes(columns)
        values: dict[str, Any] = {}
        slices, increments, stated = {}, {}, {}
        for name, column in columns.items():
            if name in excluded or name == "ptr":
                continue
            if name == "num_nodes":
                stated["_num_nodes"], values[name] = column, sum(column)
                continue
            joined = counted if name == self._counted else self._join(name, column, nodes, samples)
            values[name], slices[name], increments[name] = joined
            if name in followed:
                if type(slices[name]) is not torch.Tensor or slices[name].ndim != 1:
                    raise Unsupported(f"follow_batch names {name!r}, which is nested or sparse")
                owners = self._joiner.owners(slices[name], len(samples))
                values[f"{name}_batch"], values[f"{name}_ptr"] = owners
        values["batch"], values["ptr"] = self._joiner.owners(nodes, len(samples))
        return graph_like(
            self._empty,
            values,
            **stated,
            _num_graphs=len(samples),
            _slice_dict=slices,
            _inc_dict=increments,
        )

    def _count_nodes(self, columns: _Columns) -> tuple[Any, torch.Tensor]:
        """The counting attribute, joined if it is a tensor, and each graph's first node."""
        name, column = self._counted, columns[self._counted]
        if name == "num_nodes":
            if set(map(type, column)) != {int} or min(column) < 0:
                raise Unsupported("a graph's num_nodes is not a plain count")
            return None, torch.tensor([0, *accumulate(column)])
        joined = self._joiner.join(column, False, None)
        if joined is None or not column[0].ndim:
            raise Unsupported(f"the graphs' {name!r} are not dense tensors of one kind on the CPU")
        return joined, joined[1]

    def _join(self, name: str, column: list[Any], nodes: Any, graphs: list[Any]) -> _Joined:
        joined, holds_nodes = None, _holds_nodes(name)
        if "batch" not in name:  # whose increments come from its values
            joined = self._joiner.join(column, holds_nodes, nodes if holds_nodes else None)
        if joined is not None:
            return joined
        if type(column[0]) in (int, float, bool) and not holds_nodes:
            count = len(column)
            return (
                torch.tensor(column),
                torch.arange(count + 1),
                torch.zeros(count, dtype=torch.long),
            )
        if getattr(column[0], "is_cuda", False):  # PyG then makes `batch` and `ptr` there too
            raise Unsupported(f"the graphs' {name!r} are on a GPU")
        pygs: _Joined = collate._collate(name, column, graphs, [g._store for g in graphs], True)
        return pygs


def _holds_nodes(name: str) -> bool:
    """Such an attribute is joined along its last axis, and moved past the earlier graphs' nodes."""
    return "index" in name or name == "face"


def _counted_attribute(graph: Any) -> str:
    """The one from which PyG takes the number of nodes."""
    names: list[str] = list(graph._store.keys())
    found = (
        [name for name in names if name == "num_nodes"]
        or [name for name in names if name in storage.N_KEYS]
        or [name for name in names if "node" in name]
    )
    if not found or not graph._store.can_infer_num_nodes:
        raise Unsupported("the graphs have no x, pos or num_nodes that counts their nodes")
    if _holds_nodes(found[0]) or "batch" in found[0]:
        raise Unsupported(f"the graphs' nodes are counted by {found[0]!r}; give them a num_nodes")
    return found[0]
