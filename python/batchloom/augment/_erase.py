import math
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from batchloom import _core
from batchloom._util.checks import choice
from batchloom.augment._step import Frame, Step
from batchloom.augment._values import Bounds, Colour, bounds, colour, levels_of

_ZERO = 0  # the number of that item, among the extra ones of a column's palette


@dataclass(frozen=True, kw_only=True)
class Erase(Step):
    """Covers a random box in half of the images, or the share `p` (Zhong et al., 2020).

    Only other erasures can follow it.

    Args:
        scale: The range of the box's share of the crop's area.
        ratio: The range of its height over its width.
        fill: "zero" puts 0 in the batch, which is the mean colour if there is a `mean`. "noise"
            puts uniformly random levels. It may also be one level, or three.

    Example:
        >>> step = bl.augment.Erase(p=0.25, fill="noise")
        >>> images = bl.Images(np.zeros((4, 32, 32, 3), np.uint8), size=32, augment=step)
    """

    p: float = field(default=0.5)
    scale: Bounds = (0.02, 0.33)
    ratio: Bounds = (0.3, 3.3)
    fill: Colour | Literal["zero", "noise"] = "zero"

    def _checked(self) -> dict[str, Any]:
        named = isinstance(self.fill, str)
        return {
            "scale": bounds("scale", self.scale, 0, 1),
            "ratio": bounds("ratio", self.ratio, 0.001, 1000),
            "fill": choice("fill", self.fill, ["zero", "noise"])
            if named
            else colour("fill", self.fill),
        }

    def _native(self, frame: Frame) -> list[_core.Step]:
        # Rounded, since platforms differ in a logarithm's last bit.
        low, high = (float(np.float32(math.log(each))) for each in self.ratio)
        if isinstance(self.fill, str):
            fill: Any = _ZERO if self.fill == "zero" else None
        else:
            fill = levels_of("fill", self.fill, frame.channels)
        return [_core.Step.random_erasing(self.scale, (low, high), fill)]
