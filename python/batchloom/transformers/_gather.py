"""Gathering tensors whose first axis differs between ranks."""

from collections.abc import Callable
from typing import Any

import torch
from accelerate.utils import recursively_apply


def gather_uneven(gather: Callable[[Any], Any], values: Any) -> Any:
    """What accelerate's `gather` would give, which hangs or aborts unless all ranks' shapes agree.

    Trainers gather a metric for each row, and under a plan the ranks' batches differ in size.
    """

    def one(tensor: torch.Tensor) -> Any:
        if not tensor.ndim:
            return gather(tensor)
        sizes = gather(torch.tensor([len(tensor)], device=tensor.device)).tolist()
        padding = tensor.new_zeros(max(sizes) - len(tensor), *tensor.shape[1:])
        pieces = gather(torch.cat([tensor, padding])).tensor_split(len(sizes))
        return torch.cat([piece[:size] for piece, size in zip(pieces, sizes, strict=True)])

    return recursively_apply(one, values, error_on_other_type=True)
