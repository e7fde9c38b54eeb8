"""Readers of the transforms that move pixels, or cover them."""

from typing import Any

import torch
from PIL import Image
from torchvision import transforms as v1
from torchvision.transforms import v2

from batchloom._core import Step
from batchloom.torch._fused.arguments import PAD_MODES
from batchloom.torch._fused.blur import V1, V2
from batchloom.torch._fused.resizing import pass_order
from batchloom.torch._recognise.spec import Unsupported
from batchloom.torch._recognise.vision import options
from batchloom.torch._recognise.vision.builder import (
    ON_THE_RIGHT,
    Builder,
    Read,
    chance_below,
    dialect_of,
)
from batchloom.torch._recognise.vision.options import Bounds, Sides, Size

_MOST_DEGREES = 3600


def _pad(builder: Builder, transform: Any) -> None:
    _add_padding(builder, transform, options.sides_of(transform.padding))


def _center_crop(builder: Builder, transform: Any) -> None:
    builder.size = options.size_of(transform.size)
    builder.add(Step.center_crop(builder.size, builder.palette.add_fill(v1.Pad(ON_THE_RIGHT))))


def _random_crop(builder: Builder, transform: Any) -> None:
    size = options.size_of(transform.size)
    at_least = size if transform.pad_if_needed else (0, 0)
    sides = options.sides_of(0 if transform.padding is None else transform.padding)
    if dialect_of(transform) == V2:  # which pads once, and keeps the sides in another order
        left, right, top, bottom = sides
        _add_padding(builder, transform, (left, top, right, bottom), at_least)
    else:
        _add_padding(builder, transform, sides)
        _add_padding(builder, transform, (0, 0, 0, 0), at_least)
    if builder.size and (builder.size[0] < size[0] or builder.size[1] < size[1]):
        raise Unsupported(f"has size={size}, but the images have {builder.size}")
    builder.add_random(Step.random_crop(size, dialect_of(transform)))
    builder.size, builder.largest_crop = size, max(builder.largest_crop, *size)


def _flip(builder: Builder, transform: Any) -> None:
    vertical = isinstance(transform, (v1.RandomVerticalFlip, v2.RandomVerticalFlip))
    builder.add_random(Step.random_apply(chance_below(transform.p), [Step.flip(vertical)]))


def _resize(builder: Builder, transform: Any) -> None:
    resampling, longest = _filter(builder, transform), transform.max_size
    size = [0] if transform.size is None else options.lengths("size", transform.size, (1, 2), 1)
    if longest is not None:
        options.lengths("max_size", longest, (1,), size[0] + 1)
    if len(size) == 2:
        builder.size = size[0], size[1]
        builder.add(Step.resize(builder.size, resampling))
        return
    builder.add(Step.resize_to_fit(size[0], longest or 0, resampling))
    if builder.size:
        resized = transform(Image.new("L", builder.size[::-1]))
        builder.size = resized.height, resized.width


def _random_resized_crop(builder: Builder, transform: Any) -> None:
    scale = options.bounds("scale", transform.scale, 0, 100)
    ratio = options.bounds("ratio", transform.ratio, 1 / 16, 16)
    if ratio[0] >= 2 or ratio[1] <= 0.5:
        raise Unsupported(f"has ratio={transform.ratio}, with which a crop can be empty")
    builder.size = options.size_of(transform.size)
    resampling, log_ratio = _filter(builder, transform), _log_ratio(transform)
    builder.copies |= not builder.optional
    builder.add_random(Step.random_resized_crop(builder.size, resampling, scale, log_ratio, ratio))


def _random_rotation(builder: Builder, transform: Any) -> None:
    degrees, expand = _degrees("degrees", transform.degrees), bool(transform.expand)
    resampling = builder.resampling_of(transform)
    builder.add_random(Step.random_rotation(degrees, expand, _centre(transform), resampling))
    if expand:
        builder.size = None


