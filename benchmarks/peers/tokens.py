"""transformers' collators, written again in NumPy over a Dataset's own memory."""

import numpy as np
import torch

_IGNORED = -100


def collator_like(model, dataset, pad_id):
    """A function from row numbers to a batch with the keys of `model`."""
    sequences = {name: _views(dataset.data[name]) for name in dataset.column_names}
    lengths = np.array(list(map(len, sequences["input_ids"])))
    positions = np.arange(lengths.max())
    sequences["position_ids"] = [positions[:length] for length in lengths]
    padding = {"input_ids": pad_id, "attention_mask": 0, "labels": _IGNORED}

    def joined(name, rows):
        own = sequences.get(name, sequences["input_ids"])
        return np.concatenate([own[row] for row in rows.tolist()])

    def flatten(rows):
        batch = {name: joined(name, rows).astype(np.int64, copy=False)[None] for name in model}
        batch["labels"][0, lengths[rows].cumsum() - lengths[rows]] = _IGNORED
        return {name: torch.from_numpy(array) for name, array in batch.items()}

    def pad(rows):
        real = positions[: lengths[rows].max()] < lengths[rows, None]
        batch = {name: np.full(real.shape, padding[name]) for name in model}
        for name, array in batch.items():
            array[real] = joined(name, rows)
        return {name: torch.from_numpy(array) for name, array in batch.items()}

    return flatten if "position_ids" in model else pad


def _views(column):
    whole = column.combine_chunks()
    return np.split(whole.values.to_numpy(), whole.offsets.to_numpy()[1:-1])
