import math
from collections.abc import Callable, Mapping, Sized
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import torch
import transformers
from accelerate.utils import recursively_apply

from batchloom._sampler.ranks import RankInfo
from batchloom._schema.sizes import Counts
from batchloom.loader import Loader
from batchloom.plans import Plan, Sequential, checked_plan, traits_of
from batchloom.transformers import _models, _trl
from batchloom.transformers._batches import (
    EvaluationBatches,
    Inputs,
    TrainingBatches,
    counted,
    targets_in,
    without_labels,
)
from batchloom.transformers._collated import CollatedLoader
from batchloom.transformers._collators import (
    beyond_padding,
    makes_labels,
    on_global_generators,
    require_only_rows,
    unlabelled_token,
    with_decoder_inputs,
)
from batchloom.transformers._columns import LOSS_MASKS, Tokenised, names_in
from batchloom.transformers._gather import gather_uneven
from batchloom.transformers._loader import prepare
from batchloom.transformers._replaced import replaced
from batchloom.transformers._resume import PlanCheck
from batchloom.transformers._versions import require_versions

if TYPE_CHECKING:
    from transformers import Trainer as _Base
else:
    _Base = object


class TrainerMixin(_Base):  # type: ignore[misc]
    """Adds `plan=` to a trainer of transformers or TRL. Name it before that trainer's class.

    Without a plan nothing changes. With one, the plan takes the place of the sampler and of
    `per_device_train_batch_size`, and of a collator that only pads. Any other collator, such as
    DPO's, makes each batch from the rows that the plan chooses. The tokens that carry loss are
    those of the stock trainer. Every target of an optimiser step weighs the same, however they are
    spread over batches and ranks.

    Its methods override those of `transformers.Trainer`, and are called by it.

    Args:
        *args: Those of the trainer.
        plan: Which rows make each training batch, such as `Packed(4, 1024)`.
        **kwargs: Those of the trainer.

    Example:
        >>> import trl
        >>> from batchloom.transformers import TrainerMixin
        >>> class PackingTrainer(TrainerMixin, trl.SFTTrainer):
        ...     pass
        >>> PackingTrainer.get_train_dataloader is TrainerMixin.get_train_dataloader
        True
    """

    def __init__(self, *args: Any, plan: Plan | None = None, **kwargs: Any) -> None:
        self.plan = None if plan is None else checked_plan(plan)
        self._samples_trained = 0  # on this rank, since `train` began
        self._separation_is_unchecked = False
        if self.plan is None:
            super().__init__(*args, **kwargs)
            return
        require_versions(with_trl=_trl.is_trls(self))
        if _trl.is_trls(self):
            _trl.initialise(self, super().__init__, args, kwargs)
        else:
            super().__init__(*args, **kwargs)
        self._keeps_collator()  # which refuses what cannot work
        self._require_data_parallel()
        self.add_callback(PlanCheck())

    def get_train_dataloader(self) -> Any:
        """This rank's share of the plan's batches."""
        if self.plan is None or self.train_dataset is None:
            return super().get_train_dataloader()
        args, self._samples_trained = self.args, 0
        seed = args.seed if args.data_seed is None else args.data_seed
        if self._keeps_collator():
            collated = self._collated_loader(self.plan, seed)
            return TrainingBatches(collated, self.train_dataset, collated.rows)
        data = self._tokenised(self.train_dataset)
        options = {"seed": seed, "rank": args.process_index, "world_size": args.world_size}
        loader = self._loader_maker(data, self.plan)(**options)
        self._separation_is_unchecked = traits_of(self.plan).packed
        return TrainingBatches(loader, self.train_dataset, len(data.lengths))

    def get_resumed_dataloader(self, dataloader: Any, num_batches: int) -> Any:
        """Goes on after so many batches, without reading them."""
        if not isinstance(dataloader, TrainingBatches):
            return super().get_resumed_dataloader(dataloader, num_batches)
        return dataloader.resumed(num_batches)

    def get_eval_dataloader(self, eval_dataset: Any = None) -> Any:
        """Padded batches in which each row comes once, over all ranks."""
        dataset = self.eval_dataset if eval_dataset is None else eval_dataset
        if self.plan is None or dataset is None or self._keeps_collator():
            return super().get_eval_dataloader(eval_dataset)
        return self._every_row(self.eval_dataset[dataset] if isinstance(dataset, str) else dataset)

    def get_test_dataloader(self, test_dataset: Any) -> Any:
        """Batches for `predict`, made as for `evaluate`."""
        if self.plan is None or self._keeps_collator():
            return super().get_test_dataloader(test_dataset)
        return self._every_row(test_dataset)

    def num_examples(self, dataloader: Any) -> Any:
        """The number of rows in the data set."""
        if isinstance(dataloader, TrainingBatches):
            return dataloader.rows
        return super().num_examples(dataloader)

    def get_batch_samples(self, *args: Any, **kwargs: Any) -> Any:
        """The batches of one optimiser step, each with its share of that step's targets."""
        batches, count = super().get_batch_samples(*args, **kwargs)
        if batches and isinstance(batches[0], Inputs):
            (total,) = self._summed(sum(inputs.targets for inputs in batches))
            for inputs in batches:
                inputs.share = inputs.targets / max(total, 1)
        return batches, count

    def training_step(self, model: Any, inputs: Any, num_items_in_batch: Any = None) -> Any:
        """Trains on one batch, with its loss weighed by its number of targets."""
        if not isinstance(inputs, Inputs):
            return super().training_step(model, inputs, num_items_in_batch)
        if self._separation_is_unchecked:  # only now can a sharded model run
            half = self.accelerator.mixed_precision != "no"
            flat = _models.needs_one_line(self.model)
            _models.require_separation(self.model, flat=flat, half_precision=half)
            self._separation_is_unchecked = False
        self._samples_trained += inputs.samples
        count = num_items_in_batch
        if self._loss_divides_by(count):
            weight = float(inputs.targets > 0)
            count = count.clamp(min=1) if torch.is_tensor(count) else count
        else:  # the loss is a mean, and the trainer averages over batches and ranks
            weight = inputs.share * self.current_gradient_accumulation_steps * self.args.world_size
            count = None
        gather = self.accelerator.gather
        if self.args.world_size > 1:
            gather = partial(gather_uneven, gather)
        with (
            replaced(self, "compute_loss", partial(_weighted, self.compute_loss, weight)),
            replaced(self.accelerator, "gather", gather),
            _trl.counting_tokens(self, lambda: int(self._summed(inputs.tokens)[0])),
        ):
            return super().training_step(model, inputs, count)

    def log(self, logs: dict[str, float], *args: Any, **kwargs: Any) -> None:
        """Logs, with `train_samples_per_second` counted from the sequences that were trained."""
        if self.plan is not None and "train_samples_per_second" in logs:
            (samples,) = self._summed(self._samples_trained)
            logs["train_samples_per_second"] = round(samples / logs["train_runtime"], 3)
        super().log(logs, *args, **kwargs)

    def evaluation_loop(
        self,
        dataloader: Any,
        description: str,
        prediction_loss_only: bool | None = None,
        ignore_keys: list[str] | None = None,
        metric_key_prefix: str = "eval",
    ) -> Any:
        """Evaluates without filler. The loss is the mean over all targets of all ranks."""
        arguments = dataloader, description, prediction_loss_only, ignore_keys, metric_key_prefix
        if not isinstance(dataloader, EvaluationBatches):
            return super().evaluation_loop(*arguments)
        dataloader.by_length = bool(prediction_loss_only)  # then nobody sees the order
        losses: list[tuple[torch.Tensor, int]] = []
        gather = partial(self._gather_real, self.gather_function, dataloader)
        with ExitStack() as stack:
            step = partial(_noting_loss, self.prediction_step, losses)
            stack.enter_context(replaced(self, "prediction_step", step))
            stack.enter_context(replaced(self, "gather_function", gather))
            # So that each loss is the mean over its own batch, whatever the model.
            stack.enter_context(replaced(self.args, "average_tokens_across_devices", False))
            output = super().evaluation_loop(*arguments)
        if losses:
            own = sum(float(loss) * targets for loss, targets in losses if targets)
            total, count = self._summed(own, sum(targets for _, targets in losses))
            output.metrics[f"{metric_key_prefix}_loss"] = total / count if count else math.nan
        return output

    def _track_num_input_tokens(self, inputs: Any) -> None:
        if isinstance(inputs, Inputs) and self.args.include_num_input_tokens_seen == "non_padding":
            self.state.num_input_tokens_seen += int(self._summed(inputs.tokens)[0])
        else:
            super()._track_num_input_tokens(inputs)

    def _get_num_items_in_batch(self, batch_samples: list[Any], device: Any) -> Any:
        real = [
            without_labels(each) if isinstance(each, Inputs) and each.repeats else each
            for each in batch_samples
        ]
        return super()._get_num_items_in_batch(real, device)

    def _keeps_collator(self) -> bool:
        """Whether the collator makes the batches, so that the plan only chooses their rows."""
        extra = beyond_padding(self.data_collator)
        if extra is None or self.plan is None:
            return False
        require_only_rows(self.plan, extra)
        inherited = super().get_train_dataloader.__func__
        if inherited is not transformers.Trainer.get_train_dataloader:
            owner = inherited.__qualname__.split(".")[-2]
            raise ValueError(f"{owner} arranges its batches in a way of its own; leave out plan")
        return True

    def _collated_loader(self, plan: Plan, seed: int) -> CollatedLoader:
        args, given = self.args, self.train_dataset
        # A plain list is a data set too, unless it holds data sets.
        is_list = isinstance(given, (list, tuple)) and all(map(_is_dataset, given))
        parts = tuple(map(self._used_columns, given if is_list else [given]))
        collator = on_global_generators(self.data_collator)
        if not all(hasattr(part, "column_names") for part in parts):
            collator = self._get_collator_with_removed_columns(collator, "training")
        names = "num_workers", "persistent_workers", "prefetch_factor", "multiprocessing_context"
        options = {name: getattr(args, f"dataloader_{name}") for name in names}
        options["pin_memory"] = args.dataloader_pin_memory and args.device.type == "cuda"
        return CollatedLoader(
            parts if is_list else parts[0],
            _trl.pairing_within_batches(self, collator),
            plan,
            seed=seed,
            ranks=RankInfo(args.process_index, args.world_size),
            main_input=getattr(self.model, "main_input_name", "input_ids"),
            count_targets=partial(targets_in, self.model),
            options=options,
        )

    def _used_columns(self, dataset: Any) -> Any:
        if isinstance(dataset, Mapping) or not isinstance(dataset, Sized):
            raise TypeError(
                f"a plan chooses rows by number for the collator, which a {type(dataset).__name__} "
                "cannot give; use a datasets.Dataset"
            )
        is_table = hasattr(dataset, "column_names")
        return self._remove_unused_columns(dataset, "training") if is_table else dataset

    def _require_data_parallel(self) -> None:
        split = getattr(getattr(self.model, "config", None), "distributed_config", None)
        stages = getattr(split, "pp_size", None) or 1
        if self.get_tp_size() * self.get_cp_size() * self.get_sp_size() * stages > 1:
            raise ValueError(
                "a plan gives each process its own batches, which tensor, pipeline, context and "
                "sequence parallelism do not allow; leave out plan"
            )
        if self.args.n_gpu > 1:
            raise ValueError(
                f"DataParallel would split a plan's batches over {self.args.n_gpu} GPUs, and weigh "
                "the pieces wrongly; start with torchrun, or set CUDA_VISIBLE_DEVICES to one GPU"
            )
        if self.args.auto_find_batch_size:
            raise ValueError("auto_find_batch_size cannot change a plan; leave out one of the two")

    def _tokenised(self, dataset: Any) -> Tokenised:
        self._set_signature_columns_if_needed()
        wanted = self._signature_columns if self.args.remove_unused_columns else None
        collator = self.data_collator
        if _trl.is_trls(collator):
            return Tokenised(_trl.collated(dataset, collator, wanted), _trl.COLLATED)
        # The stock trainer knows no masks. They count only where it would have no labels at all.
        unlabelled = "labels" not in names_in(dataset) and not makes_labels(collator)
        masks = LOSS_MASKS if unlabelled and _models.is_causal(self.model) else ()
        return Tokenised(dataset, wanted, masks)

    def _loader_maker(self, data: Tokenised, plan: Plan) -> Callable[..., Loader]:
        args, collator = self.args, self.data_collator
        tokenizer = getattr(collator, "tokenizer", self.processing_class)
        # Rounding widths up helps only the kernels of a GPU, and TRL asks for 128 by default.
        multiple = getattr(collator, "pad_to_multiple_of", None) if args.device.type != "cpu" else 1
        columns, plan, to_inputs = prepare(
            data,
            plan,
            tokenizer,
            self.model,
            multiple=multiple or 1,
            pads_right=_trl.is_trls(collator),
            has_causal_collator=makes_labels(collator),
        )
        to_inputs = replace(to_inputs, unlabelled_token=unlabelled_token(collator))
        transform = partial(counted, to_inputs, partial(with_decoder_inputs, collator=collator))
        pinned = args.dataloader_pin_memory and args.device.type == "cuda"
        options = {"to": "torch", "transform": transform, "pin_memory": pinned}
        return partial(Loader, columns, plan=plan, **options)

    def _every_row(self, dataset: Any) -> EvaluationBatches:
        args, data = self.args, self._tokenised(dataset)
        make = self._loader_maker(data, Sequential(args.eval_batch_size))

        def make_loader(plan: Sequential, rows: Counts) -> Loader:
            return make(plan=plan, rows=rows, world_size=1)

        ranks = RankInfo(args.process_index, args.world_size)
        return EvaluationBatches(make_loader, data.lengths, args.eval_batch_size, ranks)

    def _loss_divides_by(self, count: Any) -> bool:
        """Whether the loss is a sum that is divided by the targets of a whole step.

        Most heads that classify accept that count, and ignore it.
        """
        if self.compute_loss_func is not None:
            return True
        if self.loss_is_scaled_for_ga is not None:
            return bool(self.loss_is_scaled_for_ga)
        of_all_ranks = self.args.average_tokens_across_devices or self.args.world_size == 1
        return count is not None and of_all_ranks and bool(_models.is_causal(self.model))

    def _gather_real(self, gather: Any, batches: EvaluationBatches, values: Any) -> Any:
        rows = batches.rows_in_step
        if rows == batches.step_size:
            return gather(values)
        if self.args.eval_use_gather_object and self.args.world_size > 1:
            return gather(values)[:rows]
        gathered = gather(self.accelerator.pad_across_processes(values, dim=0))
        return recursively_apply(lambda each: each[:rows] if each.ndim else each, gathered)

    def _summed(self, *values: float) -> list[float]:
        """Each value's sum over the ranks."""
        if self.args.world_size == 1:
            return list(values)
        own = torch.tensor(values, dtype=torch.float64, device=self.args.device)
        sums: list[float] = self.accelerator.reduce(own, "sum").tolist()
        return sums


