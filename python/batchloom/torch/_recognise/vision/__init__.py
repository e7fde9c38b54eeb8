"""Torchvision's data sets and transforms. Nothing here imports it before the user has."""

from typing import Any

import numpy as np

from batchloom.torch._recognise.recognition import Recognition
from batchloom.torch._recognise.spec import Unsupported
from batchloom.torch._recognise.structure import Leaf, Samples, leaf
from batchloom.torch._recognise.vision.batches import ImageBatches


def recognise(dataset: Any, recognition: Recognition) -> Samples | None:
    """The one column numbers the samples, and `ImageBatches` makes those of a batch."""
    home = getattr(getattr(type(dataset), "__getitem__", None), "__module__", None)
    if not str(home).startswith("torchvision."):
        return None
    recognition.begin_inference()
    from batchloom.torch._recognise.vision.probe import require_same_samples
    from batchloom.torch._recognise.vision.sets import read_part

    part = read_part(dataset, recognition)
    require_same_samples(dataset, part)
    batches = recognition.shared.setdefault(ImageBatches, ImageBatches(part.pipeline))
    first = batches.append(part)
    return leaf(np.arange(first, first + part.rows), finish=batches)


def require_alone(samples: Samples, recognition: Recognition) -> None:
    """Refuses torchvision's data beside other data. Call it once the whole dataset is read."""
    batches = recognition.shared.get(ImageBatches)
    if batches is not None and samples.structure != Leaf(batches):
        raise Unsupported("a torchvision data set is inside a StackDataset")
