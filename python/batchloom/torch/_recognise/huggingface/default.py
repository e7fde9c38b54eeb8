"""What torch's `default_collate` makes of a `Dataset`'s rows."""

from typing import Any

import torch

from batchloom.torch._recognise.huggingface.features import Feature
from batchloom.torch._recognise.structure import Leaf, Samples, branch, leaf


def samples_of(features: dict[str, Feature], rows: int) -> Samples:
    return branch(features, _leaf, rows)


def _leaf(feature: Feature) -> Samples:
    if feature.kind == "text":
        return leaf(feature.column, finish=_as_numpy_gives if feature.as_tensor else None)
    column = feature.stacked(
        "float64" if feature.kind == "float" and not feature.as_tensor else None
    )
    has_lengths = feature.lengths is not None
    finish = (
        _transposed if feature.depth and not feature.as_tensor else _first if has_lengths else None
    )
    return Samples(Leaf(finish, 1 + has_lengths), leaf(column).table)


def _as_numpy_gives(strings: list[str]) -> list[str]:
    """The torch format passes them through an array, which drops trailing nulls."""
    return [each.rstrip("\0") for each in strings]


def _first(values: torch.Tensor, lengths: torch.Tensor) -> torch.Tensor:
    return values


def _transposed(values: torch.Tensor, lengths: torch.Tensor | None = None) -> Any:
    """Lists are collated place by place, so a batch has a list of tensors."""
    return _as_lists(values.movedim(0, -1).contiguous())


def _as_lists(values: torch.Tensor) -> Any:
    return list(values.unbind()) if values.ndim == 2 else [_as_lists(each) for each in values]
