"""Loaders in the form that transformers' training and evaluation loops expect."""

from collections.abc import Callable, Iterator
from typing import Any, Protocol

import numpy as np
import torch
from accelerate.data_loader import DataLoaderStateMixin
from accelerate.state import GradientState

from batchloom._sampler.ranks import RankInfo
from batchloom._schema.sizes import Counts
from batchloom.loader import Loader
from batchloom.plans import Sequential
from batchloom.transformers import _models
from batchloom.transformers._columns import IGNORED
from batchloom.transformers._inputs import Batch, ToInputs, mask_filler


class Inputs(dict[str, Any]):
    """A model's arguments, with what the trainer must know of them."""

    repeats = False  # whether it is filler that a collator made of real rows, with real labels
    samples = 0  # but for filler
    tokens = 0  # but for filler and padding
    targets = 0  # that the model's loss is the mean over
    share = 1.0  # of the targets of all batches and ranks in its optimiser step


def counted(to_inputs: ToInputs, finish: Callable[[Batch], Batch], batch: Batch) -> Inputs:
    """A loader's transform, which makes `Inputs` of a batch.

    The trainer gives no weight to a batch of nothing but filler, so its labels need not be of a
    kind that can be masked.
    """
    valid = batch.get("valid")
    samples = len(batch["input_ids_lengths"]) if valid is None else int(valid.sum())
    if not samples and not to_inputs.packed:
        del batch["valid"]
    inputs = Inputs(finish(to_inputs.on_host(batch)))
    if samples:  # then any filler is empty
        real = batch["input_ids_mask"] if to_inputs.packed else inputs["attention_mask"]
        inputs.tokens = int(real.sum())
    labels = inputs.get("labels")
    inputs.samples = inputs.targets = samples
    if labels is not None and not labels.is_floating_point():
        if not samples and not to_inputs.packed:
            mask_filler(inputs, ~valid)  # type: ignore[operator]
        inputs.targets = int((inputs.get("shift_labels", inputs["labels"]) != IGNORED).sum())
    return inputs


def targets_in(model: Any, batch: Batch, rows: int) -> int:
    """What the loss of a collator's batch is the mean over: its labels, or else its rows."""
    config = _models.config_of(model)
    if type(_models.bare(model)).__name__.endswith("ForCTC"):  # whose sum is not divided at all
        return 1 if getattr(config, "ctc_loss_reduction", None) == "sum" else rows
    labels = batch.get("shift_labels", batch.get("labels"))
    if not torch.is_tensor(labels) or labels.is_floating_point():
        return rows
    if "shift_labels" not in batch and _models.is_causal(model):
        labels = labels[..., 1:]
    return int((labels != IGNORED).sum())


def without_labels(inputs: Inputs) -> Batch:
    """A batch in which the trainer counts no targets."""
    names = [name for name in ("labels", "shift_labels") if torch.is_tensor(inputs.get(name))]
    return {**inputs, **{name: torch.full(inputs[name].shape, IGNORED) for name in names}}


class _Resumable(Protocol):
    def __len__(self) -> int: ...
    def __iter__(self) -> Iterator[Inputs]: ...
    def seek(self, epoch: int, step: int) -> None: ...
    def state_dict(self) -> dict[str, Any]: ...
    def load_state_dict(self, state: dict[str, Any]) -> None: ...


class TrainingBatches:
    """A training loader whose passes begin where the trainer says, which counts steps itself."""

    def __init__(self, loader: _Resumable, dataset: Any, rows: int, skipped: int = 0) -> None:
        self.loader, self.dataset, self.rows, self._skipped = loader, dataset, rows, skipped

    def __len__(self) -> int:
        return len(self.loader) - self._skipped

    def __iter__(self) -> Iterator[Inputs]:
        return iter(self.loader)

    def resumed(self, skipped: int) -> "TrainingBatches":
        return TrainingBatches(self.loader, self.dataset, self.rows, skipped)

    def set_epoch(self, epoch: int) -> None:
        self.loader.seek(epoch, self._skipped)


class EvaluationBatches(DataLoaderStateMixin):  # type: ignore[misc]
    """Batches in which every row comes once, over all ranks.

    A step's batches follow each other by rank, so that only the last step has short ones, and what
    stands in for their missing rows comes after all real ones.

    Args:
        make_loader: From a plan and its rows, to a loader for this process alone.
    """

    def __init__(
        self,
        make_loader: Callable[[Sequential, Counts], Loader],
        lengths: Counts,
        batch_size: int,
        ranks: RankInfo,
    ) -> None:
        self._make_loader, self._lengths, self._ranks = make_loader, lengths, ranks
        self.batch_size, self.step_size = batch_size, batch_size * ranks.world_size
        self.dataset = range(len(lengths))  # the loop reads only its length
        self.gradient_state = GradientState()  # through which the loop learns of the last step
        self.by_length = False
        self.rows_in_step = 0  # the real ones of all ranks, in the step under way

    def __len__(self) -> int:
        return -(-len(self._lengths) // self.step_size)

    def __iter__(self) -> Iterator[Inputs]:
        total = len(self._lengths)
        places = np.arange(total)
        order = np.argsort(-self._lengths, kind="stable") if self.by_length else places
        own = order[places % self.step_size // self.batch_size == self._ranks.rank]
        batches = (
            iter(self._make_loader(Sequential(self.batch_size), own)) if len(own) else iter(())
        )
        self.begin()
        try:
            for step in range(len(self)):
                self.rows_in_step = min(self.step_size, total - step * self.step_size)
                self.end_of_dataloader = step + 1 == len(self)
                yield next(batches, None) or self._filler(order[-1:])
        finally:
            self.end()

    def _filler(self, row: Counts) -> Inputs:
        (inputs,) = self._make_loader(Sequential(1), row)
        inputs.samples = inputs.targets = 0
        for name in inputs.keys() & {"labels", "shift_labels"}:
            if not inputs[name].is_floating_point():
                inputs[name].fill_(IGNORED)
        return inputs  # type: ignore[no-any-return]
