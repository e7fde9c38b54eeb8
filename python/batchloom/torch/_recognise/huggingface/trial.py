"""One batch made both ways, since the installed versions may not be those that were tested."""

import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import torch

from batchloom._batcher.batcher import Batcher
from batchloom._batcher.targets.torch import TARGET
from batchloom.torch._recognise.huggingface.features import Feature
from batchloom.torch._recognise.spec import Unsupported
from batchloom.torch._recognise.structure import Samples, collate_for


def require_same_batch(
    samples: Samples, dataset: Any, collate: Callable[[Any], Any], features: Iterable[Feature]
) -> None:
    rows = {0, len(dataset) - 1}
    for feature in features:
        if feature.name == "input_ids" and feature.lengths is not None:
            rows |= {int(feature.lengths.argmin()), int(feature.lengths.argmax())}
    chosen = sorted(rows)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # they are about the speed of the other path
            theirs = collate(dataset.__getitems__(chosen))
    except Exception as error:
        raise Unsupported(f"collate_fn fails on rows {chosen}: {error}") from error
    batcher = Batcher(samples.table, TARGET, as_list=True, transform=collate_for(samples))
    if not _same(batcher.take(chosen), theirs):
        raise Unsupported(
            f"the installed libraries give another batch of rows {chosen} than expected"
        )


def _same(ours: Any, theirs: Any) -> bool:
    if type(ours) is not type(theirs):
        return False
    if isinstance(ours, Mapping):
        return list(ours) == list(theirs) and _same([*ours.values()], [*theirs.values()])
    if isinstance(ours, list):
        return len(ours) == len(theirs) and all(map(_same, ours, theirs))
    if isinstance(ours, torch.Tensor):
        alike = (ours.dtype, ours.shape, ours.device) == (theirs.dtype, theirs.shape, theirs.device)
        return alike and bool(((ours == theirs) | (ours.isnan() & theirs.isnan())).all())
    return bool(ours == theirs)
