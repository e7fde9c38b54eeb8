"""Pillow's images on their way to C++ and back."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from batchloom import _core

CHANNELS = {"RGB": 3, "L": 1}
MODES = {3: "RGB", 1: "L"}
FILTERS = {0: 0, 2: 1, 3: 2, 1: 3, 4: 4, 5: 5}  # from Pillow's numbers to those of C++

_CORE: Any = vars(Image)["core"]
_LENDS = hasattr(Image.Image, "__arrow_c_array__")


def pixels_of(image: Image.Image) -> Any:
    """A loaded image as `Operations.paint` takes it: lent if it lies in one plain block."""
    if _LENDS and image.mode == "RGB" and not image.readonly and _CORE.get_alignment() == 1:
        try:
            return image.im.__arrow_c_array__()
        except ValueError:
            pass
    return image.tobytes()


def painted(operations: _core.Operations, source: Image.Image) -> Image.Image:
    pixels: Any = operations.paint(pixels_of(source))
    height, width, channels = pixels.shape
    return Image.frombytes(MODES[channels], (width, height), pixels)


def noise(height: int, width: int, channels: int) -> Image.Image:
    """An image on which no wrong pixel can hide, and with something in its `info`."""
    image = Image.frombytes(MODES[channels], (width, height), _levels(height * width * channels))
    image.info["comment"] = b"noise"
    return image


@lru_cache(maxsize=32)
def _levels(count: int) -> Any:
    levels: NDArray[np.uint8] = np.random.default_rng(0).integers(0, 256, count, np.uint8)
    return levels.tobytes()