def _random_affine(builder: Builder, transform: Any) -> None:
    shift, scale, shear = transform.translate, transform.scale, transform.shear
    step = Step.random_affine(
        _degrees("degrees", transform.degrees),
        None if shift is None else options.pair("translate", shift, 0, 1),
        None if scale is None else options.bounds("scale", scale, 1e-3, 1e3),
        None if shear is None else _degrees("shear", shear[:2]),
        None if shear is None or len(shear) != 4 else _degrees("shear", shear[2:]),
        _centre(transform),
        builder.resampling_of(transform),
    )
    builder.add_random(step)


def _random_erasing(builder: Builder, transform: Any) -> None:
    value, palette = transform.value, builder.palette
    if dialect_of(transform) == V1 and not palette.is_tensor:
        raise Unsupported("is given Pillow images")
    if value is None or isinstance(value, str):
        if not (palette.is_tensor and palette.dtype.is_floating_point):
            raise Unsupported("has value='random', and is not given floating-point tensors")
        fill, builder.noisy = None, True
    else:
        values = list(value) if type(value) in (list, tuple) else [value]
        levels = torch.tensor([options.number("value", each, -1e30, 1e30) for each in values])
        fill = palette.add_fill(lambda image: _with_erased_column(image, levels))
    scale = options.bounds("scale", transform.scale, 0, 1)
    erasing = Step.random_erasing(scale, _log_ratio(transform), fill)
    builder.begin_drawing()
    builder.steps.append(Step.random_apply(chance_below(transform.p), [erasing]))
    builder.erased = True


def _with_erased_column(image: Any, levels: torch.Tensor) -> Any:
    _, width = v2.functional.get_size(image)
    padded = v2.functional.pad(image, ON_THE_RIGHT)
    return v2.functional.erase(padded, 0, width, 1, 1, levels[:, None, None])


def _degrees(name: str, value: Any) -> Bounds:
    return options.bounds(name, value, -_MOST_DEGREES, _MOST_DEGREES)


def _centre(transform: Any) -> Bounds | None:
    centre, most = transform.center, options.LONGEST_SIDE
    return None if centre is None else options.pair("center", centre, -most, most)


def _log_ratio(transform: Any) -> Bounds:
    # v2 takes the logarithm once, when it is made.
    v2_has = vars(transform).get("_log_ratio")
    logarithms = torch.tensor(transform.ratio).log() if v2_has is None else v2_has
    return options.bounds("the logarithm of ratio", logarithms.tolist(), -9, 9)


def _filter(builder: Builder, transform: Any) -> tuple[int, int]:
    if transform.antialias is False:
        raise Unsupported("has antialias=False, which torchvision ignores with a warning")
    if (order := pass_order()) is None:
        raise Unsupported("gives other pixels under the installed Pillow than the C++ kernels")
    builder.require_kernels("resize")
    return options.interpolation_of(transform, options.INTERPOLATIONS), order


def _add_padding(builder: Builder, transform: Any, sides: Sides, at_least: Size = (0, 0)) -> None:
    if not any(sides + at_least):
        return
    mode = transform.padding_mode
    if builder.size:
        left, top, right, bottom = sides
        height, width = builder.size
        rows = max(at_least[0] - height - top - bottom, 0)
        columns = max(at_least[1] - width - left - right, 0)
        room = min(height - max(top, bottom) - rows, width - max(left, right) - columns)
        if mode in ("reflect", "symmetric") and room < (mode == "reflect"):
            raise Unsupported(f"has padding_mode={mode!r}, and pads more than it can mirror")
        builder.size = height + top + bottom + 2 * rows, width + left + right + 2 * columns
    elif mode in ("reflect", "symmetric"):
        raise Unsupported(f"has padding_mode={mode!r}, for images whose size is not yet fixed")
    fill = builder.fill_of(transform) if mode == "constant" else [0, 0, 0]
    builder.copies |= any(sides) and not builder.optional
    builder.add(Step.pad(sides, at_least, PAD_MODES[mode], fill))


READERS: dict[str, Read] = {
    "Pad": _pad,
    "CenterCrop": _center_crop,
    "RandomCrop": _random_crop,
    "Resize": _resize,
    "RandomResizedCrop": _random_resized_crop,
    "RandomHorizontalFlip": _flip,
    "RandomVerticalFlip": _flip,
    "RandomRotation": _random_rotation,
    "RandomAffine": _random_affine,
    "RandomErasing": _random_erasing,
}
