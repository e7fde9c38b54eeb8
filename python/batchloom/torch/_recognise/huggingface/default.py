"""What torch's `default_collate` makes of a `Dataset`'s rows."""

from dataclasses import dataclass
from typing import Any

import torch

from batchloom.torch._recognise.huggingface.features import Feature
from batchloom.torch._recognise.structure import Leaf, Samples, branch, leaf


def samples_of(features: dict[str, Feature]) -> Samples:
    return branch(features, _leaf)


def _leaf(feature: Feature) -> Samples:
    if feature.kind == "text":
        return leaf(feature.column, finish=as_numpy_gives if feature.as_tensor else None)
    column = feature.stacked(
        "float64" if feature.kind == "float" and not feature.as_tensor else None
    )
    transposed = bool(feature.depth) and not feature.as_tensor
    if feature.lengths is None:
        return leaf(column, finish=_transposed if transposed else None)
    return Samples(Leaf(_OfOneWidth(int(feature.lengths[0]), transposed), 2), leaf(column).groups)


@dataclass(frozen=True)
class _OfOneWidth:
    """Lists that could vary in length. The parts of a ConcatDataset must agree in this."""

    width: int
    transposed: bool

    def __call__(self, values: torch.Tensor, lengths: torch.Tensor) -> Any:
        return _transposed(values) if self.transposed else values


def as_numpy_gives(strings: list[str]) -> list[str]:
    """The torch format passes them through an array, which drops trailing nulls."""
    return [each.rstrip("\0") for each in strings]


def _transposed(values: torch.Tensor) -> Any:
    """Lists are collated place by place, so a batch has a list of tensors."""
    return _as_lists(values.movedim(0, -1).contiguous())


def _as_lists(values: torch.Tensor) -> Any:
    return list(values.unbind()) if values.ndim == 2 else [_as_lists(each) for each in values]
