"""From torchvision's transforms to a recipe: steps for geometry, and a palette for values."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from PIL import Image
from torchvision import transforms as v1
from torchvision.transforms import v2

from batchloom import _core
from batchloom.torch._fused.resizing import pass_order
from batchloom.torch._recognise.recognition import Recognition
from batchloom.torch._recognise.spec import Unsupported
from batchloom.torch._recognise.vision import options
from batchloom.torch._recognise.vision.guards import watch_settings, watch_transform
from batchloom.torch._recognise.vision.options import Sides, Size
from batchloom.torch._recognise.vision.palette import Palette
from batchloom.torch._recognise.vision.parts import Pipeline

_PAD_MODES = ("constant", "edge", "reflect", "symmetric")  # as C++ numbers them
_ON_THE_RIGHT = [0, 0, 1, 0]


def read_pipeline(
    transform: Any, channels: int, size: Size | None, recognition: Recognition
) -> Pipeline:
    """`size` is that of every image, if they have one."""
    watch_settings(recognition)
    builder = _Builder(channels, size)
    description = []
    waiting = [] if transform is None else [transform]
    while waiting:
        each = waiting.pop()
        kind = type(each)
        if kind not in _READERS and kind not in (v1.Compose, v2.Compose):
            name = getattr(each, "__name__", kind.__name__)
            raise Unsupported(f"the transform {name} has no C++ kernel")
        words = watch_transform(each, recognition)
        if kind not in _READERS:
            if type(each.transforms) not in (list, tuple):
                raise Unsupported(f"Compose holds a {type(each.transforms).__name__}, not a list")
            waiting += reversed(each.transforms)
            continue
        description.append(words)
        try:
            _READERS[kind](builder, each)
        except Unsupported as reason:
            raise Unsupported(f"{kind.__name__} {reason}") from None
        except Exception as error:  # torch's path then raises it in its own way
            raise Unsupported(f"{kind.__name__} fails with {error!r}") from error
    builder.recipe.set_palette(builder.palette.items(recognition))
    return Pipeline(
        builder.recipe,
        channels,
        builder.palette.dtype,
        builder.draws,
        builder.largest_crop,
        tuple(description),
    )


class _Builder:
    """Has a method for each kind of transform."""

    def __init__(self, channels: int, size: Size | None) -> None:
        self.recipe, self.palette = _core.VisionRecipe(), Palette(channels)
        self.draws, self.largest_crop = False, 0
        self._size = size  # so far, if it is the same for every image

    def convert(self, transform: Any) -> None:
        self.palette.apply(transform)

    def normalize(self, transform: Any) -> None:
        options.require_per_channel("mean", transform.mean)
        options.require_per_channel("std", transform.std)
        self.palette.apply(transform)

    def pad(self, transform: Any) -> None:
        self._pad(transform, options.sides_of(transform.padding))

    def center_crop(self, transform: Any) -> None:
        self._size = options.size_of(transform.size)
        self.recipe.center_crop(self._size, self.palette.add_fill(v1.Pad(_ON_THE_RIGHT)))

    def random_crop(self, transform: Any) -> None:
        size = options.size_of(transform.size)
        at_least = size if transform.pad_if_needed else (0, 0)
        sides = options.sides_of(0 if transform.padding is None else transform.padding)
        if _is_v2(transform):  # which pads once, and keeps the sides in another order
            left, right, top, bottom = sides
            self._pad(transform, (left, top, right, bottom), at_least)
        else:
            self._pad(transform, sides)
            self._pad(transform, (0, 0, 0, 0), at_least)
        if self._size and (self._size[0] < size[0] or self._size[1] < size[1]):
            raise Unsupported(f"has size={size}, but the images have {self._size}")
        self.recipe.random_crop(size, not _is_v2(transform))
        self._size, self.draws, self.largest_crop = size, True, max(self.largest_crop, *size)

    def flip(self, transform: Any) -> None:
        vertical = isinstance(transform, (v1.RandomVerticalFlip, v2.RandomVerticalFlip))
        self.recipe.random_flip(vertical, options.number("p", transform.p, 0, 1))
        self.draws = True

    def resize(self, transform: Any) -> None:
        resampling, longest = self._filter(transform), transform.max_size
        size = [0] if transform.size is None else options.lengths("size", transform.size, (1, 2), 1)
        if longest is not None:
            options.lengths("max_size", longest, (1,), size[0] + 1)
        if len(size) == 2:
            self._size = size[0], size[1]
            self.recipe.resize(self._size, resampling)
            return
        self.recipe.resize_to_fit(size[0], longest or 0, resampling)
        if self._size:
            resized = transform(Image.new("L", self._size[::-1]))
            self._size = resized.height, resized.width

    def random_resized_crop(self, transform: Any) -> None:
        scale = options.bounds("scale", transform.scale, 0, 100)
        ratio = options.bounds("ratio", transform.ratio, 1 / 16, 16)
        if ratio[0] >= 2 or ratio[1] <= 0.5:
            raise Unsupported(f"has ratio={transform.ratio}, with which a crop can be empty")
        # v2 takes the logarithm once, when it is made.
        logarithms = (
            vars(transform)["_log_ratio"]
            if _is_v2(transform)
            else torch.tensor(transform.ratio).log()
        )
        log_ratio = options.bounds("_log_ratio", logarithms.tolist(), -3, 3)
        low, high = np.array(scale, np.float32).tolist()
        self._size, self.draws = options.size_of(transform.size), True
        self.recipe.random_resized_crop(
            self._size, self._filter(transform), (low, high), ratio, log_ratio
        )

    def _filter(self, transform: Any) -> tuple[int, int]:
        if self.palette.is_tensor:
            raise Unsupported(
                "is given tensors, which torch resizes otherwise than Pillow; "
                "put it before ToTensor or ToImage"
            )
        if (order := pass_order()) is None:
            raise Unsupported("gives other pixels under the installed Pillow than the C++ kernels")
        return options.interpolation_of(transform), order

    def _pad(self, transform: Any, sides: Sides, at_least: Size = (0, 0)) -> None:
        if not any(sides + at_least):
            return
        mode = transform.padding_mode
        if self._size:
            left, top, right, bottom = sides
            height, width = self._size
            rows = max(at_least[0] - height - top - bottom, 0)
            columns = max(at_least[1] - width - left - right, 0)
            room = min(height - max(top, bottom) - rows, width - max(left, right) - columns)
            if mode in ("reflect", "symmetric") and room < (mode == "reflect"):
                raise Unsupported(f"has padding_mode={mode!r}, and pads more than it can mirror")
            self._size = height + top + bottom + 2 * rows, width + left + right + 2 * columns
        elif mode in ("reflect", "symmetric"):
            raise Unsupported(f"has padding_mode={mode!r}, for images whose size is not yet fixed")
        fill = self.palette.add_fill(_filler(transform)) if mode == "constant" else 0
        self.recipe.pad(sides, at_least, _PAD_MODES.index(mode), fill)


def _filler(transform: Any) -> Any:
    if _is_v2(transform):  # which reads its own copy of the fill, and converts a dict in place
        return v2.Pad(_ON_THE_RIGHT, dict(vars(transform)["_fill"]))
    return v1.Pad(_ON_THE_RIGHT, transform.fill)


def _is_v2(transform: Any) -> bool:
    return isinstance(transform, v2.Transform)


_READERS: dict[type, Callable[[_Builder, Any], None]] = {
    getattr(version, name): read
    for name, read in {
        "ToTensor": _Builder.convert,
        "PILToTensor": _Builder.convert,
        "ToImage": _Builder.convert,
        "ToPureTensor": _Builder.convert,
        "ToDtype": _Builder.convert,
        "ConvertImageDtype": _Builder.convert,
        "Identity": _Builder.convert,
        "Normalize": _Builder.normalize,
        "Pad": _Builder.pad,
        "CenterCrop": _Builder.center_crop,
        "RandomCrop": _Builder.random_crop,
        "Resize": _Builder.resize,
        "RandomResizedCrop": _Builder.random_resized_crop,
        "RandomHorizontalFlip": _Builder.flip,
        "RandomVerticalFlip": _Builder.flip,
    }.items()
    for version in (v1, v2)
    if hasattr(version, name)
}
