"""Which torch datasets C++ can gather, and how. Each recogniser has a module of its own."""

import os
from functools import singledispatch
from typing import Any

from torch.utils import data

from batchloom.torch._recognise import datasets, huggingface, indices, protocol, vision
from batchloom.torch._recognise.getitem import recogniser as getitem
from batchloom.torch._recognise.reader import Reader, Recogniser
from batchloom.torch._recognise.spec import DatasetSpec, Snapshot, Unsupported
from batchloom.torch._recognise.structure import collate_for

# The first that knows a dataset decides.
RECOGNISERS: tuple[Recogniser, ...] = (
    protocol.recognise,
    vision.recognise,
    indices.recognise_subset,
    huggingface.recognise,
    getitem.recognise_subclass,
    datasets.recognise,
    getitem.recognise,
)


@singledispatch
def spec_of(loader: Any, snapshot: Snapshot | None = None) -> DatasetSpec:
    """Raises Unsupported. A loader that collates in a way of its own registers its class."""
    recognisers = RECOGNISERS
    if loader.collate_fn is not data.default_collate:
        recognisers = indices.recognise_subset, huggingface.recogniser_for(loader.collate_fn)
    reader = Reader(
        recognisers,
        workers=loader.num_workers,
        no_inference=_no_inference(loader),
        snapshot=snapshot,
    )
    try:
        samples = reader.read(loader.dataset)
    except (TypeError, ValueError) as error:
        raise Unsupported(str(error)) from error
    spec = DatasetSpec(
        samples.table,
        collate_for(samples),
        checks=reader.checks,
        covers=indices.coverage(reader, loader, samples.table.rows),
        inferred=reader.inferred,
    )
    return vision.complete(spec, samples, reader)


def _no_inference(loader: Any) -> str | None:
    if os.environ.get("BATCHLOOM_RECOGNISE") == "0":
        return "BATCHLOOM_RECOGNISE is 0"
    if loader.num_workers and loader.worker_init_fn is not None:
        return "worker_init_fn could change what the dataset gives"
    return None
