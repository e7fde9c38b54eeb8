"""What a plan must do otherwise under TRL's trainers. Nothing here imports TRL."""

import copy
import inspect
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from batchloom.transformers._columns import names_in
from batchloom.transformers._replaced import replaced

COLLATED = ("input_ids", "labels")  # what TRL's collator passes on
# A collator with no other settings only pads.
_PADDING_SETTINGS = {
    *("pad_token_id", "pad_to_multiple_of", "padding_free"),
    *("return_position_ids", "return_tensors"),
}


def is_trls(trainer_or_collator: Any) -> bool:
    kinds = type(trainer_or_collator).__mro__
    return any(kind.__module__.partition(".")[0] == "trl" for kind in kinds)


def initialise(
    trainer: Any, init: Callable[..., None], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> None:
    """Runs a trainer's `__init__`, which takes no list of data sets, so that it prepares each."""
    positional = dict(zip(inspect.signature(init).parameters, args, strict=False))
    parts = {**positional, **kwargs}.get("train_dataset")
    if not (isinstance(parts, (list, tuple)) and parts and hasattr(trainer, "_prepare_dataset")):
        init(*args, **kwargs)
        return
    # By this one TRL decides whether prompts are masked, in all that have them.
    shown = next((p for p in parts if {"prompt", "completion"} <= names_in(p)), parts[0])
    args = tuple(shown if each is parts else each for each in args)
    kwargs = {name: shown if each is parts else each for name, each in kwargs.items()}
    prepare, prepared = trainer._prepare_dataset, list[Any]()

    def prepare_all(dataset: Any, *settings: Any) -> Any:
        if prepared:  # the training set comes first
            return prepare(dataset, *settings)
        prepared.extend(prepare(part, *settings) for part in parts)
        return prepared[0]

    with replaced(trainer, "_prepare_dataset", prepare_all):
        init(*args, **kwargs)
    if not prepared and any(names_in(part) != names_in(shown) for part in parts):
        raise ValueError("under skip_prepare_dataset, all data sets must have the same columns")
    if getattr(trainer.args, "precompute_ref_log_probs", False):
        raise ValueError(
            "TRL computes the reference of only one data set ahead; for a list of them, set "
            "precompute_ref_log_probs=False"
        )
    trainer.train_dataset = prepared or list(parts)


def collated(dataset: Any, collator: Any, wanted: Collection[str] | None) -> Any:
    """The data set with the tokens and labels that TRL's collator would make of each row.

    Up to TRL 1.7 the collator truncates and masks. Rather than imitate it, we call it.
    """
    if isinstance(dataset, (list, tuple)):
        unlike = len({"labels" in names_in(part) for part in dataset}) > 1
        return [(_through if unlike else collated)(part, collator, wanted) for part in dataset]
    only_pads = vars(collator).keys() <= _PADDING_SETTINGS
    if only_pads or "seq_lengths" in names_in(dataset):  # the second is refused later
        return dataset
    return _through(dataset, collator, wanted)


def _through(dataset: Any, collator: Any, wanted: Collection[str] | None) -> Any:
    if not hasattr(dataset, "column_names") or not hasattr(dataset, "map"):
        raise TypeError(f"TRL's collator needs a datasets.Dataset, not a {type(dataset).__name__}")
    unpadded = copy.copy(collator)
    unpadded.pad_to_multiple_of = None

    def collate(row: dict[str, Any]) -> dict[str, Any]:
        batch = unpadded([dict(row)])
        return {name: batch[name][0].numpy() for name in COLLATED}

    read = [name for name in dataset.column_names if wanted is None or name in wanted]
    rows = dataset.select_columns(read).with_format(None)
    return rows.map(collate, remove_columns=read, desc="Applying TRL's collator")


def pairing_within_batches(trainer: Any, collator: Any) -> Any:
    """The collator, which under KTO gives each row the completion of the one before it.

    KTO estimates its KL term from a batch's prompts and completions, mismatched. TRL pairs them
    ahead, for batches of consecutive rows.
    """
    if not getattr(trainer, "calculate_KL", False):
        return collator
    if trainer.args.precompute_ref_log_probs:
        raise ValueError(
            "KTO's reference was computed for other batches than the plan's; set "
            "precompute_ref_log_probs=False"
        )
    return partial(_mismatched, collator)


def _mismatched(collator: Any, rows: list[dict[str, Any]]) -> Any:
    if len(rows) > 1 and "KL_completion_ids" in rows[0]:  # a row alone keeps the one from TRL
        pairs = zip(rows, [rows[-1], *rows[:-1]], strict=True)
        rows = [{**row, "KL_completion_ids": other["completion_ids"]} for row, other in pairs]
    return collator(rows)


@contextmanager
def counting_tokens(trainer: Any, count: Callable[[], int]) -> Iterator[None]:
    """Corrects a step's `num_tokens`, in which TRL counts filler and a packed line's padding."""
    before = getattr(trainer, "_total_train_tokens", None)
    yield
    if before is not None:
        trainer._total_train_tokens = before + count()
        trainer._metrics["train"]["num_tokens"] = [trainer._total_train_tokens]