class Trainer(TrainerMixin, transformers.Trainer):  # type: ignore[misc]
    """The `Trainer` of transformers, with the `plan=` that `TrainerMixin` describes.

    Example:
        >>> import transformers as hf
        >>> from datasets import Dataset
        >>> from batchloom.transformers import Trainer
        >>> model = hf.GPT2LMHeadModel(hf.GPT2Config(n_embd=4, n_layer=1, n_head=1))
        >>> trainer = Trainer(
        ...     model,
        ...     hf.TrainingArguments("run"),
        ...     train_dataset=Dataset.from_dict({"input_ids": [[5, 6, 7], [8, 9], [4, 3, 2]]}),
        ...     processing_class=hf.ByT5Tokenizer(),
        ...     plan=bl.Packed(1, 8),
        ... )
        >>> [batch["position_ids"].tolist() for batch in trainer.get_train_dataloader()]
        [[[0, 1, 2, 0, 1, 2, 0, 1]]]
    """


def _is_dataset(item: Any) -> bool:
    return isinstance(item, torch.utils.data.Dataset) or hasattr(item, "column_names")


def _weighted(compute_loss: Any, weight: float, *args: Any, **kwargs: Any) -> Any:
    loss = compute_loss(*args, **kwargs)
    # A batch with no targets must still go backwards, since the other ranks wait for it.
    return (loss if weight else loss.nan_to_num()) * weight


def _noting_loss(
    step: Any, losses: list[Any], model: Any, inputs: Inputs, *args: Any, **kwargs: Any
) -> Any:
    result = step(model, inputs, *args, **kwargs)
    if result[0] is not None:
        losses.append((result[0].mean(), inputs.targets))
    return result
