"""The state of one attempt to recognise a dataset."""

import os
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch

from batchloom import _core
from batchloom._arrays.keepalive import ChangeCheck
from batchloom.torch._recognise.spec import Unsupported
from batchloom.torch._recognise.structure import Samples
from batchloom.torch._tensor_reader import TENSORS, is_a_wrapper

INDEXING = ("__getitem__", "__getitems__")
# It returns None for a dataset that is not of its kind, and raises Unsupported to refuse one.
Recogniser = Callable[[Any, "Recognition"], Samples | None]


class Recognition:
    """Tries the recognisers on a dataset and on those inside it, and collects their checks.

    Args:
        in_worker: Whether the batches are made in one of torch's workers.
    """

    def __init__(self, recognisers: Sequence[Recogniser], *, in_worker: bool) -> None:
        self._recognisers, self.in_worker = recognisers, in_worker
        self.checks: list[ChangeCheck] = []  # that fail once the dataset has other samples
        self.lasting = True  # whether they are all that it takes to tell so in a later pass
        self.uses_a_device = False
        self.shared: dict[object, Any] = {}  # what a recogniser keeps from one part to the next

    def read(self, dataset: Any) -> Samples:
        for recognise in self._recognisers:
            if (samples := recognise(dataset, self)) is not None:
                return samples
        raise Unsupported(f"{type(dataset).__name__} has no __batchloom_columns__()")

    def read_apart(self, dataset: Any) -> tuple[Samples, list[ChangeCheck]]:
        """Reads a dataset and returns its checks too, which then are not among the others."""
        others, self.checks = self.checks, []
        samples, own, self.checks = self.read(dataset), self.checks, others
        return samples, own

    def begin_inference(self) -> None:
        """A recogniser calls this before it reads code that has not opted in."""
        if os.environ.get("BATCHLOOM_RECOGNISE") == "0":
            raise Unsupported("BATCHLOOM_RECOGNISE is 0")

    def attribute(self, dataset: Any, name: str) -> Any:
        """Reads it, and checks before each batch that it is still the same object."""
        self.checks.append(check := ChangeCheck.of(partial(getattr, dataset, name)))
        if check.read() is not check.expected:
            raise Unsupported(f"{type(dataset).__name__}.{name} is a new object each time")
        return check.expected

    def array(self, values: Any) -> Any:
        """Every array that becomes a column comes through here, so that a change is noticed."""
        read: Callable[[], object]
        if type(values) in (np.ndarray, np.memmap):
            read = partial(_core.array_layout, values, values.dtype)
        elif type(values) not in (torch.Tensor, torch.nn.Parameter):
            raise Unsupported(f"a {type(values).__name__} is not a plain tensor or array")
        elif values.is_conj() or values.is_neg():
            raise Unsupported("a tensor is a lazy conjugate")
        elif is_a_wrapper(values):
            raise Unsupported("a tensor is more than the numbers in its memory")
        elif values.layout != torch.strided or values.is_nested:
            return values  # the column refuses it
        elif TENSORS.layout_of(values) is not None:
            read = partial(TENSORS.layout_of, values)
        else:
            read = partial(_tensor_layout, values)
        self.checks.append(ChangeCheck.of(read, by_value=True))
        return values


def indexes_like(dataset: Any, base: Any) -> bool:
    """Whether `dataset` is a `base` that gives the samples which `base` itself would."""
    return isinstance(dataset, base) and all(
        getattr(type(dataset), method, None) is getattr(base, method, None) for method in INDEXING
    )


def _tensor_layout(tensor: torch.Tensor) -> object:
    flags = tensor.requires_grad, tensor.is_conj(), tensor.is_neg()
    return tensor.data_ptr(), tensor.dtype, tensor.shape, tensor.stride(), flags
