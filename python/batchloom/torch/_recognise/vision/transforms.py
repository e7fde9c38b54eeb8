"""From torchvision's transforms to a recipe: steps on an image, and a palette for its values."""

from collections.abc import Sequence
from typing import Any

import torch
from torchvision import transforms as v1
from torchvision.transforms import v2

from batchloom._core import Step, VisionRecipe
from batchloom.torch._fused.blur import V1
from batchloom.torch._recognise.guards import watch_attributes
from batchloom.torch._recognise.recognition import Recognition
from batchloom.torch._recognise.spec import Unsupported
from batchloom.torch._recognise.vision import geometry, levels, options, policies
from batchloom.torch._recognise.vision.builder import (
    Builder,
    Read,
    chance_below,
    chance_up_to,
    dialect_of,
)
from batchloom.torch._recognise.vision.guards import watch_calls, watch_settings, watch_transform
from batchloom.torch._recognise.vision.options import Size
from batchloom.torch._recognise.vision.parts import Pipeline


class _RefusedError(Unsupported):
    """A refusal that already names its transform, and passes through those around it."""


def read_pipeline(
    transform: Any, channels: int, size: Size | None, recognition: Recognition
) -> Pipeline:
    """Reads a data set's `transform`. `size` is that of every image, if they have one."""
    watch_settings(recognition)
    builder = Builder(channels, size, recognition)
    if transform is not None:
        read(builder, transform)
    watch_calls(recognition)
    return Pipeline(
        VisionRecipe(builder.steps, builder.palette.items(recognition)),
        builder.channels,
        builder.palette.dtype,
        builder.draws,
        builder.uses_python,
        builder.largest_crop,
        tuple(builder.description),
    )


def read(builder: Builder, transform: Any) -> None:
    """Adds one transform, or raises Unsupported."""
    kind = type(transform)
    if kind not in _READERS:
        name = getattr(transform, "__name__", kind.__name__)
        raise _RefusedError(f"the transform {name} has no C++ kernel")
    try:
        builder.description.append(watch_transform(transform, builder.recognition))
    except Unsupported as reason:
        raise _RefusedError(str(reason)) from None
    try:
        _READERS[kind](builder, transform)
    except _RefusedError:
        raise
    except Unsupported as reason:
        raise _RefusedError(f"{kind.__name__} {reason}") from None
    except Exception as error:  # torch's path then raises it in its own way
        raise _RefusedError(f"{kind.__name__} fails with {error!r}") from error


def _compose(builder: Builder, transform: Any) -> None:
    for each in _members(builder, transform):
        read(builder, each)


def _random_apply(builder: Builder, transform: Any) -> None:
    steps, _ = _branches(builder, [_members(builder, transform), []])
    chance = chance_up_to if dialect_of(transform) == V1 else chance_below
    builder.steps.append(Step.random_apply(chance(transform.p), steps))


def _random_choice(builder: Builder, transform: Any) -> None:
    members = _members(builder, transform)
    given = [1] * len(members) if transform.p is None else transform.p
    weights = [options.number("p", weight, 0, 1e9) for weight in given]
    if len(weights) != len(members) or not any(weights):
        raise Unsupported(f"has p={transform.p}, not a weight for each transform")
    branches = _branches(builder, [[each] for each in members])
    builder.uses_python |= dialect_of(transform) == V1
    builder.steps.append(Step.random_choice(branches, weights, dialect_of(transform)))


def _members(builder: Builder, transform: Any) -> Sequence[Any]:
    members = transform.transforms
    if type(members) is torch.nn.ModuleList:
        watch_attributes(members, builder.recognition)
    elif type(members) not in (list, tuple):
        raise Unsupported(f"holds a {type(members).__name__}, not a list")
    return list(members)


def _branches(builder: Builder, branches: Sequence[Sequence[Any]]) -> list[list[Step]]:
    """The steps of each branch. What all have in common is then known of the image."""
    builder.begin_drawing()
    outer = builder.steps, builder.optional
    size, sizes, found = builder.size, set(), []
    for branch in branches:
        builder.steps, builder.optional, builder.size = [], True, size
        for each in branch:
            read(builder, each)
        found.append(builder.steps)
        sizes.add(builder.size)
    builder.steps, builder.optional = outer
    builder.size = sizes.pop() if len(sizes) == 1 else None
    return found


_BY_NAME: dict[str, Read] = {
    "Compose": _compose,
    "RandomApply": _random_apply,
    "RandomChoice": _random_choice,
    **geometry.READERS,
    **levels.READERS,
    **policies.READERS,
}
_READERS = {
    getattr(version, name): read
    for name, read in _BY_NAME.items()
    for version in (v1, v2)
    if hasattr(version, name)
}
