"""The state of one attempt to recognise a dataset."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch

from batchloom._arrays.keepalive import ChangeCheck
from batchloom.torch._recognise.spec import Snapshot, Unsupported
from batchloom.torch._recognise.structure import Samples

# It returns None for a dataset that is not of its kind, and raises Unsupported to refuse one.
Recogniser = Callable[[Any, "Reader"], Samples | None]


class Reader:
    """Tries the recognisers on a dataset and on those inside it, and collects their checks.

    Args:
        workers: How many torch would start.
        no_inference: Why recognisers must not read code that has not opted in, if they must not.
    """

    def __init__(
        self,
        recognisers: Sequence[Recogniser],
        *,
        workers: int,
        no_inference: str | None,
        snapshot: Snapshot | None = None,
    ) -> None:
        self._recognisers, self._no_inference = recognisers, no_inference
        self.workers, self._snapshot = workers, snapshot
        self.checks: list[ChangeCheck] = []
        self.inferred = False
        self.index_types: frozenset[type] | None = None  # None while any row number will do
        self.shared: dict[object, Any] = {}  # what a recogniser keeps from one part to the next

    def read(self, dataset: Any) -> Samples:
        for recognise in self._recognisers:
            if (samples := recognise(dataset, self)) is not None:
                return samples
        raise Unsupported(f"{type(dataset).__name__} has no __batchloom_columns__()")

    def begin_inference(self) -> None:
        """A recogniser calls this before it reads code that has not opted in."""
        if self._no_inference:
            raise Unsupported(self._no_inference)
        self.inferred = True

    def limit_indices(self, types: frozenset[type]) -> None:
        """The samples are known only for indices of these types, from 0 to below the length."""
        self.index_types = types if self.index_types is None else self.index_types & types

    def attribute(self, dataset: Any, name: str) -> Any:
        """Reads it, and checks before each batch that it is still the same object."""
        if name in vars(dataset):  # a property might give a new object each time
            self.checks.append(ChangeCheck.of(partial(getattr, dataset, name)))
        return getattr(dataset, name)

    def array(self, values: Any) -> Any:
        """Every array that becomes a column comes through here, so that a move is noticed.

        Use what it returns: with workers that may be a copy, with the same strides.
        """
        if type(values) in (torch.Tensor, torch.nn.Parameter):
            if values.is_conj() or values.is_neg():
                raise Unsupported("a tensor is a lazy conjugate")
            if values.layout == torch.strided and not values.is_nested:  # or the column refuses it
                self.checks.append(ChangeCheck.of(values.data_ptr, by_value=True))
        elif type(values) not in (np.ndarray, np.memmap):
            raise Unsupported(f"a {type(values).__name__} is not a plain tensor or array")
        return self._snapshot(values, self.inferred) if self._snapshot else values


def indexes_like(dataset: Any, base: Any) -> bool:
    """Whether `dataset` is a `base` that gives the samples which `base` itself would."""
    return isinstance(dataset, base) and all(
        getattr(type(dataset), method, None) is getattr(base, method, None)
        for method in ("__getitem__", "__getitems__")
    )
