"""From the arguments of Pillow's and torchvision's functions to operations.

Each function here has its original's parameters, with `Operations` in the image's place. It raises
TypeError, ValueError or LookupError for any argument that it is not sure of, before it adds
anything. The original then takes the call, and raises its own error if there is one.
"""

from operator import index
from typing import Any

from PIL import Image, ImageFilter

from batchloom._core import Effect, Operations
from batchloom.torch._fused.blur import blur_weights, sums_in_order
from batchloom.torch._fused.pillow import FILTERS
from batchloom.torch._fused.resizing import pass_order
from batchloom.torch._fused.tally import leave

Colour = tuple[int, int, int]

PAD_MODES = {"constant": 0, "edge": 1, "reflect": 2, "symmetric": 3}  # as C++ numbers them
_WARP_FILTERS = {number: FILTERS[number] for number in (0, 2, 3)}
_IS_VERTICAL = {0: False, 1: True}  # by Pillow's number for a flip
_AFFINE, _BICUBIC = 0, 3
_BLACK = (0, 0, 0)
_MOST = 1e6  # of any real number. Near overflow, Pillow's results are an accident.
_WIDEST_BLUR, _MOST_PIXELS = 1000, 700_000_000  # that C++ takes


def crop(operations: Operations, box: Any) -> None:
    left, top, right, bottom = map(index, box)
    height, width, limit = bottom - top, right - left, Image.MAX_IMAGE_PIXELS
    _require(limit is None or height * width <= limit)  # or else Pillow warns
    operations.crop(top, left, height, width)


def transpose(operations: Operations, method: int) -> None:
    operations.flip(_IS_VERTICAL[index(method)])


def pad(
    operations: Operations, padding: Any, fill: Any = 0, padding_mode: str = "constant"
) -> None:
    left, top, right, bottom = sides_of(padding)
    operations.pad(
        left, top, right, bottom, PAD_MODES[padding_mode], _colour_of(fill, operations.channels)
    )


def resize(operations: Operations, size: Any, resample: int | None = None) -> None:
    width, height = map(index, size)
    order, method = pass_order(), FILTERS[_BICUBIC if resample is None else index(resample)]
    if order is None:
        raise _differs("the installed Pillow resizes otherwise than C++")
    operations.resize(height, width, method, order)


def transform(
    operations: Operations,
    size: Any,
    method: int,
    data: Any,
    resample: int = 0,
    *,
    fillcolor: Any = None,
) -> None:
    _require(
        index(method) == _AFFINE and type(size) in (tuple, list) and type(data) in (tuple, list)
    )
    width, height = map(index, size)
    _require(max(width * height, operations.width * operations.height) < _MOST_PIXELS)
    matrix, fill = list(map(_real, data)), _fillcolor(fillcolor, operations)
    operations.effect(Effect.warp(matrix, (height, width), _WARP_FILTERS[index(resample)], fill))


def rotate(
    operations: Operations,
    angle: float,
    resample: int = 0,
    expand: Any = False,
    center: Any = None,
    *,
    fillcolor: Any = None,
) -> None:
    _require(_real(angle) % 90 != 0)  # for which Pillow has other ways
    _require((operations.width + operations.height) ** 2 < _MOST_PIXELS)
    centre = None if center is None else (_real(center[0]), _real(center[1]))
    size, fill = (operations.height, operations.width), _fillcolor(fillcolor, operations)
    method = _WARP_FILTERS[index(resample)]
    operations.effect(Effect.rotate(size, angle, bool(expand), centre, method, fill))


def box_blur(operations: Operations, filter: Any) -> None:
    _require(type(filter) is ImageFilter.GaussianBlur and vars(filter).keys() == {"radius"})
    _require(0 < _real(filter.radius) <= _WIDEST_BLUR)
    operations.effect(Effect.box_blur(filter.radius))


