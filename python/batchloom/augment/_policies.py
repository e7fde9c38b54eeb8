"""Steps that pick among many operations. Their magnitudes are those that torchvision uses."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from batchloom import _core
from batchloom._util.checks import choice, integer
from batchloom.augment._colour import effect, require_colours
from batchloom.augment._step import V2, Frame, Step
from batchloom.augment._sub_policies import SUB_POLICIES

# The operations that have a magnitude, as C++ numbers them.
_DISTORTIONS = (
    *("shear_x", "shear_y", "shift_x", "shift_y", "rotate"),
    *("brightness", "saturation", "contrast", "sharpness", "posterize", "solarize"),
)
_RANDOMLY_PICKED = (*_DISTORTIONS, "autocontrast", "equalize", "identity")


class _Space(NamedTuple):
    """How many magnitudes each operation has, and the greatest of them."""

    bins: int
    shear: float
    shift: float  # a share of the side if below 1, or else pixels
    degrees: float
    enhancement: float
    lost_bits: int

    def operation(self, name: str, at: int | None, frame: Frame) -> list[_core.Step]:
        """The steps of an operation, at one of its magnitudes or else at a random one."""
        require_colours(frame)
        if name == "identity":
            return []
        if name not in _DISTORTIONS:
            plain = _core.Effect.solarize(0) if name == "invert" else getattr(_core.Effect, name)()
            return effect(frame, plain)
        shares = [number / (self.bins - 1) for number in range(self.bins)]
        # Rounded, so that no pixel lies on a tie that a platform's trigonometry would decide.
        magnitudes = [float(np.float32(self._magnitude(name, share, frame))) for share in shares]
        kind = _DISTORTIONS.index(name)
        return [_core.Step.distortion(kind, magnitudes, at, False, frame.resampling, V2)]

    def any_operation(self, at: int | None, frame: Frame) -> _core.Step:
        branches = [self.operation(name, at, frame) for name in _RANDOMLY_PICKED]
        return _core.Step.random_choice(branches, [], V2)

    def _magnitude(self, name: str, share: float, frame: Frame) -> float:
        if name == "posterize":
            return 8 - round(share * self.lost_bits)
        if name == "solarize":
            return 255 * (1 - share)
        if name.startswith("shift"):
            return share * self.shift * (frame.size[name == "shift_x"] if self.shift < 1 else 1)
        if name.startswith("shear"):
            return share * self.shear
        return share * (self.degrees if name == "rotate" else self.enhancement)


_USUAL = _Space(bins=31, shear=0.3, shift=150 / 331, degrees=30, enhancement=0.9, lost_bits=4)
_WIDE = _Space(bins=31, shear=0.99, shift=32, degrees=135, enhancement=0.99, lost_bits=6)


@dataclass(frozen=True)
class RandAugment(Step):
    """Takes a few of 14 operations at one magnitude (Cubuk et al., 2020).

    Args:
        num_ops: How many.
        magnitude: From 0 to 30.

    Example:
        >>> step = bl.augment.RandAugment(num_ops=2, magnitude=9)
        >>> images = bl.Images(np.zeros((4, 32, 32, 3), np.uint8), size=32, augment=step)
    """

    num_ops: int = 2
    magnitude: int = 9

    def _checked(self) -> dict[str, Any]:
        return {
            "num_ops": integer("num_ops", self.num_ops, maximum=100),
            "magnitude": integer("magnitude", self.magnitude, maximum=_USUAL.bins - 1),
        }

    def _native(self, frame: Frame) -> list[_core.Step]:
        return [_USUAL.any_operation(self.magnitude, frame)] * self.num_ops


@dataclass(frozen=True)
class TrivialAugment(Step):
    """Takes one of 14 operations at a random magnitude (Müller and Hutter, 2021, "wide").

    Example:
        >>> step = bl.augment.TrivialAugment()
        >>> images = bl.Images(np.zeros((4, 32, 32, 3), np.uint8), size=32, augment=step)
    """

    def _native(self, frame: Frame) -> list[_core.Step]:
        return [_WIDE.any_operation(None, frame)]


@dataclass(frozen=True)
class AutoAugment(Step):
    """Takes one of 25 pairs of operations that were learnt on a data set (Cubuk et al., 2019).

    Args:
        policy: That data set.

    Example:
        >>> step = bl.augment.AutoAugment("cifar10")
        >>> images = bl.Images(np.zeros((4, 32, 32, 3), np.uint8), size=32, augment=step)
    """

    policy: Literal["imagenet", "cifar10", "svhn"] = "imagenet"

    def _checked(self) -> dict[str, Any]:
        return {"policy": choice("policy", self.policy, list(SUB_POLICIES))}

    def _native(self, frame: Frame) -> list[_core.Step]:
        space = _USUAL._replace(bins=10)

        def part(name: str, chance: str, at: str = "0") -> _core.Step:
            steps = space.operation(name, int(at), frame)
            return _core.Step.random_apply(float(chance), steps)

        lines = SUB_POLICIES[self.policy].strip().splitlines()
        branches = [[part(*words.split()) for words in line.split(",")] for line in lines]
        return [_core.Step.random_choice(branches, [], V2)]
