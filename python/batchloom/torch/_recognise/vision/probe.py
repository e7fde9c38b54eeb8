"""Checks that the installed torchvision still does what the kernels do.

This proves nothing about a pipeline, which `transforms` has done. It notices a release of torch,
torchvision or Pillow that behaves otherwise than those for which the kernels were written.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import Context
from copy import copy
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
import torchvision
from PIL import Image
from torch.utils.data import default_collate

from batchloom.torch._recognise.spec import Unsupported
from batchloom.torch._recognise.vision.batches import ImageBatches
from batchloom.torch._recognise.vision.parts import Files, Part, Pixels
from batchloom.torch._recognise.vision.workers import GENERATOR

_SAMPLES = 8
_MOST_REMEMBERED = 256
_passed: set[object] = set()


def require_same_samples(dataset: Any, part: Part) -> None:
    shape = part.images.values.shape[1:] if isinstance(part.images, Pixels) else None
    key = type(dataset), shape, part.pipeline.description
    if key in _passed or not len(dataset):
        return
    try:
        with (_in_memory if shape else _in_files)(copy(dataset), part) as twins:
            same = _same_samples(*twins)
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


def _noise(*shape: int) -> Any:
    """Real images have plain borders, on which a wrong crop might not show."""
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8)


@contextmanager
def _in_memory(dataset: Any, part: Part) -> Iterator[tuple[Any, Part]]:
    pixels: Any = part.images
    noise = _noise(min(part.rows, _SAMPLES), *dataset.data.shape[1:])
    dataset.data = torch.from_numpy(noise) if torch.is_tensor(dataset.data) else noise
    yield dataset, part._replace(rows=len(noise), images=pixels._replace(values=noise))


@contextmanager
def _in_files(dataset: Any, part: Part) -> Iterator[tuple[Any, Part]]:
    """Our JPEG library need not be the one inside Pillow."""
    side = max(part.pipeline.largest_crop, 40)
    with TemporaryDirectory() as folder:
        dataset.samples = [(Path(folder, f"{number}.jpg"), number) for number in range(4)]
        for path, number in dataset.samples:
            image = Image.fromarray(_noise(side + 29 * (number % 2), side + 7 * number, 3))
            image.convert("L" if number == 3 else "RGB").save(path, subsampling=number % 3)
        files = Files(dataset.samples, dataset.loader)
        yield dataset, Part(len(dataset), files, files, part.pipeline)


def _same_samples(dataset: Any, part: Part) -> bool:
    batches, context, ours = ImageBatches(part.pipeline), Context(), torch.Generator()
    batches.append(part)
    context.run(GENERATOR.set, ours.manual_seed(0))
    with _seeded(0) as theirs:
        for number in range(_SAMPLES):
            found = _outcome(lambda row: context.run(batches, [row]), number % part.rows)
            expected = _outcome(lambda row: default_collate([dataset[row]]), number % part.rows)
            if len(found) != len(expected) or not all(map(_same, found, expected)):
                return False
        return torch.equal(ours.get_state(), theirs.get_state())


def _outcome(make_batch: Callable[[int], Any], row: int) -> Any:
    try:
        return make_batch(row)
    except ValueError:  # as for a crop that fits the user's images, but not these
        return []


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
