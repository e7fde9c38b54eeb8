"""Checks that the installed torchvision still does what the kernels do.

This proves nothing about a pipeline, which `transforms` has done. It notices a release of torch,
torchvision or Pillow that behaves otherwise than those for which the kernels were written.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import copy
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
import torchvision
from PIL import Image
from torch.utils.data import default_collate

from batchloom.torch._compare import describe
from batchloom.torch._fused.trials import on_trial
from batchloom.torch._recognise.spec import Unsupported
from batchloom.torch._recognise.vision.batches import ImageBatches
from batchloom.torch._recognise.vision.parts import ImageFiles, ImageSet, StoredImages

_SAMPLES = 8
_MOST_REMEMBERED = 256
_passed: set[object] = set()


def require_same_samples(dataset: Any, part: ImageSet) -> None:
    shape = part.images.values.shape[1:] if isinstance(part.images, StoredImages) else None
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
def _in_memory(dataset: Any, part: ImageSet) -> Iterator[tuple[Any, ImageSet]]:
    pixels: Any = part.images
    noise = _noise(min(part.rows, _SAMPLES), *dataset.data.shape[1:])
    dataset.data = torch.from_numpy(noise) if torch.is_tensor(dataset.data) else noise
    yield dataset, part._replace(rows=len(noise), images=pixels._replace(values=noise))


@contextmanager
def _in_files(dataset: Any, part: ImageSet) -> Iterator[tuple[Any, ImageSet]]:
    """Our JPEG library need not be the one inside Pillow."""
    side = max(part.pipeline.largest_crop, 40)
    with TemporaryDirectory() as folder:
        dataset.samples = [(Path(folder, f"{number}.jpg"), number) for number in range(4)]
        for path, number in dataset.samples:
            image = Image.fromarray(_noise(side + 29 * (number % 2), side + 7 * number, 3))
            image.convert("L" if number == 3 else "RGB").save(path, subsampling=number % 3)
        files = ImageFiles(dataset.samples, dataset.loader)
        yield dataset, ImageSet(len(dataset), files, files, part.pipeline)


def _same_samples(dataset: Any, part: ImageSet) -> bool:
    batches = ImageBatches(part.pipeline)
    batches.append(part)

    def outcome(make_batch: Callable[[int], Any]) -> object:
        work = partial(_described, make_batch, part.rows)
        return on_trial(work, uses_python=part.pipeline.uses_python)

    ours = outcome(lambda row: batches([row]))
    return ours == outcome(lambda row: default_collate([dataset[row]]))


def _described(make_batch: Callable[[int], Any], rows: int) -> object:
    batches = []
    for number in range(_SAMPLES):
        try:
            batches.append(make_batch(number % rows))
        except ValueError:  # as for a crop that fits the user's images, but not these
            batches.append(None)
    return describe(batches)
