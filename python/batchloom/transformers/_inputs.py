"""From a loader's batch to the keyword arguments of a model."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from batchloom._batcher.device import SplitTransform
from batchloom.transformers._columns import IGNORED

Batch = dict[str, Any]

_SPAN_TARGETS = ("start_positions", "end_positions")
_PAST_THE_END = 2**31  # the position that a loss on spans leaves out


@dataclass(frozen=True)
class ToInputs(SplitTransform):
    """A loader's `transform`, which makes a model's arguments of a batch."""

    names: tuple[str, ...]  # of the columns
    per_token: tuple[str, ...]  # those of them that have a value for each token
    causal: bool  # whether each token is to predict the next one's label
    left_padded: bool
    packed: bool
    flat: bool  # whether packed lines are joined into one
    static: bool
    then: Callable[[Batch], Any] | None = None
    masks: tuple[str, ...] = ()  # the columns that are 0 where a token carries no loss
    # If set, the labels are all tokens but this one, whatever labels the data set has.
    unlabelled_token: int | None = None

    def on_host(self, batch: Batch) -> Batch:
        inputs = {name: batch[name] for name in self.names}
        if self.packed:
            self._keep_apart(inputs, batch)
        else:
            self._mask_padding(inputs, batch)
        if "index" in batch:
            inputs["index"] = batch["index"]
        if batch["input_ids"].is_pinned():
            inputs.update({n: v.pin_memory() for n, v in inputs.items() if torch.is_tensor(v)})
        return inputs

    def on_device(self, batch: Batch) -> Any:
        return batch if self.then is None else self.then(batch)

    def _label(self, inputs: Batch, batch: Batch, ignored: torch.Tensor) -> None:
        """Gives a causal model its labels, but for the `ignored` places and the masked ones."""
        labels = inputs["labels" if "labels" in inputs else "input_ids"]
        if self.unlabelled_token is not None:
            labels = inputs["input_ids"]
            ignored = ignored | (labels == self.unlabelled_token)
        for name in self.masks:
            masked = batch[name] == 0
            ignored = ignored | masked
            if "shift_labels" in inputs:
                shifted = torch.nn.functional.pad(masked[:, 1:], (0, 1))
                inputs["shift_labels"] = inputs["shift_labels"].masked_fill(shifted, IGNORED)
        inputs["labels"] = labels.masked_fill(ignored, IGNORED)

    def _mask_padding(self, inputs: Batch, batch: Batch) -> None:
        if "attention_mask" not in inputs:
            inputs["attention_mask"] = batch["input_ids_mask"].long()
        if self.causal:
            attended = inputs["attention_mask"] != 0
            # Labels from the data set or the collator already say what the rows' own padding gets.
            given = "labels" in inputs or self.unlabelled_token is not None
            real = batch["input_ids_mask"] if given else attended
            # Nothing that comes before a sequence's first token may learn to predict it.
            self._label(inputs, batch, ~real | (real.cumsum(1) == 1))
            if self.left_padded:
                inputs.setdefault("position_ids", (attended.cumsum(1) - 1).clamp(min=0))
        if "valid" in batch:
            mask_filler(inputs, ~batch["valid"])

    def _keep_apart(self, inputs: Batch, batch: Batch) -> None:
        """Models find the seams in `position_ids`, but only with no mask and no cache."""
        real, bounds = batch["input_ids_mask"], batch["cu_seqlens"]
        if "attention_mask" in inputs and (real & (inputs.pop("attention_mask") == 0)).any():
            raise ValueError(
                "column 'attention_mask' hides some tokens, which a packed batch cannot do; "
                "tokenise without padding"
            )
        # A line's padding becomes one more sequence, where the loader gives it only zeros.
        starts = bounds[:-1].repeat_interleave(bounds.diff(), output_size=real.numel())
        positions = (torch.arange(real.numel()) - starts).view_as(real)
        ignored = ~real | (positions == 0)
        if "valid" in batch and not batch["valid"].any():  # other filler has no tokens
            ignored = torch.ones_like(real)
        self._label(inputs, batch, ignored)
        inputs.update(position_ids=positions, use_cache=False)
        if not self.flat:
            return
        longest = batch["max_seqlen"]
        kept: Any = slice(None)
        if not self.static and real.any():
            kept, lengths = real.flatten(), batch["input_ids_lengths"]
            bounds = torch.cat([lengths.new_zeros(1), lengths[lengths > 0].cumsum(0)]).int()
            longest = int(lengths.max())
        for name in {*self.per_token, "labels", "position_ids"} & inputs.keys():
            inputs[name] = inputs[name].flatten(0, 1)[kept].unsqueeze(0)
        inputs.update(cu_seq_lens_q=bounds, cu_seq_lens_k=bounds)
        inputs.update(max_length_q=longest, max_length_k=longest)


def mask_filler(inputs: Batch, filler: torch.Tensor) -> None:
    """Gives these rows the targets that losses leave out."""
    for name in inputs.keys() & {"labels", "shift_labels", *_SPAN_TARGETS}:
        targets = inputs[name]
        if targets.dtype == torch.int64:
            rows = filler.view(-1, *[1] * (targets.ndim - 1))
            nothing = _PAST_THE_END if name in _SPAN_TARGETS else IGNORED
            inputs[name] = targets.masked_fill(rows, nothing)
        elif filler.any():
            raise ValueError(
                f"column {name!r} holds {targets.dtype}, in which no value marks filler for a loss "
                "to leave out; use a plan with drop_last=True, or batchloom's Trainer"
            )
