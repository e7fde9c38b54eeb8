"""Which of a trainer's collators a plan can stand in for."""

import copy
from typing import Any

import transformers

from batchloom.plans import Plan, batching_plan, traits_of
from batchloom.transformers._columns import IGNORED

# By name, so as not to import TRL. All that they do is pad or flatten, and make labels.
_REPLACED = {
    "transformers": {
        "DataCollatorForLanguageModeling",
        "DataCollatorForSeq2Seq",
        "DataCollatorForTokenClassification",
        "DataCollatorWithFlattening",
        "DataCollatorWithPadding",
        "DefaultDataCollator",
    },
    "trl": {"DataCollatorForLanguageModeling"},
}


def beyond_padding(collator: Any) -> str | None:
    """What the collator does that a plan's own batches would lose, if anything."""
    if collator is transformers.default_data_collator:
        return None
    kind = type(collator)
    name = getattr(collator, "__name__", kind.__name__)
    if name not in _REPLACED.get(kind.__module__.partition(".")[0], ()):
        return f"{name} may do more than pad"
    if getattr(collator, "mlm", False):
        return f"{name} masks tokens at random"
    if any(
        getattr(collator, n, IGNORED) != IGNORED for n in ("label_pad_token_id", "separator_id")
    ):
        return f"{name} pads labels with another value than {IGNORED}"
    if getattr(collator, "position_ids_start", 0):
        return f"{name} does not count positions from 0"
    return None


def require_only_rows(plan: Plan, extra: str) -> None:
    """Under a collator that does `extra`, a plan can only choose rows."""
    if not traits_of(plan).whole_rows or getattr(batching_plan(plan), "pad_to", None) == "boundary":
        raise ValueError(
            f"{plan!r} cuts, joins or pads rows in place of data_collator, but {extra}; use a "
            "plan that only chooses rows, such as Buckets(max_tokens=...)"
        )


def on_global_generators(collator: Any) -> Any:
    """The collator, without the generator of its own that no checkpoint would keep."""
    if isinstance(collator, transformers.DataCollatorForLanguageModeling):
        collator = copy.copy(collator)
        collator.seed = collator.generator = None
    return collator


def unlabelled_token(collator: Any) -> int | None:
    """The pad token, under the collator that makes labels of all other tokens."""
    if not isinstance(collator, transformers.DataCollatorForLanguageModeling):
        return None
    token = collator.tokenizer.pad_token_id
    return IGNORED if token is None else int(token)


def makes_labels(collator: Any) -> bool:
    """Whether the stock trainer would have labels, even if the data set has none."""
    return type(collator).__name__.endswith(("ForLanguageModeling", "WithFlattening"))


def with_decoder_inputs(inputs: dict[str, Any], collator: Any) -> dict[str, Any]:
    """Adds decoder inputs as `DataCollatorForSeq2Seq` does, for a loss outside the model."""
    shift = getattr(getattr(collator, "model", None), "prepare_decoder_input_ids_from_labels", None)
    if shift is not None and "labels" in inputs:
        inputs["decoder_input_ids"] = shift(labels=inputs["labels"])
    return inputs
