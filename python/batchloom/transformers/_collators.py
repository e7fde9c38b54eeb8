"""Which of a trainer's collators a plan can stand in for."""

from typing import Any

import transformers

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


def require_replaceable(collator: Any) -> None:
    """A plan's batches never pass through the collator, so whatever else it did would be lost."""
    if collator is transformers.default_data_collator:
        return
    kind = type(collator)
    name = getattr(collator, "__name__", kind.__name__)
    if name not in _REPLACED.get(kind.__module__.partition(".")[0], ()):
        extra = "may do more than pad"
    elif getattr(collator, "mlm", False):
        extra = "masks tokens at random"
    elif any(
        getattr(collator, n, IGNORED) != IGNORED for n in ("label_pad_token_id", "separator_id")
    ):
        extra = f"pads labels with another value than {IGNORED}"
    elif getattr(collator, "position_ids_start", 0):
        extra = "does not count positions from 0"
    else:
        return
    raise ValueError(
        f"a plan takes the place of data_collator, but {name} {extra}; leave out one of the two"
    )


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
