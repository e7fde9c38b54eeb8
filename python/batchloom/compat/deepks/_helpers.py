from collections.abc import Mapping, Sequence

import torch
from torch import Tensor


def concat_batch(tdicts: Sequence[Mapping[str, Tensor]], dim: int = 0) -> dict[str, Tensor]:
    """Joins batches that have the same fields."""
    if not tdicts:
        raise ValueError("there are no batches to join")
    for number, batch in enumerate(tdicts):
        if batch.keys() != tdicts[0].keys():
            raise ValueError(f"batch {number} has {list(batch)}, but batch 0 has {list(tdicts[0])}")
    return {field: torch.cat([batch[field] for batch in tdicts], dim) for field in tdicts[0]}


def split_batch(
    tdict: Mapping[str, Tensor], size: int | list[int], dim: int = 0
) -> list[dict[str, Tensor]]:
    """Cuts a batch into views, as `torch.split` does."""
    pieces = {field: torch.split(tensor, size, dim) for field, tensor in tdict.items()}
    counts = {field: len(each) for field, each in pieces.items()}
    if len(set(counts.values())) > 1:
        raise ValueError(f"the fields split into different numbers of pieces: {counts}")
    return [dict(zip(pieces, row, strict=True)) for row in zip(*pieces.values(), strict=True)]
