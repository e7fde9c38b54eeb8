"""Tensors that C++ cannot read: on another device, or needing gradients.

C++ gathers their row numbers, and torch then indexes each tensor once for a batch.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch

from batchloom.torch._recognise.recognition import Recognition
from batchloom.torch._recognise.spec import Unsupported
from batchloom.torch._recognise.strides import Strides, strides_for
from batchloom.torch._recognise.structure import Branch, Leaf, RowNumbers, Samples, leaf
from batchloom.torch._row_numbers import Rows

# Those for which every device has `index_select`.
_DTYPES = {
    *(torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64),
    *(torch.float16, torch.bfloat16, torch.float32, torch.float64),
    *(torch.complex64, torch.complex128),
}


@dataclass
class Indexed:
    """Makes one value of a batch. Those of the parts of a ConcatDataset compare equal if alike."""

    traits: object
    strides: Strides | None
    tensors: dict[int, torch.Tensor] = field(compare=False)  # by id

    def __call__(self, owners: torch.Tensor, rows: Rows) -> torch.Tensor:
        ids = owners.numpy()
        groups = self._groups(ids, rows)
        pieces = [_select(self.tensors[ids[each[0]]], rows[each]) for each in groups]
        batch = pieces[0]
        if len(pieces) > 1:
            batch = _select(torch.cat(pieces), np.argsort(np.concatenate(groups)))
        if self.strides is None:
            return batch.contiguous()
        dense = batch.permute(self.strides.batch_order).contiguous()
        return dense.as_strided(batch.shape, self.strides.of(batch))

    def _groups(self, owners: Rows, rows: Rows) -> list[Rows]:
        """Places in the batch that one operation fills.

        A row that comes again goes in a later group. Its gradients are then added up in the order
        in which torch adds them, and so are rounded alike.
        """
        gradients = torch.is_grad_enabled() and any(t.requires_grad for t in self.tensors.values())
        if len(self.tensors) == 1 and not (gradients and len(set(rows.tolist())) < len(rows)):
            return [np.arange(len(rows))]
        seen: dict[tuple[int, int], int] = {}
        groups: dict[tuple[int, int], list[int]] = {}
        for place, key in enumerate(zip(owners.tolist(), rows.tolist(), strict=True)):
            seen[key] = seen.get(key, 0) + gradients
            groups.setdefault((seen[key], key[0]), []).append(place)
        return [np.array(groups[key], np.int64) for key in sorted(groups, key=lambda key: key[0])]


def samples_of(values: Any, recognition: Recognition) -> Samples | None:
    """A tensor's rows as samples that torch indexes, or None if C++ may be able to read it."""
    if type(values) not in (torch.Tensor, torch.nn.Parameter):
        return None
    plain = values.layout == torch.strided and not values.is_nested and values.dtype in _DTYPES
    if not plain or not values.ndim or (values.is_cpu and not values.requires_grad):
        return None
    if recognition.in_worker:
        raise Unsupported("workers are given a tensor that needs gradients or is not on the CPU")
    recognition.begin_inference()
    recognition.uses_a_device |= not values.is_cpu
    rows = len(recognition.array(values))
    traits = values.device, values.dtype, values.shape[1:]
    owners = np.broadcast_to(np.int64(id(values)), rows)
    finish = Indexed(
        traits, strides_for(values[0], recognition) if rows else None, {id(values): values}
    )
    return leaf(owners, RowNumbers(rows), finish=finish)


def merged(structures: Sequence[Any]) -> Leaf | Branch:
    """Of equal structures, one that can index the tensors of them all."""
    first: Leaf | Branch = structures[0]
    if isinstance(first, Branch):
        children = zip(*(each.children for each in structures), strict=True)
        return first._replace(children=tuple(map(merged, children)))
    if not isinstance(first.finish, Indexed):
        return first
    tensors = {key: tensor for each in structures for key, tensor in each.finish.tensors.items()}
    return first._replace(finish=replace(first.finish, tensors=tensors))


def _select(tensor: torch.Tensor, rows: Rows) -> torch.Tensor:
    places = torch.from_numpy(rows)
    # A copy from other memory would wait for all that the device has been given to do.
    if tensor.device.type in ("cuda", "xpu"):
        return tensor.index_select(0, places.pin_memory().to(tensor.device, non_blocking=True))
    return tensor.index_select(0, places.to(tensor.device))
