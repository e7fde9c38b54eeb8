"""Which torch datasets C++ can gather, and how. Each recogniser has a module of its own."""

from typing import Any

from batchloom.torch._collate import is_default_collate
from batchloom.torch._recognise import datasets, guards, huggingface, protocol, vision
from batchloom.torch._recognise.getitem import recogniser as getitem
from batchloom.torch._recognise.huggingface import proven
from batchloom.torch._recognise.recognition import Recogniser, Recognition
from batchloom.torch._recognise.spec import Unsupported
from batchloom.torch._recognise.structure import Samples

# The first that knows a dataset decides.
RECOGNISERS: tuple[Recogniser, ...] = (
    protocol.recognise,
    vision.recognise,
    datasets.recognise_subset,
    huggingface.recognise,
    getitem.recognise_subclass,
    datasets.recognise,
    getitem.recognise,
)


def spec_of(dataset: Any, collate_fn: Any, *, in_worker: bool) -> tuple[Samples, Recognition]:
    """The dataset as columns, and what must hold for them to stay right. Raises Unsupported."""
    recognisers, converts = RECOGNISERS, proven.applies(dataset, collate_fn)
    if not is_default_collate(collate_fn) and not converts:
        recognisers = datasets.recognise_subset, huggingface.recogniser_for(collate_fn)
    recognition = Recognition(recognisers, in_worker=in_worker)
    try:
        guards.watch_torch(recognition)
        samples = recognition.read(dataset)
        if converts:
            samples = proven.converted(samples, dataset, collate_fn, recognition)
    except (TypeError, ValueError) as error:
        raise Unsupported(str(error)) from error
    vision.require_alone(samples, recognition)
    return samples, recognition
