"""The samples of a `Dataset`, made in bulk for a `collate_fn` that is not ours."""

import sys
from collections.abc import Callable
from functools import partial
from itertools import accumulate, islice, pairwise, repeat
from typing import Any, NamedTuple

import numpy as np
import torch

from batchloom import _core
from batchloom.columns import Table, as_chunked
from batchloom.torch._recognise import datasets, guards
from batchloom.torch._recognise.gatherer import gatherer_for
from batchloom.torch._recognise.huggingface.default import as_numpy_gives
from batchloom.torch._recognise.huggingface.features import Feature, end_to_end
from batchloom.torch._recognise.huggingface.recogniser import INDEX_TYPES, is_dataset, read_features
from batchloom.torch._recognise.huggingface.trial import require_same_batch
from batchloom.torch._recognise.recognition import Recognition, indexes_like
from batchloom.torch._recognise.spec import Unsupported
from batchloom.torch._recognise.stages import WatchingStage
from batchloom.torch._recognise.structure import Leaf, Samples, group_of

_TEXTS: dict[str | None, Any] = {None: list, "torch": as_numpy_gives, "numpy": np.asarray}


class _Column(NamedTuple):
    name: str
    arrays: int  # that are gathered for it
    to_rows: Callable[..., Any]  # from those to each sample's value


def formats() -> tuple[str | None, ...]:
    """Before datasets 5.2, a NaN changes the dtype of its whole batch in NumPy's format."""
    version = tuple(map(int, sys.modules["datasets"].__version__.split(".")[:2]))
    return (None, "torch", "numpy") if version >= (5, 2) else (None, "torch")


def holds_a_dataset(dataset: Any) -> bool:
    while indexes_like(dataset, torch.utils.data.Subset):
        dataset = dataset.dataset
    return is_dataset(dataset)


def _recognise_dataset(dataset: Any, recognition: Recognition) -> Samples | None:
    if not is_dataset(dataset):
        return None
    features = read_features(dataset, recognition, formats())
    gathered, orders, columns = {}, {}, []
    for number, feature in enumerate(features.values()):
        gathered[key := str(number)] = feature.column
        if feature.lengths is not None:
            gathered[key] = feature.converted(end_to_end)
            orders[key] = as_chunked(feature.column).order
        columns.append(_column(feature, dataset.format["type"] if feature.as_tensor else None))
    finish = Leaf(partial(_samples, columns), sum(column.arrays for column in columns))
    samples = Samples(finish, (group_of(Table(gathered, orders)),))
    require_same_batch(samples, dataset, list, features.values())
    return samples.limited(INDEX_TYPES)


class DatasetSamples(WatchingStage):
    """Gives what the `__getitems__` of a `Dataset`, or of a `Subset` of one, would."""

    _recognisers = datasets.recognise_subset, _recognise_dataset

    def __init__(self, dataset: Any) -> None:
        self._dataset = dataset

    def __call__(self, indices: Any) -> Any:
        return _core.gather(self._gatherer, indices)[-1] if self._is_ready() else None

    def _recognise(self, recognition: Recognition) -> None:
        guards.watch_torch(recognition)
        self._gatherer = gatherer_for(recognition.read(self._dataset), ())


def _column(feature: Feature, form: str | None) -> _Column:
    if feature.kind == "text":
        return _Column(feature.name, 1, _TEXTS[form])
    convert: Callable[[torch.Tensor], Any] = torch.Tensor.tolist
    if form is not None:
        # Where there is no number to tell a shape from, these formats give a list or other axes.
        empty = feature.lengths is not None and not feature.lengths.all()
        if feature.depth > 1 and (empty or not np.size(feature.column[0])):
            raise Unsupported(f"column {feature.name!r} has an empty list of lists")
        convert = partial(_as_tensor if form == "torch" else _as_array, feature.formatted_dtype)
    if feature.lengths is None:
        return _Column(feature.name, 1, convert)
    split: Any = {None: _split_list, "torch": _split_tensor, "numpy": _split_array}[form]
    return _Column(
        feature.name, 2, lambda values, lengths: split(convert(values), lengths.tolist())
    )


def _samples(columns: list[_Column], *arrays: Any) -> list[dict[str, Any]]:
    given, names = iter(arrays), [column.name for column in columns]
    rows = zip(*[column.to_rows(*islice(given, column.arrays)) for column in columns], strict=True)
    return list(map(dict, map(zip, repeat(names), rows)))


def _as_tensor(dtype: str, values: torch.Tensor) -> torch.Tensor:
    """In memory of torch's own, which a `collate_fn` may resize."""
    return values.to(getattr(torch, dtype), copy=True)


def _as_array(dtype: str, values: torch.Tensor) -> Any:
    return values.numpy().astype(dtype)


def _split_list(values: list[Any], lengths: list[int]) -> list[Any]:
    return [values[start:end] for start, end in pairwise(accumulate(lengths, initial=0))]


# Rows of one length are views of one block, as they are in `datasets`. Others own their memory.
def _split_tensor(values: torch.Tensor, lengths: list[int]) -> Any:
    if min(lengths) == max(lengths):
        return values.view(len(lengths), lengths[0], *values.shape[1:])
    return torch.split_with_sizes_copy(values, lengths)


def _split_array(values: Any, lengths: list[int]) -> Any:
    if min(lengths) == max(lengths):
        return values.reshape(len(lengths), lengths[0], *values.shape[1:])
    return [row.copy() for row in _split_list(values, lengths)]
