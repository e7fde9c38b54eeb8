"""PyTorch Geometric's DataLoader."""

from functools import cached_property
from typing import Any

from torch_geometric import loader

from batchloom.compat.pyg._flatten import flatten
from batchloom.torch import DataLoader as _TorchDataLoader
from batchloom.torch._datasets import Recipe, Unsupported

__all__ = ["DataLoader"]


class DataLoader(_TorchDataLoader[Any], loader.DataLoader):  # type: ignore[misc]
    """Gives the same `Batch` objects as `torch_geometric.loader.DataLoader`, in the same order.

    It flattens the graphs once, when first used, so later edits to them are not seen. What it
    cannot gather natively, such as a dataset with a transform, takes PyG's own path: `explain()`
    says why.
    """

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in super().__getstate__().items() if key != "_flattened"}

    def _recipe(self) -> Recipe:
        if type(self.collate_fn) is not loader.dataloader.Collater:
            raise Unsupported("collate_fn is not PyG's")
        dataset: Any = self.dataset
        while dataset is not None:  # each time, since a transform may be set later
            if getattr(dataset, "transform", None) is not None:
                raise Unsupported("the dataset has a transform")
            dataset = getattr(dataset, "dataset", None)
        graphs: Any = self.dataset
        if self._flattened[0] != len(graphs):
            del self._flattened
        if isinstance(self._flattened[1], str):
            raise Unsupported(self._flattened[1])
        return self._flattened[1]

    @cached_property
    def _flattened(self) -> tuple[int, Recipe | str]:
        graphs: Any = self.dataset
        try:
            return len(graphs), flatten(graphs, self.follow_batch or (), self.exclude_keys or ())
        except (Unsupported, TypeError, ValueError, IndexError) as reason:
            return len(graphs), str(reason)
