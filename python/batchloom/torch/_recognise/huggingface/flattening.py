"""`DataCollatorWithFlattening`, which lays a batch's sequences end to end in one line."""

from copy import copy
from functools import partial
from typing import Any

import numpy as np
import torch

from batchloom._arrays import borrow
from batchloom.columns._chunked import ChunkedColumn
from batchloom.columns._concat import as_chunked
from batchloom.columns._joined import NODE, Joined, JoinedField
from batchloom.columns._table import Table
from batchloom.torch._recognise.huggingface.features import Feature
from batchloom.torch._recognise.reader import Reader
from batchloom.torch._recognise.spec import Unsupported
from batchloom.torch._recognise.structure import Leaf, Samples


def with_flattening(collator: Any, features: dict[str, Feature], reader: Reader) -> Samples:
    if "input_ids" not in features:
        raise Unsupported("the Dataset has no column 'input_ids'")
    if type(collator.separator_id) is not int or type(collator.position_ids_start) is not int:
        raise Unsupported("the collator's separator_id or position_ids_start is not an integer")
    used = [features[name] for name in ("input_ids", "labels") if name in features]
    columns, orders = {}, {}
    for number, feature in enumerate(used):
        feature.tokens(like=used[0])
        ragged = as_chunked(feature.column)
        columns[str(number)] = ChunkedColumn([[_joined(piece) for piece in ragged.pieces]])
        orders[str(number)] = ragged.order
    return Samples(Leaf(partial(_flatten, copy(collator)), 2 * len(used)), Table(columns, orders))


def _joined(ragged: Any) -> Joined:
    """The same sequences, as a column whose batches have them end to end, and then their sizes."""
    return Joined(
        {NODE: ragged.offsets}, {"values": JoinedField(borrow(ragged.values), NODE)}, {}, {}
    )


def _flatten(collator: Any, *arrays: torch.Tensor) -> Any:
    """In NumPy, which is several times quicker than torch at this size."""
    stored, lengths = arrays[0].numpy(), arrays[1].numpy()
    if not len(stored):
        return collator([{"input_ids": []}])  # for its own error
    lengths = lengths[lengths > 0]
    ends = lengths.cumsum()
    starts = ends - lengths
    ids = stored.astype(np.int64)
    labels = arrays[2].numpy().astype(np.int64) if len(arrays) > 2 else ids.copy()
    labels[starts] = collator.separator_id
    batch: dict[str, Any] = {
        "input_ids": torch.from_numpy(ids[None]),
        "labels": torch.from_numpy(labels[None]),
    }
    if collator.return_position_ids:
        first = collator.position_ids_start
        positions = np.arange(first, first + len(ids), dtype=np.int64)
        positions -= starts.repeat(lengths)
        batch["position_ids"] = torch.from_numpy(positions[None])
    if collator.return_seq_idx:
        numbers = np.arange(len(lengths), dtype=np.int32).repeat(lengths)
        batch["seq_idx"] = torch.from_numpy(numbers[None])
    if collator.return_flash_attn_kwargs:
        bounds = np.zeros(len(ends) + 1, np.int32)
        bounds[1:] = ends
        batch["cu_seq_lens_q"] = torch.from_numpy(bounds)
        batch["cu_seq_lens_k"] = torch.from_numpy(bounds.copy())
        batch["max_length_q"] = batch["max_length_k"] = int(lengths.max())
    return batch
