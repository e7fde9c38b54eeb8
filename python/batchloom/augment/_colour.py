"""Steps that change an image's levels, and move nothing."""

from dataclasses import dataclass
from typing import Any

from batchloom import _core
from batchloom._util.checks import integer
from batchloom.augment._step import V2, Frame, Step
from batchloom.augment._values import Bounds, around, bounds, number

_MOST_FACTOR = 100


def effect(frame: Frame, native: _core.Effect) -> list[_core.Step]:
    """The steps of an effect that draws nothing."""
    require_colours(frame)
    return [_core.Step.effect(native)]


def require_colours(frame: Frame) -> None:
    if frame.channels not in (1, 3):
        raise ValueError(f"it needs grey or RGB images, but these have {frame.channels} channels")


@dataclass(frozen=True)
class ColorJitter(Step):
    """Changes brightness, contrast, saturation and hue, in a random order.

    Args:
        brightness: The range of its factor. One number n stands for (1 - n, 1 + n).
        contrast: Given in the same way.
        saturation: Given in the same way.
        hue: The range of its shift, in turns, within (-0.5, 0.5). One number n stands for (-n, n).

    Example:
        >>> step = bl.augment.ColorJitter(brightness=(0.5, 0.5))
        >>> pixels = np.uint8([50, 100, 150, 200]).reshape(1, 2, 2, 1)
        >>> images = bl.Images(pixels, size=2, dtype="uint8", augment=step)
        >>> next(iter(bl.Loader({"x": images}, bl.Sequential(1))))["x"].ravel().tolist()
        [25, 50, 75, 100]
    """

    brightness: float | Bounds = 0
    contrast: float | Bounds = 0
    saturation: float | Bounds = 0
    hue: float | Bounds = 0

    def _checked(self) -> dict[str, Any]:
        factors = {
            name: around(name, getattr(self, name), 1, 0, _MOST_FACTOR)
            for name in ("brightness", "contrast", "saturation")
        }
        return {**factors, "hue": around("hue", self.hue, 0, -0.5, 0.5)}

    def _native(self, frame: Frame) -> list[_core.Step]:
        require_colours(frame)
        ranges = zip(self._checked().values(), [(1, 1), (1, 1), (1, 1), (0, 0)], strict=True)
        return [_core.Step.color_jitter([None if own == idle else own for own, idle in ranges])]


# By keyword, since a lone number is the size in torchvision's class and sigma in Pillow's.
@dataclass(frozen=True, kw_only=True)
class GaussianBlur(Step):
    """Blurs as Pillow does or, given a `kernel_size`, as torchvision does.

    Args:
        sigma: The range of the standard deviation, in pixels, or its one value.
        kernel_size: An odd number of pixels, less than twice the crop's shorter side.

    Example:
        >>> step = bl.augment.GaussianBlur(sigma=(0.1, 2.0), p=0.5)
        >>> images = bl.Images(np.zeros((4, 32, 32, 3), np.uint8), size=32, augment=step)
    """

    sigma: float | Bounds = (0.1, 2.0)
    kernel_size: int | None = None

    def _checked(self) -> dict[str, Any]:
        side = self.kernel_size
        if side is not None and (side := integer("kernel_size", side, maximum=255)) % 2 == 0:
            raise ValueError(f"kernel_size must be odd, not {side}")
        return {"sigma": bounds("sigma", self.sigma, 0.001, 100), "kernel_size": side}

    def _native(self, frame: Frame) -> list[_core.Step]:
        require_colours(frame)
        side, sigma = self.kernel_size, self._checked()["sigma"]
        if side is None:
            return [_core.Step.random_box_blur(sigma)]
        if side // 2 >= min(frame.size):
            raise ValueError(f"kernel_size must be less than {2 * min(frame.size)}, not {side}")
        return [_core.Step.random_blur((side, side), sigma, V2)]


@dataclass(frozen=True)
class Grayscale(Step):
    """Gives every channel the pixel's luma.

    Example:
        >>> step = bl.augment.Grayscale(p=0.2)
        >>> images = bl.Images(np.zeros((4, 32, 32, 3), np.uint8), size=32, augment=step)
    """

    def _native(self, frame: Frame) -> list[_core.Step]:
        require_colours(frame)
        return effect(frame, _core.Effect.grey(frame.channels))


