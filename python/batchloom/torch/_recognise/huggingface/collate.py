"""The two collators that `Trainer` takes by default, for the samples of any dataset.

A key that C++ does not know goes through transformers' own code by itself.
"""

import sys
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import torch

from batchloom import _core
from batchloom.torch._collate import stack_arrays, stack_tensors
from batchloom.torch._recognise import guards
from batchloom.torch._recognise.huggingface import padding
from batchloom.torch._recognise.huggingface.recogniser import require_tested, watch_collator
from batchloom.torch._recognise.recognition import Recognition
from batchloom.torch._recognise.spec import Unsupported
from batchloom.torch._recognise.stages import KnownCollate

_COLLATORS = "transformers.data.data_collator"
_FUNCTIONS = (
    "default_data_collator",
    "torch_default_data_collator",
    "pad_without_fast_tokenizer_warning",
)
_LABELS = ("label", "label_ids")

_Columns = dict[str, tuple[Any, ...]]  # by key, each sample's value


def is_trainers_default(collate_fn: Any) -> bool:
    """Whether it is a default collator of `Trainer`, bare or in its `RemoveColumnsCollator`."""
    pads = getattr(sys.modules.get(_COLLATORS), "DataCollatorWithPadding", None)
    return stacks(collate_fn) or type(_unwrapped(collate_fn)) is pads


def stacks(collate_fn: Any) -> bool:
    """Whether it is the default collator of `Trainer` that pads nothing."""
    stock, collator = sys.modules.get(_COLLATORS), _unwrapped(collate_fn)
    return stock is not None and (
        collator is stock.default_data_collator or type(collator) is stock.DefaultDataCollator
    )


def watch_trainers_default(collate_fn: Any, recognition: Recognition) -> Any:
    """Requires that the collator stays as transformers has it, and returns it unwrapped."""
    require_tested("transformers")
    guards.watch_functions(sys.modules[_COLLATORS], _FUNCTIONS, recognition)
    guards.watch_default_dtype(recognition)
    if not is_trainers_default(collate_fn):
        raise Unsupported("Trainer's collator has been replaced")
    if _is_wrapper(collate_fn):
        guards.watch_methods(
            collate_fn, type(collate_fn), ("__call__", "_remove_columns"), recognition
        )
        collate_fn = recognition.attribute(collate_fn, "data_collator")
    watch_collator(collate_fn, recognition)
    return collate_fn


def _unwrapped(collate_fn: Any) -> Any:
    return collate_fn.data_collator if _is_wrapper(collate_fn) else collate_fn


def _is_wrapper(collate_fn: Any) -> bool:
    module = sys.modules.get("transformers.trainer_utils")
    return type(collate_fn) is getattr(module, "RemoveColumnsCollator", None)


class TrainersCollate(KnownCollate):
    """Stands in for a `collate_fn` of which `is_trainers_default` holds."""

    def __init__(self, collate_fn: Any, stacker: _core.Stacker) -> None:
        super().__init__(collate_fn)
        self._stacker = stacker

    def _recognise(self, recognition: Recognition) -> None:
        collator = watch_trainers_default(self._original, recognition)
        self._removes = collator is not self._original
        self._combine: Callable[[_core.Stacker, _Columns], Any] = _stacked
        if not stacks(collator):
            settings = padding.settings_of(collator.tokenizer, recognition)
            self._combine = partial(_padded, settings, *padding.widths(collator))

    def _collate(self, samples: list[Any]) -> Any:
        first = samples[0]
        if not isinstance(first, Mapping):
            raise Unsupported(f"a sample is a {type(first).__name__}, and not a dict")
        if self._removes:  # both collators read only the keys that the first sample has
            first = self._original._remove_columns(first)
        keys = first
        if self._combine is _stacked:
            keys = {k: v for k, v in first.items() if v is not None and not isinstance(v, str)}
            if isinstance(first.get("label"), str) or isinstance(first.get("label_ids"), str):
                raise Unsupported("a label is a string")
        columns = {key: tuple([sample[key] for sample in samples]) for key in keys}
        return self._combine(self._stacker, columns)


