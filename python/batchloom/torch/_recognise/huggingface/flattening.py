"""`DataCollatorWithFlattening`, which lays a batch's sequences end to end in one line."""

from copy import copy
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from batchloom.columns import Table, as_chunked
from batchloom.torch._recognise.huggingface.features import Feature, end_to_end
from batchloom.torch._recognise.recognition import Recognition
from batchloom.torch._recognise.spec import Unsupported
from batchloom.torch._recognise.structure import Leaf, Samples, group_of


def with_flattening(
    collator: Any, features: dict[str, Feature], recognition: Recognition
) -> Samples:
    if "input_ids" not in features:
        raise Unsupported("the Dataset has no column 'input_ids'")
    if type(collator.separator_id) is not int or type(_first_position(collator)) is not int:
        raise Unsupported("the collator's separator_id or position_ids_start is not an integer")
    used = [features[name] for name in ("input_ids", "labels") if name in features]
    columns, orders = {}, {}
    for number, feature in enumerate(used):
        feature.tokens(like=used[0])
        columns[str(number)] = feature.converted(end_to_end)
        orders[str(number)] = as_chunked(feature.column).order
    first = _first_position(collator)
    positions = np.arange(first, first + int(used[0].tokens().max()), dtype=np.int64)
    finish = partial(_flatten, copy(collator), positions)
    return Samples(Leaf(finish, 2 * len(used)), (group_of(Table(columns, orders)),))


def _first_position(collator: Any) -> Any:
    return getattr(collator, "position_ids_start", 0)  # which transformers 5.0 lacks


def _flatten(collator: Any, positions: NDArray[np.int64], *arrays: torch.Tensor) -> Any:
    """In NumPy and lists, which are several times quicker than torch at this size."""
    lengths = list(filter(None, arrays[1].tolist()))
    if not lengths:
        return collator([{"input_ids": []}])  # for its own error
    bounds = list(accumulate(lengths, initial=0))
    ids = arrays[0].numpy().astype(np.int64, copy=False)
    labels = arrays[2].numpy().astype(np.int64, copy=False) if len(arrays) > 2 else ids.copy()
    labels.put(bounds[:-1], collator.separator_id)
    batch: dict[str, Any] = {
        "input_ids": torch.from_numpy(ids[None]),
        "labels": torch.from_numpy(labels[None]),
    }
    if collator.return_position_ids:
        joined = np.concatenate([positions[:length] for length in lengths])
        batch["position_ids"] = torch.from_numpy(joined[None])
    if collator.return_seq_idx:
        numbers = np.arange(len(lengths), dtype=np.int32).repeat(lengths)
        batch["seq_idx"] = torch.from_numpy(numbers[None])
    if collator.return_flash_attn_kwargs:
        for key in ("cu_seq_lens_q", "cu_seq_lens_k"):
            batch[key] = torch.from_numpy(np.array(bounds, np.int32))
        batch["max_length_q"] = batch["max_length_k"] = max(lengths)
    return batch
