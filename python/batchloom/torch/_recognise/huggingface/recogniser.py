import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from torch.utils.data import default_collate

from batchloom.torch._recognise import guards
from batchloom.torch._recognise.huggingface import default, padding
from batchloom.torch._recognise.huggingface.features import Feature, features_of
from batchloom.torch._recognise.huggingface.flattening import with_flattening
from batchloom.torch._recognise.huggingface.stacking import stacking
from batchloom.torch._recognise.huggingface.trial import require_same_batch
from batchloom.torch._recognise.recognition import Recogniser, Recognition
from batchloom.torch._recognise.spec import Unsupported
from batchloom.torch._recognise.structure import Samples

_Describe = Callable[[Any, dict[str, Feature], Recognition], Samples]

_TESTED_MAJOR_VERSION = "5"  # of both libraries
INDEX_TYPES = (int, np.int64)
_PADS = "tokenizer padding max_length pad_to_multiple_of"
# By class: how to describe its batches, and every attribute that this takes account of.
_COLLATORS: dict[str, tuple[_Describe, str]] = {
    "DefaultDataCollator": (stacking, ""),
    "DataCollatorWithPadding": (padding.with_padding, _PADS),
    "DataCollatorForSeq2Seq": (padding.for_seq2seq, f"{_PADS} model label_pad_token_id"),
    "DataCollatorForTokenClassification": (
        padding.for_token_classification,
        f"{_PADS} label_pad_token_id",
    ),
    "DataCollatorForLanguageModeling": (
        padding.for_language_modeling,
        "tokenizer pad_to_multiple_of mlm whole_word_mask mlm_probability mask_replace_prob "
        "random_replace_prob seed generator",
    ),
    "DataCollatorWithFlattening": (
        with_flattening,
        "return_position_ids separator_id return_flash_attn_kwargs return_seq_idx "
        "position_ids_start",
    ),
}


def recognise(dataset: Any, recognition: Recognition) -> Samples | None:
    """Recognises a `Dataset` under torch's `default_collate`."""
    if not is_dataset(dataset):
        return None
    features = read_features(dataset, recognition)
    samples = default.samples_of(features)
    require_same_batch(samples, dataset, default_collate, features.values())
    return samples.limited(INDEX_TYPES)


def recogniser_for(collator: Any) -> Recogniser:
    """Raises Unsupported unless it is one of transformers' collators that is known here."""
    stock = sys.modules.get("transformers.data.data_collator")
    kind = type(collator)
    if stock is not None and collator is stock.default_data_collator:
        return partial(_recognise_collated, collator, stacking)
    if kind.__name__ not in _COLLATORS or kind is not getattr(stock, kind.__name__, None):
        if any(base.__module__ == getattr(stock, "__name__", None) for base in kind.__mro__):
            raise Unsupported(f"collate_fn is a {kind.__name__}, which is not a known collator")
        raise Unsupported("collate_fn is not the default")
    return partial(_recognise_collated, collator, _COLLATORS[kind.__name__][0])


def watch_collator(collator: Any, recognition: Recognition) -> None:
    """Requires that a known collator has only settings that we take account of, and keeps them."""
    if (kind := type(collator)).__name__ not in _COLLATORS:  # it is a function
        return
    known = _COLLATORS[kind.__name__][1].split()
    for name, value in guards.watch_attributes(collator, recognition).items():
        usual = value == "pt" if name == "return_tensors" else name in known
        if not usual and not name.startswith("_"):
            raise Unsupported(f"the collator has {name}={value!r:.40}")
    guards.watch_methods(collator, kind, ("__call__", "torch_call"), recognition)


def _recognise_collated(
    collator: Any, describe: _Describe, dataset: Any, recognition: Recognition
) -> Samples:
    if not is_dataset(dataset):
        raise Unsupported(f"collate_fn is not the default, and reads a {type(dataset).__name__}")
    features = read_features(dataset, recognition)
    require_tested("transformers")
    if len({feature.as_tensor for feature in features.values()}) > 1:
        raise Unsupported(
            "the Dataset's format gives tensors for some columns and lists for others"
        )
    watch_collator(collator, recognition)
    samples = describe(collator, features, recognition)
    require_same_batch(samples, dataset, collator, features.values())
    return samples.limited(INDEX_TYPES)


def is_dataset(dataset: Any) -> bool:
    # Not `datasets` itself, which is also a common name for a program's own module.
    return isinstance(dataset, getattr(sys.modules.get("datasets.arrow_dataset"), "Dataset", ()))


def read_features(
    dataset: Any, recognition: Recognition, formats: tuple[str | None, ...] = (None, "torch")
) -> dict[str, Feature]:
    recognition.begin_inference()
    require_tested("datasets")
    stock = sys.modules["datasets"].Dataset
    if type(dataset) is not stock:
        raise Unsupported(f"{type(dataset).__name__} is a subclass of Dataset")
    guards.watch_methods(dataset, stock, ("__getitem__", "__getitems__", "_getitem"), recognition)
    guards.watch_attributes(dataset, recognition)  # Arrow's memory never changes, so that is all
    guards.watch_default_dtype(recognition)
    return features_of(dataset, formats)


def require_tested(library: str) -> None:
    version, tested = sys.modules[library].__version__, _TESTED_MAJOR_VERSION
    if version.partition(".")[0] != tested:
        raise Unsupported(f"{library} is at version {version}, and only {tested}.x is tested")
