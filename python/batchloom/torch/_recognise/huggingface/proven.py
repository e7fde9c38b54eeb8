"""`default_data_collator` on a dataset that is proven: `default_collate`'s batch, converted."""

from copy import copy
from functools import partial
from typing import Any

import numpy as np
import torch

from batchloom._arrays.keepalive import ChangeCheck
from batchloom.torch._recognise.huggingface.collate import stacks, watch_trainers_default
from batchloom.torch._recognise.huggingface.samples import holds_a_dataset
from batchloom.torch._recognise.huggingface.trial import require_same_batch
from batchloom.torch._recognise.recognition import Recognition
from batchloom.torch._recognise.routes import Concatenation, Lookup, Route
from batchloom.torch._recognise.spec import Unsupported
from batchloom.torch._recognise.structure import Branch, Leaf, Samples

_Plan = dict[str, tuple[str, torch.dtype | None]]  # by key of a batch: a sample's key, and a cast


def applies(dataset: Any, collate_fn: Any) -> bool:
    """A Hugging Face `Dataset` has a recogniser of its own."""
    return stacks(collate_fn) and not holds_a_dataset(dataset)


def converted(samples: Samples, dataset: Any, collate_fn: Any, recognition: Recognition) -> Samples:
    """`samples` are the dataset's under `default_collate`. Raises Unsupported."""
    structure = samples.structure
    flat = isinstance(structure, Branch) and all(type(each) is Leaf for each in structure.children)
    if not isinstance(structure, Branch) or structure.kind is not dict or not flat:
        raise Unsupported("a sample is not a dict of tensors, arrays and numbers")
    # The collator goes by the types of a sample's values, so one sample must speak for all.
    mixed = any(_has_parts(group.route) for group in samples.groups)
    if mixed or recognition.uses_a_device or not recognition.lasting or not len(dataset):
        raise Unsupported("collate_fn is not the default")
    first = dataset[0]
    if watch_trainers_default(collate_fn, recognition) is not collate_fn:
        read = partial(getattr, collate_fn, "signature_columns")
        recognition.checks.append(ChangeCheck(read, copy(read()), by_value=True))
        first = collate_fn._remove_columns(first)
    if "label_ids" in first:
        raise Unsupported("a sample has 'label_ids'")
    plan: _Plan = {"labels": ("label", _label_dtype(first["label"]))} if "label" in first else {}
    plan.update({key: (key, _cast(key, value)) for key, value in first.items() if key != "label"})
    samples = samples._replace(structure=structure._replace(kind=partial(_batch, plan)))
    require_same_batch(samples, dataset, collate_fn, ())
    return samples


def _has_parts(route: Route) -> bool:
    return (
        _has_parts(route.inner) if isinstance(route, Lookup) else isinstance(route, Concatenation)
    )


def _label_dtype(label: Any) -> torch.dtype:
    number = label.item() if type(label) is torch.Tensor and not label.ndim else label
    if type(number) in (int, np.int64, np.int32):
        return torch.int64
    if type(number) in (float, np.float64, np.float32):
        return torch.float32
    raise Unsupported("a sample's 'label' is not a single number")


def _cast(key: str, value: Any) -> torch.dtype | None:
    if type(value) is float:
        return torch.float32
    # NumPy's stack keeps other orders of axes, which torch's does not.
    in_order = type(value) is np.ndarray and (value.ndim < 2 or value.flags.c_contiguous)
    if in_order or type(value) in (torch.Tensor, int, bool) or isinstance(value, np.number):
        return None
    raise Unsupported(f"a sample's {key!r} is not a tensor, a number or an array in C order")


def _batch(plan: _Plan, items: Any) -> dict[str, Any]:
    values = dict(items)
    return {
        name: values[key] if dtype is None else values[key].to(dtype)
        for name, (key, dtype) in plan.items()
    }
