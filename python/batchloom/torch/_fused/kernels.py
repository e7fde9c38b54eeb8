"""Each of the libraries' functions that C++ can stand in for, and the probe of that claim."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import Any

from PIL import Image, ImageFilter
from torchvision.transforms import _functional_pil, _functional_tensor, functional

from batchloom import _core
from batchloom.torch._fused import arguments
from batchloom.torch._fused.originals import V2, bypassed
from batchloom.torch._fused.pillow import noise, painted
from batchloom.torch._fused.tally import counting_in

Function = Callable[..., Any]
DECLINED = (TypeError, ValueError, LookupError, OverflowError)

_TRIAL_SIZE = 26, 37  # wider than a vector, and no multiple of one


@dataclass(frozen=True, eq=False)
class Kernel:
    """Our way to do what one function does to an image.

    Attributes:
        add: Adds the function's work to a list of operations.
        trials: Arguments with which the two are compared at first use.
        keeps_info: By the arguments, whether the result has the image's `info`.
        pays: Whether it is worth a trip to C++ by itself. Otherwise it only moves pixels.
    """

    add: Callable[..., None]
    trials: Sequence[tuple[Any, ...]] = ((),)
    keeps_info: Callable[..., bool] | bool = True
    pays: bool = True

    def keeps(self, given: tuple[Any, ...], options: Mapping[str, Any]) -> bool:
        keeps = self.keeps_info
        return keeps if isinstance(keeps, bool) else keeps(*given, **options)


# Pillow on some CPUs may fuse a multiply and an add, which shows where a product is nearly whole.
_FACTORS = [(0.3,), (0.7,), (1.1,), (1.9,)]
_MATRICES = [(1, 0.3, 0, 0, 1, 0), (0.9, 0, 2.5, 0, 1.1, -3), (0.8, 0.3, -4.2, -0.1, 1.2, 3.3)]
_BLURS = [([5, 7], [1.3, 0.6])]

KERNELS = {
    "crop": Kernel(arguments.crop, [((3, 2, 30, 20),), ((-2, -1, 40, 30),)], pays=False),
    "flip": Kernel(arguments.transpose, [(0,), (1,)], pays=False),
    "pad": Kernel(
        arguments.pad,
        [([1, 2, 3, 4], 9, mode) for mode in ("constant", "edge", "reflect", "symmetric")],
        keeps_info=False,
        pays=False,
    ),
    "resize": Kernel(
        arguments.resize, [(size, method) for size in ((17, 31), (45, 11)) for method in range(6)]
    ),
    "warp": Kernel(
        arguments.transform,
        [((35, 28), 0, matrix, method) for matrix in _MATRICES for method in (0, 2, 3)],
    ),
    "rotate": Kernel(arguments.rotate, [(17.5,), (-45, 2, True), (200.1, 3, False, (3, 20))]),
    "box_blur": Kernel(
        arguments.box_blur, [(ImageFilter.GaussianBlur(sigma),) for sigma in (0.3, 1.7, 4.4)]
    ),
    "brightness": Kernel(arguments.brightness, _FACTORS, keeps_info=False),
    "contrast": Kernel(arguments.contrast, _FACTORS, keeps_info=False),
    "saturation": Kernel(arguments.saturation, _FACTORS),
    "sharpness": Kernel(arguments.sharpness, _FACTORS),
    "hue": Kernel(arguments.hue, [(-0.31,), (0.0,), (0.13,)], keeps_info=False),
    "grey": Kernel(
        arguments.grey, [(1,), (3,)], lambda num_output_channels: num_output_channels == 1
    ),
    "equalize": Kernel(arguments.equalize),
    "autocontrast": Kernel(arguments.autocontrast),
    "invert": Kernel(arguments.invert),
    "posterize": Kernel(arguments.posterize, [(3,)]),
    "solarize": Kernel(arguments.solarize, [(100,), (170.5,)]),
    "solarize_add": Kernel(arguments.solarize_add, [(110,)]),
    "blur": Kernel(arguments.blur(_functional_tensor._get_gaussian_kernel1d), _BLURS, False),
}

# Where the libraries keep the function of each kernel. No program compares these with references
# of its own or pickles them, as it may the functions of `transforms.functional` or `ImageOps`.
PLACES = {
    "crop": (Image.Image, "crop"),
    "flip": (Image.Image, "transpose"),
    "resize": (Image.Image, "resize"),
    "warp": (Image.Image, "transform"),
    "rotate": (Image.Image, "rotate"),
    "box_blur": (Image.Image, "filter"),
    "grey": (_functional_pil, "to_grayscale"),
    **{
        name: (_functional_pil, f"adjust_{name}")
        for name in ("brightness", "contrast", "saturation", "sharpness", "hue")
    },
    **{
        name: (_functional_pil, name)
        for name in ("pad", "equalize", "autocontrast", "invert", "posterize", "solarize")
    },
}


@cache
def v2_blur() -> Kernel:
    weights_of = import_module(f"{V2}.functional._misc")._get_gaussian_kernel1d
    return Kernel(arguments.blur(weights_of), _BLURS, keeps_info=False)


def refusal(name: str, channels: int) -> str | None:
    """Why one of `KERNELS` must not be used with the installed libraries, or None if it may."""
    original = functional.gaussian_blur if name == "blur" else getattr(*PLACES[name])
    return bypassed.refusal() or probe(KERNELS[name], original, channels)


@cache
def probe(kernel: Kernel, original: Function, channels: int) -> str | None:
    """Compares a kernel with its original, and returns the failure in words."""
    with counting_in(None):
        # Squeezed, so that autocontrast has something to stretch.
        whole = noise(*_TRIAL_SIZE, channels)
        image = whole.point(_SQUEEZED * channels) if kernel is KERNELS["autocontrast"] else whole
        if all(_agrees(kernel, original, image, trial) for trial in kernel.trials):
            return None
    return f"the installed {original.__module__}.{original.__name__} differs from its C++ kernel"


_SQUEEZED = [20 + level * 3 // 4 for level in range(256)]


def _agrees(kernel: Kernel, original: Function, image: Image.Image, trial: tuple[Any, ...]) -> bool:
    operations = _core.Operations(image.height, image.width, len(image.getbands()))
    try:
        kernel.add(operations, *trial)
    except DECLINED:  # as it will be in use
        return True
    ours = painted(operations, image)
    ours.info = image.info if kernel.keeps(trial, {}) else {}
    try:
        return bool(ours == original(image, *trial))
    except Exception:
        return False