def blur(dialect: int, operations: Operations, kernel_size: Any, sigma: Any) -> None:
    _require(type(kernel_size) in (list, tuple) and type(sigma) in (list, tuple))
    (columns, rows), (across, down) = map(index, kernel_size), map(_real, sigma)
    _require(columns % 2 == rows % 2 == 1 and min(columns, rows, across, down) > 1 / _MOST)
    _require(columns < 2 * operations.width and rows < 2 * operations.height)
    if not sums_in_order(operations.channels, (columns, rows)):
        raise _differs("torch adds up this blur in another order than C++")
    horizontal = vertical = blur_weights(columns, across, dialect)
    if (rows, down) != (columns, across):
        vertical = blur_weights(rows, down, dialect)
    # Older releases of v1 make them in the default dtype, which may be too coarse.
    _require(abs(sum(horizontal) - 1) < 1e-4 and abs(sum(vertical) - 1) < 1e-4)
    operations.effect(Effect.blur(horizontal, vertical))


def brightness(operations: Operations, brightness_factor: float) -> None:
    operations.effect(Effect.brightness(_real(brightness_factor)))


def contrast(operations: Operations, contrast_factor: float) -> None:
    operations.effect(Effect.contrast(_real(contrast_factor)))


def saturation(operations: Operations, saturation_factor: float) -> None:
    operations.effect(Effect.saturation(_real(saturation_factor)))


def sharpness(operations: Operations, sharpness_factor: float) -> None:
    operations.effect(Effect.sharpness(_real(sharpness_factor)))


def hue(operations: Operations, hue_factor: float) -> None:
    _require(operations.channels == 3 and abs(_real(hue_factor)) <= 0.5)
    operations.effect(Effect.hue(int(hue_factor * 255)))


def grey(operations: Operations, num_output_channels: int) -> None:
    _require(type(num_output_channels) is int and num_output_channels in (1, 3))
    operations.effect(Effect.grey(num_output_channels))


def equalize(operations: Operations) -> None:
    operations.effect(Effect.equalize())


def autocontrast(operations: Operations) -> None:
    operations.effect(Effect.autocontrast())


def invert(operations: Operations) -> None:
    operations.effect(Effect.solarize(0))


def posterize(operations: Operations, bits: int) -> None:
    _require(type(bits) is int and 1 <= bits <= 8)
    operations.effect(Effect.posterize(bits))


def solarize(operations: Operations, threshold: float) -> None:
    operations.effect(Effect.solarize(_real(threshold)))


def solarize_add(operations: Operations, add: int) -> None:
    _require(type(add) is int and 0 <= add <= 255)
    operations.effect(Effect.solarize_add(add, 128))


def sides_of(padding: Any) -> tuple[int, int, int, int]:
    """torchvision's padding, as left, top, right and bottom."""
    if type(padding) is int:
        return padding, padding, padding, padding
    _require(type(padding) in (list, tuple) and len(padding) in (1, 2, 4))
    _require(all(type(each) is int for each in padding))
    left, top, right, bottom, *_ = padding * 4
    return left, top, right, bottom


def _colour_of(fill: Any, channels: int) -> Colour:
    """torchvision's fill, in which one number stands for all channels."""
    if fill is None:
        return _BLACK
    levels = fill if type(fill) in (list, tuple) else [fill]
    _require(len(levels) in (1, channels))
    return _colour([int(_real(each)) for each in levels])


def _fillcolor(fill: Any, operations: Operations) -> Colour:
    """Pillow's fill, in which one number would be the packed channels."""
    if fill is None:
        return _BLACK
    levels = fill if type(fill) is tuple else (fill,)
    _require(len(levels) == operations.channels)
    return _colour(list(map(index, levels)))


def _colour(levels: list[int]) -> Colour:
    _require(min(levels) >= 0 and max(levels) <= 255)
    red, green, blue, *_ = levels * 3
    return red, green, blue


def _real(value: Any) -> float:
    """Not a tensor or a narrow NumPy scalar, with which Python's arithmetic comes out otherwise."""
    if not isinstance(value, (int, float)):
        raise TypeError
    _require(abs(value) <= _MOST)
    return value


def _require(condition: bool) -> None:
    if not condition:
        raise ValueError


def _differs(reason: str) -> ValueError:
    leave(reason)
    return ValueError(reason)
