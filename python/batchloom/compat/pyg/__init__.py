"""PyTorch Geometric's DataLoader."""

from typing import Any, NamedTuple

from torch_geometric import loader

from batchloom.compat.pyg._flatten import Membership, flatten
from batchloom.torch import DataLoader as _TorchDataLoader
from batchloom.torch._recognise import spec_of
from batchloom.torch._recognise.spec import DatasetSpec, Snapshot, Unsupported

__all__ = ["DataLoader"]


class _Flattened(NamedTuple):
    members: Membership
    outcome: DatasetSpec | str


class DataLoader(_TorchDataLoader[Any], loader.DataLoader):  # type: ignore[misc]
    """Gives the same `Batch` objects as `torch_geometric.loader.DataLoader`, in the same order.

    It takes that class's arguments, and has the added methods of `batchloom.torch.DataLoader`. It
    flattens the graphs once, when first used, so later edits to them are not seen. What it cannot
    gather natively, such as a dataset with a transform, takes PyG's own path: `explain()` says why.

    Example:
        >>> import torch
        >>> from torch_geometric.data import Data
        >>> from batchloom.compat.pyg import DataLoader
        >>> pair = Data(x=torch.ones(2, 4), edge_index=torch.tensor([[0], [1]]))
        >>> next(iter(DataLoader([pair] * 3, batch_size=3))).edge_index.tolist()
        [[0, 2, 4], [1, 3, 5]]
    """

    _flattened: _Flattened | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in super().__getstate__().items() if key != "_flattened"}


@spec_of.register(DataLoader)
def _spec_of(ours: DataLoader, snapshot: Snapshot | None = None) -> DatasetSpec:
    if type(ours.collate_fn) is not loader.dataloader.Collater:
        raise Unsupported("collate_fn is not PyG's")
    dataset: Any = ours.dataset
    while dataset is not None:  # each time, since a transform may be set later
        if getattr(dataset, "transform", None) is not None:
            raise Unsupported("the dataset has a transform")
        dataset = getattr(dataset, "dataset", None)
    members = Membership(ours.dataset)
    if ours._flattened is None or not members.same_as(ours._flattened.members):
        try:
            outcome: DatasetSpec | str = flatten(
                ours.dataset, ours.follow_batch or (), ours.exclude_keys or ()
            )
        except (Unsupported, TypeError, ValueError, IndexError) as reason:
            outcome = str(reason)
        ours._flattened = _Flattened(members, outcome)
    if isinstance(ours._flattened.outcome, str):
        raise Unsupported(ours._flattened.outcome)
    return ours._flattened.outcome
