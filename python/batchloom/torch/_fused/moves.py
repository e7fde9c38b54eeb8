"""Crops, flips and rotations whose arguments are read once, for images of one size.

Each function here takes a transform, and the operations that come before it. It gives a `Move` or
raises one of `DECLINED`. A move draws from torch's generator what the transform would, into a
tensor that it keeps, and so belongs to one thread.
"""

from collections.abc import Callable
from typing import Any

import torch
from PIL import Image
from torchvision.transforms import InterpolationMode, _functional_pil, functional

from batchloom._core import Effect, Operations
from batchloom.torch._fused import arguments
from batchloom.torch._fused.arguments import require
from batchloom.torch._fused.canvas import NO_OPTIONS, Call
from batchloom.torch._fused.kernels import KERNELS, refusal

Move = Callable[[Operations, list[Call]], None]  # adds to both


def flip(method: int, step: Any, before: Operations) -> Move:
    require(refusal("flip", before.channels) is None)
    draw, vertical = torch.empty(1).uniform_, method == 1
    chance = torch.tensor(float(step.p)).item()  # rounded as the comparison rounds it
    call = KERNELS["flip"], Image.Image.transpose, (method,), NO_OPTIONS

    def move(operations: Operations, calls: list[Call]) -> None:
        if draw().item() < chance:
            operations.flip(vertical)
            calls.append(call)

    return move


def random_crop(step: Any, before: Operations) -> Move:
    channels, (rows, columns) = before.channels, step.size
    require(not (step.pad_if_needed or refusal("pad", channels) or refusal("crop", channels)))
    sides = arguments.sides_of(step.padding or 0)
    if "_fill" in vars(step):  # v2 keeps them in another order
        sides = sides[0], sides[2], sides[1], sides[3]
    require(any(sides) or step.padding is None)
    fill, mode = _fill_of(step), step.padding_mode
    padding = (*sides, arguments.PAD_MODES[mode], arguments.colour_of(fill, channels))
    pad = KERNELS["pad"], _functional_pil.pad, (sides, fill, mode), NO_OPTIONS
    before.pad(*padding)
    tops, lefts = before.height - rows + 1, before.width - columns + 1
    require(min(tops, lefts) > 1)  # or else the versions differ in their draws
    before.crop(0, 0, rows, columns)
    draw, pads = torch.empty(1, dtype=torch.int64).random_, any(sides)
    kernel, crop = KERNELS["crop"], Image.Image.crop

    def move(operations: Operations, calls: list[Call]) -> None:
        top: Any = draw(tops).item()
        left: Any = draw(lefts).item()
        if pads:
            operations.pad(*padding)
            calls.append(pad)
        operations.crop(top, left, rows, columns)
        calls.append((kernel, crop, ((left, top, left + columns, top + rows),), NO_OPTIONS))

    return move


def random_rotation(step: Any, before: Operations) -> Move:
    channels, size = before.channels, (before.height, before.width)
    require(not step.expand and step.center is None and refusal("rotate", channels) is None)
    method = functional.pil_modes_mapping[InterpolationMode(step.interpolation)]
    interpolation, fill = (
        arguments.WARP_FILTERS[method],
        arguments.colour_of(_fill_of(step), channels),
    )
    draw, (least, most) = torch.empty(1).uniform_, map(float, step.degrees)
    kernel, rotate, options = KERNELS["rotate"], Image.Image.rotate, {"fillcolor": fill[:channels]}

    def move(operations: Operations, calls: list[Call]) -> None:
        angle = draw(least, most).item()
        operations.effect(Effect.rotate(size, angle, False, None, interpolation, fill))
        calls.append((kernel, rotate, (angle, method), options))

    return move


def _fill_of(step: Any) -> Any:
    fills = vars(step).get("_fill", {"others": step.fill})  # v2 has one for each class
    require(len(fills) == 1)
    return fills["others"]