def _stacked(stacker: _core.Stacker, columns: _Columns) -> dict[str, Any]:
    """`default_data_collator`'s batch."""
    label = next(filter(columns.__contains__, _LABELS), None)
    batch = {} if label is None else {"labels": _labels(stacker, label, columns[label])}
    for key, values in columns.items():
        if key not in _LABELS:
            stacked = _stack(stacker, values)
            batch[key] = _by_transformers(key, values) if stacked is None else stacked
    return batch


def _stack(stacker: _core.Stacker, values: tuple[Any, ...]) -> Any:
    if isinstance(values[0], torch.Tensor):
        stacked = stack_tensors(stacker, values)
        return torch.stack(values) if stacked is None else stacked
    if isinstance(values[0], np.ndarray):
        return stack_arrays(stacker, values)
    return stacker.nested(values, torch.int64, torch.float32)


def _labels(stacker: _core.Stacker, key: str, values: tuple[Any, ...]) -> Any:
    """Labels are stacked like any other key, where they have the dtype that labels are given."""
    first = values[0]
    if type(first) is torch.Tensor:
        usual = key != "label" or (not first.ndim and first.dtype in (torch.int64, torch.float32))
        stacked = stack_tensors(stacker, values) if usual else None
    else:
        number = first[0] if key != "label" and type(first) is list else first
        usual = type(number) in (int, float) and (key == "label" or number is not first)
        stacked = _stack(stacker, values) if usual else None
    return _by_transformers(key, values) if stacked is None else stacked


def _by_transformers(key: str, values: tuple[Any, ...]) -> Any:
    (stacked,) = sys.modules[_COLLATORS].default_data_collator([{key: v} for v in values]).values()
    return stacked


def _padded(
    settings: tuple[Any, ...], multiple: int, fixed: bool, stacker: _core.Stacker, columns: _Columns
) -> Any:
    """`DataCollatorWithPadding`'s batch."""
    token, token_type, side, inputs = settings
    if inputs[0] != "input_ids" or "input_ids" not in columns or side not in ("left", "right"):
        raise Unsupported("the tokenizer does not pad a key called 'input_ids'")
    if getattr(columns.get("attention_mask", [None])[0], "ndim", 0) > 1:
        raise Unsupported("'attention_mask' has several axes")
    if type(columns["input_ids"][0]) in (torch.Tensor, np.ndarray):
        columns = {key: _as_python(values) for key, values in columns.items()}
    lengths = list(map(len, columns["input_ids"]))
    width = multiple if fixed else -(-max(lengths) // multiple) * multiple
    pad_values = padding.pad_values(token, token_type, inputs)
    if "attention_mask" in pad_values and "attention_mask" not in columns:
        columns["attention_mask"] = tuple([[1] * length for length in lengths])
    encoding, batch = sys.modules["transformers"].BatchEncoding, {}
    for key, values in columns.items():
        if key in pad_values:
            batch[key] = stacker.padded(values, torch.int64, width, pad_values[key], side == "left")
            if batch[key] is None or list(map(len, values)) != lengths:
                raise Unsupported(
                    f"{key!r} is not a list of integers, one for each token that fits"
                )
        elif (stacked := stacker.nested(values, torch.int64, torch.float32)) is not None:
            batch[key] = stacked
        else:
            batch[key] = encoding({key: list(values)}, tensor_type="pt")[key]
    for key in filter(batch.__contains__, _LABELS):
        batch["labels"] = batch.pop(key)
    return padding.as_encoding(encoding, batch)


def _as_python(values: tuple[Any, ...]) -> tuple[Any, ...]:
    if set(map(type, values)) <= {torch.Tensor, np.ndarray}:
        return tuple([value.tolist() for value in values])
    return tuple(sys.modules["transformers.utils"].to_py_obj(values))
