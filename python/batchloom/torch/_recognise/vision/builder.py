"""The steps that transforms come to, and what is known of an image after them."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torchvision import transforms as v1
from torchvision.transforms import v2

from batchloom._core import Step
from batchloom.torch._fused.blur import V1, V2
from batchloom.torch._fused.kernels import refusal
from batchloom.torch._recognise.recognition import Recognition
from batchloom.torch._recognise.spec import Unsupported
from batchloom.torch._recognise.vision import options
from batchloom.torch._recognise.vision.options import Size
from batchloom.torch._recognise.vision.oracle import uniform_rule
from batchloom.torch._recognise.vision.palette import PaletteMaker

ON_THE_RIGHT = [0, 0, 1, 0]  # a padding


class Builder:
    """A pipeline in the making, which the reader of each transform adds to in turn."""

    def __init__(self, channels: int, size: Size | None, recognition: Recognition) -> None:
        self.recognition = recognition
        self.steps: list[Step] = []
        self.palette = PaletteMaker(channels)
        self.channels = channels
        self.size = size  # if it is the same for every image
        self.largest_crop = 0
        self.description: list[str] = []
        self.draws = self.uses_python = False  # from torch's generator, and from Python's
        self.copies = False  # whether the transforms surely make a new image
        self.optional = False  # whether the present transform is inside a random one
        self.erased = self.noisy = False

    def add(self, step: Step) -> None:
        """Adds a step that is not an erasure."""
        if self.erased:
            raise Unsupported("comes after RandomErasing")
        self.steps.append(step)

    def add_random(self, step: Step) -> None:
        self.begin_drawing()
        self.add(step)

    def begin_drawing(self) -> None:
        if uniform_rule() is None:
            raise Unsupported(f"draws otherwise under torch {torch.__version__} than C++ does")
        self.draws = True

    def require_kernels(self, *names: str) -> None:
        """Requires a Pillow image, and that these kernels give the installed libraries' pixels."""
        if self.palette.is_tensor:
            raise Unsupported(
                "is given tensors, on which torch gives other pixels than Pillow; "
                "put it before ToTensor or ToImage"
            )
        for name in names:
            if reason := refusal(name, self.channels):
                raise Unsupported(f"cannot be trusted to C++: {reason}")

    def fill_of(self, transform: Any) -> Any:
        """A transform's `fill`, as C++ takes it."""
        if dialect_of(transform) == V2:  # which reads its own copy, and converts a dict in place
            return self.palette.add_fill(v2.Pad(ON_THE_RIGHT, dict(vars(transform)["_fill"])))
        return self.palette.add_fill(v1.Pad(ON_THE_RIGHT, transform.fill or 0))

    def resampling_of(self, transform: Any) -> tuple[int, list[int]]:
        """The interpolation and the fill of a transform that warps."""
        self.require_kernels("warp", "rotate")
        interpolation = options.interpolation_of(transform, options.INTERPOLATIONS[:3])
        return interpolation, self.fill_of(transform)


Read = Callable[[Builder, Any], None]  # adds one transform


def dialect_of(transform: Any) -> int:
    return V2 if isinstance(transform, v2.Transform) else V1


def chance_below(p: Any) -> float:
    """The chance for `torch.rand(1) < p`, which compares in float32."""
    return float(np.float32(options.number("p", p, 0, 1)))


def chance_up_to(p: Any) -> float:
    """The chance for `torch.rand(1) <= p`."""
    return float(np.nextafter(chance_below(p), 2))
