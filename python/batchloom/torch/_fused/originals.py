"""Noticing that a program has replaced or hooked something whose work we do in its place."""

from collections.abc import Callable, Iterable
from functools import partial
from operator import attrgetter
from typing import Any

from PIL import Image, ImageEnhance, ImageFilter, ImageOps
from torch.nn.modules import module
from torchvision.transforms import _functional_pil, _functional_tensor, functional, v2

from batchloom import _core
from batchloom._arrays.keepalive import ChangeCheck
from batchloom._util.origins import is_defined_in

_LIBRARIES = ("PIL", "torch", "torchvision", "timm", "batchloom")
_BYPASSED = [
    (Image, "blend merge new"),
    (Image.Image, "convert crop filter histogram paste point resize rotate transform transpose"),
    (ImageEnhance, "Brightness.enhance Color.enhance Contrast.enhance Sharpness.enhance"),
    (ImageFilter.GaussianBlur, "filter"),
    (ImageOps, "autocontrast equalize expand invert posterize solarize"),
    (functional, "crop get_dimensions hflip pad rotate vflip gaussian_blur to_pil_image"),
    (functional, "convert_image_dtype erase normalize pil_to_tensor to_tensor"),
    (_functional_pil, "crop hflip pad rotate vflip"),
    (_functional_tensor, "convert_image_dtype gaussian_blur normalize"),
    (v2.functional, "erase normalize pil_to_tensor to_dtype to_image"),
]
# A transform that runs on a canvas still calls these. One that has been read into steps does not.
_IN_BOTH = "adjust_brightness adjust_contrast adjust_hue adjust_saturation adjust_sharpness affine"
_IN_BOTH += " autocontrast equalize invert posterize rgb_to_grayscale solarize"
_READ_PAST = [
    (functional, f"{_IN_BOTH} center_crop resize resized_crop"),
    (_functional_pil, "resize"),
    (v2.functional, f"{_IN_BOTH} rotate"),
]

METHODS = (  # of a transform
    *("__call__", "forward", "get_params", "make_params", "transform", "check_inputs"),
    *("_augmentation_space", "_apply_image_or_video_transform", "_needs_transform_list"),
)
_OVERRIDES = frozenset((*METHODS, "_compiled_call_impl", "_transformed_types"))
_GLOBAL_HOOKS, _GLOBAL_PRE_HOOKS = module._global_forward_hooks, module._global_forward_pre_hooks


def has_global_hooks() -> bool:
    return bool(_GLOBAL_HOOKS or _GLOBAL_PRE_HOOKS)


def alteration(transform: Any) -> str | None:
    """What makes this transform run otherwise than the rest of its class."""
    own = transform.__dict__
    if own.get("_forward_hooks") or own.get("_forward_pre_hooks"):
        return f"{type(transform).__name__} has a hook"
    if _GLOBAL_HOOKS or _GLOBAL_PRE_HOOKS:
        return "every module has a forward hook"
    if not own.keys().isdisjoint(_OVERRIDES):
        return f"{type(transform).__name__} has a method of its own"
    return None


def is_original(function: Any, name: str) -> bool:
    """Whether this is what a library, or one of our seams, has put under that name."""
    # A method may be known by another name, as `Module.__call__` is.
    named = name.startswith("__") or getattr(function, "__name__", None) == name
    return named and is_defined_in(function, *_LIBRARIES)


class Originals:
    """Functions of some modules or classes. Quick to check for as long as none changes."""

    def __init__(self, places: Iterable[tuple[Any, str]]) -> None:
        self._places: list[tuple[Any, str]] = []
        self._readers: list[Callable[[], object]] = []
        self._seen: tuple[tuple[ChangeCheck, ...], str | None] = (), None
        for owner, listed in places:  # of which this version of the library may lack some
            names = [name for name in listed.split() if hasattr(owner, name.partition(".")[0])]
            self._places += [(owner, name) for name in names]
            self._readers.append(partial(attrgetter(*names), owner))

    def checks(self) -> tuple[ChangeCheck, ...]:
        """Checks that the functions stay what they are now."""
        return tuple(ChangeCheck.of(read, by_value=True) for read in self._readers)

    def refusal(self) -> str | None:
        if self._seen[0] and not _core.has_changed(self._seen[0]):
            return self._seen[1]
        try:
            self._seen = self.checks(), self._first_replaced()
        except AttributeError as error:
            return str(error)
        return self._seen[1]

    def _first_replaced(self) -> str | None:
        for owner, name in self._places:
            if not is_original(attrgetter(name)(owner), name.rpartition(".")[2]):
                return f"{owner.__name__}.{name} has been replaced"
        return None


bypassed, read_past = Originals(_BYPASSED), Originals(_READ_PAST)
