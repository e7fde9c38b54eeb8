"""The collators that call `tokenizer.pad`."""

import sys
from copy import copy
from functools import partial
from operator import attrgetter
from typing import Any

import torch

from batchloom._arrays.keepalive import ChangeCheck
from batchloom.torch._recognise.guards import watch_methods
from batchloom.torch._recognise.huggingface.batch_keys import Arrays, BatchKeys, Getter
from batchloom.torch._recognise.huggingface.features import Feature
from batchloom.torch._recognise.recognition import Recognition
from batchloom.torch._recognise.spec import Unsupported
from batchloom.torch._recognise.structure import Samples

_IGNORED = -100
_METHODS = ("pad", "_pad", "_get_padding_truncation_strategies")
_SETTINGS = attrgetter("pad_token_id", "pad_token_type_id", "padding_side", "model_input_names")
_TO_DECODER_INPUTS = "prepare_decoder_input_ids_from_labels"


def with_padding(collator: Any, features: dict[str, Feature], recognition: Recognition) -> Samples:
    padded = _Padded(collator, features, recognition)
    for name in ("label", "label_ids"):
        if name in padded.keys:
            padded.keys["labels"] = padded.keys.pop(name)
    return padded.encoding()


def for_token_classification(
    collator: Any, features: dict[str, Feature], recognition: Recognition
) -> Samples:
    labels, others = _without_labels(features)
    padded = _Padded(collator, others, recognition)
    if labels is not None:
        padded.keys[labels.name] = padded.sequences(labels, collator.label_pad_token_id)
    return padded.encoding()


def for_seq2seq(collator: Any, features: dict[str, Feature], recognition: Recognition) -> Samples:
    labels, others = _without_labels(features)
    padded = _Padded(collator, others, recognition)
    if labels is None:
        padded.keys["labels"] = lambda _: None
        return padded.encoding()
    get = padded.keys["labels"] = padded.sequences(labels, collator.label_pad_token_id, free=True)
    read = partial(getattr, collator.model, _TO_DECODER_INPUTS, None)
    recognition.checks.append(ChangeCheck.of(read, by_value=True))
    if (shift := read()) is not None:
        if not getattr(shift, "__module__", "").startswith("transformers."):
            raise Unsupported(f"the collator's model has a {_TO_DECODER_INPUTS} of its own")
        if not labels.tokens().all():
            raise Unsupported(f"column {labels.name!r} has an empty row")
        padded.keys["decoder_input_ids"] = lambda arrays: shift(labels=get(arrays))
    return padded.encoding()


def for_language_modeling(
    collator: Any, features: dict[str, Feature], recognition: Recognition
) -> Samples:
    if collator.mlm or collator.seed is not None:
        raise Unsupported(f"the collator has {'mlm=True' if collator.mlm else 'a seed'}")
    padded = _Padded(collator, features, recognition)
    for name in ("special_tokens_mask", "offset_mapping"):
        padded.keys.pop(name, None)
    # It takes every pad token for padding, also a real end token that serves as one.
    if collator([{"input_ids": [padded.token]}])["labels"].max() != _IGNORED:
        raise Unsupported("this version of the collator keeps the labels of pad tokens")
    labels = padded.sequences(features["input_ids"], _IGNORED)
    padded.keys["labels"] = partial(_without_token, labels, padded.token)
    return padded.encoding()


