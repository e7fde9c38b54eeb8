"""Quicker ways through transforms whose own Python would cost more than their pixel work.

Each takes a transform and a canvas, and makes the draws that the transform would.
"""

from functools import lru_cache, partial
from typing import Any

import torch
from torchvision.transforms import functional

from batchloom.torch._fused.canvas import Canvas
from batchloom.torch._fused.kernels import KERNELS


def twin(step: Any, **attributes: Any) -> Any:
    """A transform that runs the same code, with some attributes replaced."""
    copy = object.__new__(type(step))
    vars(copy).update(vars(step), **attributes)
    return copy


def gaussian_blur(step: Any, canvas: Canvas) -> Any:
    sigma = step.get_params(step.sigma[0], step.sigma[1])
    given = step.kernel_size, [sigma, sigma]
    blur = functional.gaussian_blur
    return canvas.then(KERNELS["blur"], blur, given) or blur(canvas.real(), *given)


def color_jitter(step: Any, canvas: Canvas) -> Any:
    """Has `ColorJitter` go through a list, where it would compare tensors ten times."""

    def draw(*ranges: Any) -> tuple[Any, ...]:
        order, *factors = step.get_params(*ranges)
        return order.tolist(), *factors

    return twin(step, get_params=draw).forward(canvas)


def policy(step: Any, canvas: Canvas) -> Any:
    """`RandAugment` and its kin make all their tables of magnitudes anew for each image."""
    tables = partial(_tables, step.__class__)
    return twin(step, _augmentation_space=tables).forward(canvas)


def auto_augment(step: Any, canvas: Canvas) -> Any:
    """Has `AutoAugment` index arrays and lists, which takes a fifth of the time of tensors."""

    def draw(policies: int) -> tuple[int, Any, list[int]]:
        chosen, chances, signs = step.get_params(policies)
        return chosen, chances.numpy()[:, None], signs.tolist()  # rows compare in float32

    tables = partial(_arrays, step.__class__)
    return twin(step, _augmentation_space=tables, get_params=draw).forward(canvas)


def v2_transform(step: Any, canvas: Canvas) -> Any:
    """`Transform.forward`, without its search of a nested sample for images."""
    drawn = step.make_params([canvas])
    if "fn_idx" in drawn:  # the order of a `ColorJitter`
        drawn["fn_idx"] = drawn["fn_idx"].tolist()
    return step.transform(canvas, drawn)


def v2_random_transform(step: Any, canvas: Canvas) -> Any:
    return canvas if torch.rand(1) >= step.p else v2_transform(step, canvas)


@lru_cache(maxsize=256)
def _tables(kind: Any, *given: Any) -> Any:
    return kind._augmentation_space(None, *given)


@lru_cache(maxsize=256)
def _arrays(kind: Any, *given: Any) -> Any:
    tables = kind._augmentation_space(None, *given)
    return {name: (values.numpy(), signed) for name, (values, signed) in tables.items()}