@dataclass(frozen=True)
class Sharpness(Step):
    """Sharpens by a factor: 0 smooths, 1 changes nothing, and 2 sharpens.

    Example:
        >>> step = bl.augment.Sharpness(2, p=0.5)
        >>> images = bl.Images(np.zeros((4, 32, 32, 3), np.uint8), size=32, augment=step)
    """

    factor: float

    def _checked(self) -> dict[str, Any]:
        return {"factor": number("factor", self.factor, 0, _MOST_FACTOR)}

    def _native(self, frame: Frame) -> list[_core.Step]:
        return effect(frame, _core.Effect.sharpness(self.factor))


@dataclass(frozen=True)
class Solarize(Step):
    """Inverts the levels from `threshold` up. Levels run from 0 to 255.

    Example:
        >>> step = bl.augment.Solarize(128)
        >>> pixels = np.uint8([50, 100, 150, 200]).reshape(1, 2, 2, 1)
        >>> images = bl.Images(pixels, size=2, dtype="uint8", augment=step)
        >>> next(iter(bl.Loader({"x": images}, bl.Sequential(1))))["x"].ravel().tolist()
        [50, 100, 105, 55]
    """

    threshold: int = 128

    def _checked(self) -> dict[str, Any]:
        return {"threshold": integer("threshold", self.threshold, maximum=256)}

    def _native(self, frame: Frame) -> list[_core.Step]:
        return effect(frame, _core.Effect.solarize(self.threshold))


@dataclass(frozen=True)
class Invert(Step):
    """Makes a negative.

    Example:
        >>> step = bl.augment.Invert()
        >>> pixels = np.uint8([50, 100, 150, 200]).reshape(1, 2, 2, 1)
        >>> images = bl.Images(pixels, size=2, dtype="uint8", augment=step)
        >>> next(iter(bl.Loader({"x": images}, bl.Sequential(1))))["x"].ravel().tolist()
        [205, 155, 105, 55]
    """

    def _native(self, frame: Frame) -> list[_core.Step]:
        return effect(frame, _core.Effect.solarize(0))


@dataclass(frozen=True)
class Posterize(Step):
    """Keeps so many of each level's eight bits.

    Example:
        >>> step = bl.augment.Posterize(2)
        >>> pixels = np.uint8([50, 100, 150, 200]).reshape(1, 2, 2, 1)
        >>> images = bl.Images(pixels, size=2, dtype="uint8", augment=step)
        >>> next(iter(bl.Loader({"x": images}, bl.Sequential(1))))["x"].ravel().tolist()
        [0, 64, 128, 192]
    """

    bits: int

    def _checked(self) -> dict[str, Any]:
        return {"bits": integer("bits", self.bits, maximum=8)}

    def _native(self, frame: Frame) -> list[_core.Step]:
        return effect(frame, _core.Effect.posterize(self.bits))


@dataclass(frozen=True)
class Equalize(Step):
    """Flattens each channel's histogram.

    Example:
        >>> step = bl.augment.Equalize(p=0.5)
        >>> images = bl.Images(np.zeros((4, 32, 32, 3), np.uint8), size=32, augment=step)
    """

    def _native(self, frame: Frame) -> list[_core.Step]:
        return effect(frame, _core.Effect.equalize())


@dataclass(frozen=True)
class AutoContrast(Step):
    """Stretches each channel to the full range.

    Example:
        >>> step = bl.augment.AutoContrast()
        >>> pixels = np.uint8([50, 100, 150, 200]).reshape(1, 2, 2, 1)
        >>> images = bl.Images(pixels, size=2, dtype="uint8", augment=step)
        >>> next(iter(bl.Loader({"x": images}, bl.Sequential(1))))["x"].ravel().tolist()
        [0, 85, 170, 255]
    """

    def _native(self, frame: Frame) -> list[_core.Step]:
        return effect(frame, _core.Effect.autocontrast())
