"""Quicker ways through transforms whose own Python would cost more than a small image's pixels.

Each takes a transform and a canvas, and makes the draws that the transform would.
"""

from functools import lru_cache, partial
from typing import Any

import torch
from PIL import Image
from torchvision.transforms import _functional_pil, functional

from batchloom.torch._fused.arguments import colour_of
from batchloom.torch._fused.canvas import Canvas
from batchloom.torch._fused.kernels import DECLINED, KERNELS

_CROP, _FLIP, _PAD, _ROTATE, _BLUR = (KERNELS[n] for n in ("crop", "flip", "pad", "rotate", "blur"))
_ROUNDING = 1e-6  # more than float32's of a probability


def twin(step: Any, **attributes: Any) -> Any:
    """A transform that runs the same code, with some attributes replaced."""
    copy = object.__new__(type(step))
    vars(copy).update(vars(step), **attributes)
    return copy


def flip(method: int, step: Any, canvas: Canvas) -> Any:
    if not _draws_below(step.p):
        return canvas
    return canvas.then(_FLIP, Image.Image.transpose, (method,)) or canvas.transpose(method)  # type: ignore[arg-type]


def random_crop(step: Any, canvas: Canvas) -> Any:
    if step.pad_if_needed:
        return step.forward(canvas)
    image: Any = canvas
    if step.padding is not None:
        padding = step.padding, step.fill, step.padding_mode
        image = canvas.then(_PAD, _functional_pil.pad, padding) or functional.pad(canvas, *padding)
    (width, height), (rows, columns) = image.size, step.size
    if type(image) is not Canvas or rows >= height or columns >= width:
        return functional.crop(image, *step.get_params(image, step.size))
    top = torch.randint(0, height - rows + 1, (1,)).item()
    left = torch.randint(0, width - columns + 1, (1,)).item()
    box = left, top, left + columns, top + rows
    return image.then(_CROP, Image.Image.crop, (box,)) or image.crop(box)


def random_rotation(step: Any, canvas: Canvas) -> Any:
    try:
        method = functional.pil_modes_mapping[step.interpolation]
        fill = colour_of(step.fill, canvas.channels)[: canvas.channels]
    except DECLINED:
        return step.forward(canvas)
    if step.center is not None:
        return step.forward(canvas)
    given, options = (step.get_params(step.degrees), method, step.expand), {"fillcolor": fill}
    rotated = canvas.then(_ROTATE, Image.Image.rotate, given, options)
    return rotated or canvas.rotate(*given, **options)  # type: ignore[arg-type]


def gaussian_blur(step: Any, canvas: Canvas) -> Any:
    sigma = step.get_params(step.sigma[0], step.sigma[1])
    given = step.kernel_size, [sigma, sigma]
    blur = functional.gaussian_blur
    return canvas.then(_BLUR, blur, given) or blur(canvas.real(), *given)


def policy(step: Any, canvas: Canvas) -> Any:
    """`RandAugment` and its kin make all their tables of magnitudes anew for each image."""
    tables = partial(_tables, step.__class__, torch.get_default_dtype())
    return twin(step, _augmentation_space=tables).forward(canvas)


def auto_augment(step: Any, canvas: Canvas) -> Any:
    """Has `AutoAugment` index arrays and lists, which takes a fifth of the time of tensors."""

    def draw(policies: int) -> tuple[int, Any, list[int]]:
        chosen, chances, signs = step.get_params(policies)
        return chosen, chances.numpy()[:, None], signs.tolist()  # rows compare in float32

    tables = partial(_arrays, step.__class__, torch.get_default_dtype())
    return twin(step, _augmentation_space=tables, get_params=draw).forward(canvas)


def v2_transform(step: Any, canvas: Canvas) -> Any:
    """`Transform.forward`, without its search of a nested sample for images."""
    return step.transform(canvas, step.make_params([canvas]))


def v2_random_transform(step: Any, canvas: Canvas) -> Any:
    return v2_transform(step, canvas) if _draws_below(step.p) else canvas


def _draws_below(p: float) -> bool:
    draw = torch.rand(1)
    value = draw.item()
    return value < p if abs(value - p) > _ROUNDING else bool(draw < p)


@lru_cache(maxsize=256)
def _tables(kind: Any, dtype: torch.dtype, *given: Any) -> Any:
    return kind._augmentation_space(None, *given)


@lru_cache(maxsize=256)
def _arrays(kind: Any, dtype: torch.dtype, *given: Any) -> Any:
    tables = kind._augmentation_space(None, *given)
    return {name: (values.numpy(), signed) for name, (values, signed) in tables.items()}
