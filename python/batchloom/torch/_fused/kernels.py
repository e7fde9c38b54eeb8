"""Each of the libraries' functions that C++ can stand in for, and the probe of that claim."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

from PIL import Image, ImageFilter
from torchvision.transforms import _functional_pil, functional

from batchloom import _core
from batchloom.torch._fused import arguments
from batchloom.torch._fused.blur import V1, V2
from batchloom.torch._fused.originals import bypassed
from batchloom.torch._fused.pillow import noise, painted
from batchloom.torch._fused.tally import counting_in

Function = Callable[..., Any]
Rule = Callable[[tuple[Any, ...], Mapping[str, Any]], bool]  # of the arguments after the image
DECLINED = (TypeError, ValueError, LookupError, OverflowError)

_NEAREST = 0
_TRIAL_SIZE = 26, 37  # wider than a vector, and no multiple of one


def _always(given: tuple[Any, ...], options: Mapping[str, Any]) -> bool:
    return True


def _never(given: tuple[Any, ...], options: Mapping[str, Any]) -> bool:
    return False


def _argument_is_not(value: int, place: int, name: str, default: int | None = None) -> Rule:
    def rule(given: tuple[Any, ...], options: Mapping[str, Any]) -> bool:
        found = given[place] if place < len(given) else options.get(name, default)
        return not (isinstance(found, int) and found == value)

    return rule


@dataclass(frozen=True, eq=False)
class Kernel:
    """Our way to do what one function does to an image.

    Attributes:
        add: Adds the function's work to a list of operations.
        trials: Arguments with which the two are compared at first use.
        keeps_info: Whether the result has the image's `info`.
        pays: Whether a call is worth a trip to C++ by itself. Pillow is quick to move pixels.
    """

    add: Callable[..., None]
    trials: Sequence[tuple[Any, ...]] = ((),)
    keeps_info: Rule = _always
    pays: Rule = _always


# Pillow on some CPUs may fuse a multiply and an add, which shows where a product is nearly whole.
_FACTORS = [(0.3,), (0.7,), (1.1,), (1.9,)]
_MATRICES = [(1, 0.3, 0, 0, 1, 0), (0.9, 0, 2.5, 0, 1.1, -3), (0.8, 0.3, -4.2, -0.1, 1.2, 3.3)]
_ROUND_ANGLE = 36.869897645844  # whose sine and cosine are 0.6 and 0.8
_BLURS = [([5, 7], [1.3, 0.6])]

KERNELS = {
    "crop": Kernel(arguments.crop, [((3, 2, 30, 20),), ((-2, -1, 40, 30),)], pays=_never),
    "flip": Kernel(arguments.transpose, [(0,), (1,)], pays=_never),
    "pad": Kernel(
        arguments.pad,
        [([1, 2, 3, 4], 9, mode) for mode in ("constant", "edge", "reflect", "symmetric")],
        keeps_info=_never,
        pays=_never,
    ),
    "resize": Kernel(
        arguments.resize,
        [(size, method) for size in ((17, 31), (45, 11)) for method in range(6)],
        pays=_argument_is_not(_NEAREST, 1, "resample"),
    ),
    "warp": Kernel(
        arguments.transform,
        [((35, 28), 0, matrix, method) for matrix in _MATRICES for method in (0, 2, 3)],
        pays=_argument_is_not(_NEAREST, 3, "resample", _NEAREST),
    ),
    "rotate": Kernel(
        arguments.rotate,
        [(17.5,), (-45, 2, True), (200.1, 3, False, (3, 20)), (_ROUND_ANGLE, 2, True)],
        pays=_argument_is_not(_NEAREST, 1, "resample", _NEAREST),
    ),
    "box_blur": Kernel(
        arguments.box_blur, [(ImageFilter.GaussianBlur(sigma),) for sigma in (0.3, 1.7, 4.4)]
    ),
    "brightness": Kernel(arguments.brightness, _FACTORS, keeps_info=_never),
    "contrast": Kernel(arguments.contrast, _FACTORS, keeps_info=_never),
    "saturation": Kernel(arguments.saturation, _FACTORS),
    "sharpness": Kernel(arguments.sharpness, _FACTORS),
    "hue": Kernel(arguments.hue, [(-0.31,), (0.0,), (0.13,)], keeps_info=_never),
    "grey": Kernel(
        arguments.grey,
        [(1,), (3,)],
        keeps_info=_argument_is_not(3, 0, "num_output_channels"),
        pays=_never,
    ),
    "equalize": Kernel(arguments.equalize),
    "autocontrast": Kernel(arguments.autocontrast),
    "invert": Kernel(arguments.invert),
    "posterize": Kernel(arguments.posterize, [(3,)]),
    "solarize": Kernel(arguments.solarize, [(100,), (170.5,)]),
    "solarize_add": Kernel(arguments.solarize_add, [(110,)]),
    "blur": Kernel(partial(arguments.blur, V1), _BLURS, keeps_info=_never),
}
V2_BLUR = Kernel(partial(arguments.blur, V2), _BLURS, keeps_info=_never)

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
    ours.info = image.info if kernel.keeps_info(trial, {}) else {}
    try:
        return bool(ours == original(image, *trial))
    except Exception:
        return False
