"""PyTorch Geometric's DataLoader."""

from typing import Any

from torch_geometric import loader

from batchloom.torch import DataLoader as _TorchDataLoader

__all__ = ["DataLoader"]


class DataLoader(_TorchDataLoader[Any], loader.DataLoader):  # type: ignore[misc]
    """Gives the same `Batch` objects as `torch_geometric.loader.DataLoader`, in the same order.

    It takes that class's arguments, and has the added methods of `batchloom.torch.DataLoader`. Each
    batch is made from the graphs as they are at that moment. `explain()` says what runs in C++.

    Example:
        >>> import torch
        >>> from torch_geometric.data import Data
        >>> from batchloom.compat.pyg import DataLoader
        >>> pair = Data(x=torch.ones(2, 4), edge_index=torch.tensor([[0], [1]]))
        >>> next(iter(DataLoader([pair] * 3, batch_size=3))).edge_index.tolist()
        [[0, 2, 4], [1, 3, 5]]
    """
