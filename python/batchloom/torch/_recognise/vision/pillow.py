"""How the installed Pillow resizes. Its releases differ, so it is tried."""

from functools import cache
from itertools import product

import numpy as np
import PIL
import torch
from PIL import Image

from batchloom import _core
from batchloom.torch._recognise.spec import Unsupported
from batchloom.torch._recognise.vision.batches import ImageBatches
from batchloom.torch._recognise.vision.options import INTERPOLATIONS, Size
from batchloom.torch._recognise.vision.parts import Labels, Part, Pipeline, Pixels

_ORDERS = 3  # that C++ knows

# On both sides of each point at which a known release changes the order of its passes.
_TRIALS = [
    ((30, 23), (20, 18)),
    ((31, 23), (20, 18)),
    ((21, 9), (20, 18)),
    ((12, 9), (20, 31)),
    ((23, 61), (9, 8)),
    ((400, 4), (50, 3)),
    ((401, 4), (50, 3)),
    ((401, 4), (410, 3)),
]


def pass_order() -> int:
    """The rule with which the kernels give Pillow's pixels, as C++ numbers it."""
    order = _matching_order()
    if order is None:
        raise Unsupported(f"gives other pixels under Pillow {PIL.__version__} than the C++ kernels")
    return order


@cache
def _matching_order() -> int | None:
    for order in range(_ORDERS):
        trials = product(_TRIALS, range(len(INTERPOLATIONS)))
        if all(_agrees(*sizes, (interpolation, order)) for sizes, interpolation in trials):
            return order
    return None


def _agrees(source: Size, size: Size, resampling: tuple[int, int]) -> bool:
    noise = np.random.default_rng(0).integers(0, 256, (1, *source, 3), np.uint8)
    method = Image.Resampling[INTERPOLATIONS[resampling[0]].upper()]
    expected = np.asarray(Image.fromarray(noise[0]).resize(size[::-1], method))

    recipe = _core.VisionRecipe()
    recipe.resize(size, resampling)
    unchanged = np.tile(np.arange(256, dtype=np.uint8)[:, None], (3, 1, 1))
    recipe.set_palette(unchanged, np.empty(0, np.uint8))
    pipeline = Pipeline(recipe, 3, torch.uint8, draws=False, largest_crop=0, description=())
    batches = ImageBatches(pipeline)
    batches.append(Part(1, Pixels(noise, channels_first=False), Labels([0], as_int=True), pipeline))
    images, _ = batches([0])
    return np.array_equal(images[0].permute(1, 2, 0), expected)
