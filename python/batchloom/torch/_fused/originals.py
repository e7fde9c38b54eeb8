"""Noticing that a program has replaced a function whose work we do without calling it."""

import sys
from collections.abc import Callable, Iterable
from functools import partial
from operator import attrgetter
from typing import Any

from PIL import Image, ImageEnhance, ImageFilter, ImageOps
from torchvision.transforms import _functional_pil, _functional_tensor, functional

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
]
_BYPASSED_IN_V2 = "erase normalize pil_to_tensor to_dtype to_image"
V2 = "torchvision.transforms.v2"


def is_original(function: Any, name: str) -> bool:
    """Whether this is what a library, or one of our seams, has put under that name."""
    # A method may be known by another name, as `Module.__call__` is.
    named = name.startswith("__") or getattr(function, "__name__", None) == name
    return named and is_defined_in(function, *_LIBRARIES)


class Originals:
    """Functions of some modules or classes. Quick to check for as long as none changes."""

    def __init__(self) -> None:
        self._places: list[tuple[Any, str]] = []
        self._readers: list[Callable[[], object]] = []
        self._seen: tuple[object, str | None] = None, None

    def watch(self, owner: Any, names: Iterable[str]) -> None:
        """Names that this version of the library lacks are passed over."""
        if names := [name for name in names if hasattr(owner, name.partition(".")[0])]:
            self._places += [(owner, name) for name in names]
            self._readers.append(partial(attrgetter(*names), owner))

    def refusal(self) -> str | None:
        try:
            now = [read() for read in self._readers]
        except AttributeError as error:
            return str(error)
        if now != self._seen[0]:
            self._seen = now, self._first_replaced()
        return self._seen[1]

    def _first_replaced(self) -> str | None:
        for owner, name in self._places:
            if not is_original(attrgetter(name)(owner), name.rpartition(".")[2]):
                return f"{owner.__name__}.{name} has been replaced"
        return None


bypassed = Originals()
for _owner, _names in _BYPASSED:
    bypassed.watch(_owner, _names.split())


def watch_v2() -> None:
    bypassed.watch(sys.modules[V2].functional, _BYPASSED_IN_V2.split())
