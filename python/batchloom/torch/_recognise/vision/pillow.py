"""How the installed Pillow resizes. Its releases differ, so it is tried."""

from functools import cache
from itertools import product

import numpy as np
import PIL
from PIL import Image

from batchloom import _core
from batchloom.torch._recognise.spec import Unsupported
from batchloom.torch._recognise.vision.options import INTERPOLATIONS, Size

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
    noise = np.random.default_rng(0).integers(0, 256, (*source, 3), np.uint8)
    method = Image.Resampling[INTERPOLATIONS[resampling[0]].upper()]
    expected = np.asarray(Image.fromarray(noise).resize(size[::-1], method))

    operations = _core.Operations(*source, 3)
    operations.resize(*size, *resampling)
    return np.array_equal(operations.paint(noise), expected)
