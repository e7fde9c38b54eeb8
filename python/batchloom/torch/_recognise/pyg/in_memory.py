"""The graphs of a list or an `InMemoryDataset`, without the copy that PyG makes of each."""

from operator import itemgetter
from typing import Any

import numpy as np
import torch
from torch.utils.data import Subset
from torch_geometric.data import Data, InMemoryDataset
from torch_geometric.data.separate import separate

from batchloom.torch._recognise.guards import watch_methods
from batchloom.torch._recognise.pyg.library import graph_like, watch_pyg
from batchloom.torch._recognise.recognition import INDEXING, Recognition, indexes_like
from batchloom.torch._recognise.spec import Unsupported
from batchloom.torch._recognise.stages import WatchingStage
from batchloom.torch._row_numbers import look_up


class GraphsInMemory(WatchingStage):
    """Gives the dataset's very objects, so it serves only PyG's `Collater`, which changes none."""

    def __init__(self, dataset: Any) -> None:
        self._dataset = dataset

    def __call__(self, indices: Any) -> list[Any] | None:
        if not self._is_ready() or type(indices) is not list:
            return None
        try:
            for subset in self._subsets:
                indices = _looked_up(subset.indices, indices)
            if type(self._source) in (list, tuple):
                return _items(self._source, indices)
            return _cached(self._source, _looked_up(self._source.indices(), indices))
        except (LookupError, TypeError):  # the dataset has its own way with them, or its own error
            return None

    def example(self) -> Any:
        """The first graph that is stored, or None. It leaves the dataset's cache as it is."""
        if not self._is_ready():
            return None
        if type(self._source) in (list, tuple):
            return next(iter(self._source), None)
        whole = self._source._data
        return separate(Data, whole, 0, self._source.slices, decrement=False)

    def _recognise(self, recognition: Recognition) -> None:
        source, self._subsets = self._dataset, []
        while indexes_like(source, Subset):
            watch_methods(source, Subset, INDEXING, recognition)
            self._subsets.append(source)
            source = recognition.attribute(source, "dataset")
        self._source: Any = source
        if type(source) in (list, tuple):
            first = next(iter(source), None)
        elif isinstance(source, InMemoryDataset):
            watch_pyg(recognition)
            watch_methods(
                source, InMemoryDataset, (*INDEXING, "get", "len", "indices"), recognition
            )
            if recognition.attribute(source, "transform") is not None:
                raise Unsupported("the dataset has a transform")
            if recognition.attribute(source, "slices") is None or source.len() < 2:
                raise Unsupported("the dataset has no more than one graph")
            first = recognition.attribute(source, "_data")
        else:
            raise Unsupported(f"{type(source).__name__} is not a list or an InMemoryDataset")
        if type(first) is not Data:
            raise Unsupported(f"a sample is a {type(first).__name__}, and not a plain Data")


def _items(sequence: Any, positions: list[Any]) -> list[Any]:
    """In one loop of C, whose cache misses overlap."""
    found = itemgetter(*positions)(sequence)
    return [found] if len(positions) == 1 else list(found)


def _looked_up(indices: Any, positions: list[Any]) -> list[Any]:
    if not set(map(type, positions)) <= {int, np.int64}:
        raise TypeError("an index is not an integer")
    if type(indices) in (list, tuple, range):
        return _items(indices, positions)
    if (found := look_up(indices, np.array(positions, np.int64))) is None:
        raise TypeError("the indices are not row numbers")
    rows: list[int] = found[0].tolist()
    return rows


def _cached(dataset: Any, rows: list[Any]) -> list[Any]:
    """Fills the dataset's cache as its `get` would, since that decides which later edits show."""
    if vars(dataset).get("_data_list") is None:
        dataset._data_list = [None] * dataset.len()
    cache = dataset._data_list
    found = _items(cache, rows)
    missing = [row for row, graph in zip(rows, found, strict=True) if graph is None]
    if not missing:
        return found
    graphs = _separated(dataset._data, dataset.slices, missing)
    if graphs is None:
        return list(map(dataset.get, rows))
    for row, graph in zip(missing, graphs, strict=True):
        cache[row] = graph
    return _items(cache, rows)


def _separated(whole: Any, slices: dict[str, Any], rows: list[Any]) -> list[Any] | None:
    """As PyG's `separate` gives them. None unless it holds only dense tensors and strings."""
    if set(map(type, rows)) != {int} or min(rows) < 0:
        return None
    store, at, columns = whole._store, np.array(rows), {}
    for name in filter(store._mapping.__contains__, slices):
        values = store[name]
        if type(values) is torch.Tensor and values.layout is torch.strided and slices[name].is_cpu:
            axis, starts = whole.__cat_dim__(name, values, store), slices[name].numpy()
            bounds = zip(starts[at].tolist(), starts[at + 1].tolist(), strict=True)
            columns[name] = [values.narrow(axis, start, end - start) for start, end in bounds]
        elif type(values) is list and {type(values[row]) for row in (0, *rows)} == {str}:
            columns[name] = [values[row] for row in rows]
        else:
            return None
    if hasattr(store, "_num_nodes"):
        columns["num_nodes"] = [store._num_nodes[row] for row in rows]
    if not columns:
        return None
    empty, graphs = Data(), zip(*columns.values(), strict=True)
    return [graph_like(empty, dict(zip(columns, each, strict=True))) for each in graphs]
