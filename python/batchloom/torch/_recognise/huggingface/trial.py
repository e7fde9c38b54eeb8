"""One batch made both ways, since the installed versions may not be those that were tested."""

import warnings
from collections.abc import Callable, Iterable
from typing import Any

from torch.utils.data._utils.fetch import _MapDatasetFetcher

from batchloom import _core
from batchloom.torch._compare import describe, difference
from batchloom.torch._recognise.gatherer import gatherer_for
from batchloom.torch._recognise.huggingface.features import Feature
from batchloom.torch._recognise.spec import Unsupported
from batchloom.torch._recognise.structure import Samples


def require_same_batch(
    samples: Samples, dataset: Any, collate: Callable[[Any], Any], features: Iterable[Feature]
) -> None:
    rows = {0, len(dataset) - 1}
    for feature in features:
        if feature.name == "input_ids" and feature.lengths is not None:
            rows |= {int(feature.lengths.argmin()), int(feature.lengths.argmax())}
    chosen = sorted(rows)
    fetch: Any = _MapDatasetFetcher
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # they are about the speed of the other path
            theirs = fetch(dataset, True, collate, False).fetch(chosen)
    except Exception as error:
        raise Unsupported(f"collate_fn fails on rows {chosen}: {error}") from error
    ours = _core.gather(gatherer_for(samples, ()), chosen)[-1]
    if difference(describe(ours), describe(theirs)):
        raise Unsupported(
            f"the installed libraries give another batch of rows {chosen} than expected"
        )
