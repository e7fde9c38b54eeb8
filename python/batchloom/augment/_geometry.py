"""Steps that move pixels. The crop keeps its size."""

from dataclasses import dataclass, field
from typing import Any

from batchloom import _core
from batchloom.augment._step import Frame, Step
from batchloom.augment._values import Bounds, around, bounds, pair


@dataclass(frozen=True)
class VerticalFlip(Step):
    """Turns half of the images upside down, or the share `p`.

    Example:
        >>> step = bl.augment.VerticalFlip(p=1)
        >>> pixels = np.uint8([50, 100, 150, 200]).reshape(1, 2, 2, 1)
        >>> images = bl.Images(pixels, size=2, dtype="uint8", augment=step)
        >>> next(iter(bl.Loader({"x": images}, bl.Sequential(1))))["x"].ravel().tolist()
        [150, 200, 50, 100]
    """

    p: float = field(default=0.5, kw_only=True)

    def _native(self, frame: Frame) -> list[_core.Step]:
        return [_core.Step.flip(True)]


@dataclass(frozen=True)
class Rotate(Step):
    """Rotates about the middle, anticlockwise, as torchvision's `RandomRotation` does.

    Args:
        degrees: The range of the angle. One number n stands for (-n, n).

    Example:
        >>> step = bl.augment.Rotate((90, 90))
        >>> pixels = np.uint8([50, 100, 150, 200]).reshape(1, 2, 2, 1)
        >>> images = bl.Images(pixels, size=2, dtype="uint8", augment=step)
        >>> next(iter(bl.Loader({"x": images}, bl.Sequential(1))))["x"].ravel().tolist()
        [100, 200, 50, 150]
    """

    degrees: float | Bounds

    def _checked(self) -> dict[str, Any]:
        return {"degrees": around("degrees", self.degrees, 0, -360, 360)}

    def _native(self, frame: Frame) -> list[_core.Step]:
        degrees = self._checked()["degrees"]
        return [_core.Step.random_rotation(degrees, False, None, frame.resampling)]


@dataclass(frozen=True, kw_only=True)
class Affine(Step):
    """Rotates, shifts, scales and shears about the middle, as torchvision's `RandomAffine` does.

    Args:
        degrees: The range of the angle, clockwise. One number n stands for (-n, n).
        translate: The longest shift, as a share of the side, or of (the width, the height).
        scale: The range of the factor, or its one value.
        shear: The range of the shear along x, in degrees. One number n stands for (-n, n).
        shear_y: Likewise, along y.

    Example:
        >>> step = bl.augment.Affine(degrees=10, translate=0.1, scale=(0.9, 1.1))
        >>> images = bl.Images(np.zeros((4, 32, 32, 3), np.uint8), size=32, augment=step)
    """

    degrees: float | Bounds = 0
    translate: float | tuple[float, float] = 0
    scale: float | Bounds = 1
    shear: float | Bounds = 0
    shear_y: float | Bounds = 0

    def _checked(self) -> dict[str, Any]:
        return {
            "degrees": around("degrees", self.degrees, 0, -360, 360),
            "translate": pair("translate", self.translate, 0, 1),
            "scale": bounds("scale", self.scale, 0.01, 100),
            "shear": around("shear", self.shear, 0, -89, 89),
            "shear_y": around("shear_y", self.shear_y, 0, -89, 89),
        }

    def _native(self, frame: Frame) -> list[_core.Step]:
        degrees, shift, scale, shear_x, shear_y = self._checked().values()
        return [
            _core.Step.random_affine(
                degrees, shift, scale, shear_x, shear_y, None, frame.resampling
            )
        ]
