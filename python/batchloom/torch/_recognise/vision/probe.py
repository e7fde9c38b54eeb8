"""Checks that the installed torchvision still does what the kernels do.

This proves nothing about a pipeline, which `transforms` has done. It notices a release of torch,
torchvision or Pillow that behaves otherwise than those for which the kernels were written.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import Context
from copy import copy
from typing import Any

import numpy as np
import torch
import torchvision
from torch.utils.data import default_collate

from batchloom.torch._recognise.spec import Unsupported
from batchloom.torch._recognise.vision.batches import ImageBatches
from batchloom.torch._recognise.vision.parts import Part
from batchloom.torch._recognise.vision.workers import GENERATOR

_SAMPLES = 8
_MOST_REMEMBERED = 256
_passed: set[object] = set()


def require_same_samples(dataset: Any, part: Part) -> None:
    key = type(dataset), part.images.values.shape[1:], part.pipeline.description
    if key in _passed or not len(dataset):
        return
    try:
        same = _same_samples(*_on_noise(dataset, part))
    except Exception as error:
        raise Unsupported(f"{type(dataset).__name__}'s samples fail with {error!r}") from error
    if not same:
        raise Unsupported(
            f"torchvision {torchvision.__version__} gives other pixels or draws than the C++ "
            f"kernels do, for this {type(dataset).__name__} and its transforms"
        )
    if len(_passed) == _MOST_REMEMBERED:
        _passed.clear()
    _passed.add(key)


def _on_noise(dataset: Any, part: Part) -> tuple[Any, Part, int]:
    """Real images have plain borders, on which a wrong crop might not show."""
    count = min(len(dataset), _SAMPLES)
    shape = count, *dataset.data.shape[1:]
    noise = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    twin = copy(dataset)
    twin.data = torch.from_numpy(noise) if torch.is_tensor(dataset.data) else noise
    return twin, part._replace(images=part.images._replace(values=noise)), count


def _same_samples(dataset: Any, part: Part, count: int) -> bool:
    batches, context, ours = ImageBatches(part.pipeline), Context(), torch.Generator()
    batches.append(part)
    context.run(GENERATOR.set, ours.manual_seed(0))
    with _seeded(0) as theirs:
        for number in range(_SAMPLES):
            row = number % count
            found, expected = context.run(batches, [row]), default_collate([dataset[row]])
            if not all(map(_same, found, expected)):
                return False
        return torch.equal(ours.get_state(), theirs.get_state())


def _same(ours: Any, theirs: Any) -> bool:
    if not torch.is_tensor(theirs):
        return bool(ours == theirs)
    return bool(
        type(ours) is type(theirs) and ours.dtype == theirs.dtype and torch.equal(ours, theirs)
    )


@contextmanager
def _seeded(seed: int) -> Iterator[torch.Generator]:
    """Transforms take no generator, so the global one is borrowed."""
    with torch.random.fork_rng(devices=[]):
        yield torch.default_generator.manual_seed(seed)