class _Padded(BatchKeys):
    """The batch that `tokenizer.pad` gives."""

    def __init__(
        self, collator: Any, features: dict[str, Feature], recognition: Recognition
    ) -> None:
        super().__init__()
        self.token, token_type, self._side, inputs = settings_of(collator.tokenizer, recognition)
        if inputs[0] != "input_ids" or "input_ids" not in features:
            raise Unsupported("the tokenizer's first input is not a column called 'input_ids'")
        self._ids = features["input_ids"]
        self._multiple, self._fixed = widths(collator)
        masks, values = "attention_mask" in inputs, pad_values(self.token, token_type, inputs)
        made_mask = None
        for name, feature in features.items():
            if name == "input_ids" and masks and "attention_mask" not in features:
                options = self._options(feature, self.token)
                self.keys[name], made_mask = self.padded_with_mask(feature, **options)
            elif name in values:
                self.keys[name] = self.sequences(feature, values[name])
            else:
                self.keys[name] = self.stacked(feature)
        if made_mask is not None:
            self.keys["attention_mask"] = made_mask

    def sequences(self, feature: Feature, pad_value: Any, *, free: bool = False) -> Getter:
        """Unless it is `free`, it must have the lengths of the tokens."""
        feature.tokens(like=None if free else self._ids)
        return self.padded(feature, **self._options(feature, pad_value))

    def encoding(self) -> Samples:
        return self.samples(partial(as_encoding, sys.modules["transformers"].BatchEncoding))

    def _options(self, feature: Feature, pad_value: Any) -> dict[str, Any]:
        lengths = feature.tokens()
        # Rounding up to a multiple gives a fixed width, but only for these.
        if self._fixed and not 0 < lengths.min() <= lengths.max() <= self._multiple:
            raise Unsupported(f"column {feature.name!r} has a row that is empty or over max_length")
        if type(pad_value) is not int:
            raise Unsupported(f"column {feature.name!r} is to be padded with {pad_value!r}")
        return {"pad_value": pad_value, "pad_multiple": self._multiple, "pad_side": self._side}


def pad_values(token: int, token_type: int, inputs: list[str]) -> dict[str, int]:
    """The keys that `tokenizer.pad` pads, and with what."""
    values = {"input_ids": token, "token_type_ids": token_type, "special_tokens_mask": 1}
    return {**values, "attention_mask": 0} if "attention_mask" in inputs else values


def settings_of(tokenizer: Any, recognition: Recognition) -> tuple[Any, ...]:
    """Its pad token, the type of that token, the side that it pads, and its model's inputs."""
    base = sys.modules["transformers"].PreTrainedTokenizerBase
    if not isinstance(tokenizer, base):
        raise Unsupported(f"the collator's tokenizer is a {type(tokenizer).__name__}")
    watch_methods(tokenizer, base, _METHODS, recognition)
    settings = tuple(map(copy, _SETTINGS(tokenizer)))
    if settings[0] is None or settings[0] < 0:
        raise Unsupported("the tokenizer has no pad token")
    recognition.checks.append(ChangeCheck(partial(_SETTINGS, tokenizer), settings, by_value=True))
    return settings


def widths(collator: Any) -> tuple[int, bool]:
    """What a batch's width is a multiple of, and whether it is always just that."""
    padding, most = getattr(collator, "padding", True), getattr(collator, "max_length", None)
    multiple = 1 if collator.pad_to_multiple_of is None else collator.pad_to_multiple_of
    if type(multiple) is not int or multiple < 1:
        raise Unsupported(f"the collator has pad_to_multiple_of={multiple!r}")
    if padding == "longest" or (padding is True and most is None):
        return multiple, False
    if padding == "max_length" and type(most) is int and most > 0:
        return -(-most // multiple) * multiple, True
    raise Unsupported(f"the collator has padding={padding!r} and max_length={most!r}")


def _without_labels(features: dict[str, Feature]) -> tuple[Feature | None, dict[str, Feature]]:
    others = dict(features)
    return others.pop("label" if "label" in features else "labels", None), others


def _without_token(get: Getter, token: int, arrays: Arrays) -> torch.Tensor:
    labels: torch.Tensor = get(arrays)
    values = labels.numpy()  # which is several times quicker than torch at this size
    if (found := values == token).any():
        values[found] = _IGNORED
    return labels


def as_encoding(kind: Any, batch: dict[str, Any]) -> Any:
    encoding = kind()  # given the batch, it would copy it key by key
    encoding.data = batch
    return encoding
