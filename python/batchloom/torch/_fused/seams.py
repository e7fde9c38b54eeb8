"""Our functions in torchvision and Pillow. They are there only while some thread is fetching."""

import os
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial, wraps
from operator import setitem
from typing import Any

import torch
from PIL import Image
from torchvision import transforms as v1
from torchvision.transforms import _functional_tensor, functional, v2

from batchloom._util.origins import is_defined_in
from batchloom.torch._fused import catalogue
from batchloom.torch._fused.canvas import Canvas, canvas_for
from batchloom.torch._fused.kernels import KERNELS, PLACES, V2_BLUR, Function, Kernel
from batchloom.torch._fused.routines import compose, has_steps
from batchloom.torch._fused.steps import real
from batchloom.torch._fused.tally import thread
from batchloom.torch._fused.tensors import Conversion

_LEAST_PIXELS = 128 * 128  # for one operation to pay for its own trip to C++
_CONTIGUOUS = torch.contiguous_format


class Seams:
    """A context in which the seams are in place. Threads that do not fetch go straight through."""

    def __init__(self) -> None:
        catalogue.learn_v1()
        self._seams = list(_in_v1())
        with suppress(AttributeError):  # a release with other insides
            self._seams += list(_in_v2())
            catalogue.learn_v2()
        self._awaits_timm = True
        self._lock = threading.Lock()
        self._threads: list[int] = []  # that are inside, once for each time
        self.follow_imports()
        os.register_at_fork(after_in_child=self._after_fork)

    def __enter__(self) -> None:
        self.follow_imports()
        with self._lock:
            self._threads.append(threading.get_ident())
            for seam in self._seams:
                seam.put()

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._threads.remove(threading.get_ident())
            self._remove_if_idle()

    def follow_imports(self) -> None:
        if self._awaits_timm and catalogue.TIMM in sys.modules:
            self._awaits_timm = False
            with suppress(ImportError, AttributeError):
                catalogue.learn_timm()

    def _remove_if_idle(self) -> None:
        if not self._threads:
            for seam in self._seams:
                seam.remove()

    def _after_fork(self) -> None:
        """The other threads are gone, and one of them may have held the lock."""
        self._lock = threading.Lock()
        self._threads = [each for each in self._threads if each == threading.get_ident()]
        self._remove_if_idle()


class _Seam:
    """One function of a module, a class or a dict. `ours` is given the original first."""

    def __init__(self, owner: Any, key: Any, ours: Function) -> None:
        self._functions: Mapping[Any, Any] = owner if type(owner) is dict else vars(owner)
        self._set = partial(setitem if type(owner) is dict else setattr, owner, key)
        self._key, self._ours = key, ours
        self._original: Any = object()
        self._gate: Any = object()

    def put(self) -> None:
        found: Any = self._functions.get(self._key)
        if found is not self._original:
            if not is_defined_in(found, "PIL", "torchvision"):  # our gate, or a program's function
                return
            if isinstance(self._key, str) and found.__name__ != self._key:
                return
            self._original, self._gate = found, _gated(found, self._ours)
        self._set(self._gate)

    def remove(self) -> None:
        """If a program has wrapped the gate meanwhile, it stays, and only passes calls on."""
        if self._functions.get(self._key) is self._gate:
            self._set(self._original)


def _gated(original: Function, ours: Function) -> Function:
    @wraps(original)
    def gate(*given: Any, **options: Any) -> Any:
        if thread.tally is None or not given:
            return original(*given, **options)
        return ours(original, given, options)

    vars(gate)["__prepare_scriptable__"] = lambda: original  # for `torch.jit.script`
    return gate


def _in_v1() -> Iterator[_Seam]:
    yield _Seam(v1.Compose, "__call__", _compose)
    yield _Seam(v1.ToTensor, "__call__", _to_tensor)
    yield _Seam(_functional_tensor, "gaussian_blur", _blur_tensor)
    for name, (owner, attribute) in PLACES.items():
        yield _Seam(owner, attribute, partial(_operate, KERNELS[name]))


def _in_v2() -> Iterator[_Seam]:
    """v2's functions look their kernels up in tables, which hold some of v1's."""
    yield _Seam(v2.Compose, "forward", _compose)
    ours = {(home.__name__, attribute): KERNELS[name] for name, (home, attribute) in PLACES.items()}
    for function, table in v2.functional._utils._KERNEL_REGISTRY.items():
        theirs = table.get(Image.Image)
        kernel = ours.get((getattr(theirs, "__module__", ""), getattr(theirs, "__name__", "")))
        kernel = V2_BLUR if function is v2.functional.gaussian_blur else kernel
        if kernel is not None:
            yield _Seam(table, Image.Image, partial(_operate, kernel))


def _compose(original: Function, given: tuple[Any, ...], options: dict[str, Any]) -> Any:
    if len(given) != 2 or options or not has_steps(given[0]):
        return original(*given, **options)
    return real(compose(given[0].transforms, given[1]))


def _to_tensor(original: Function, given: tuple[Any, ...], options: dict[str, Any]) -> Any:
    """Stands in for a `ToTensor` that is not in a `Compose`."""
    if len(given) != 2 or options or type(given[0]) is not v1.ToTensor:
        return original(*given, **options)
    canvas = canvas_for(given[1])
    return original(*given) if canvas is None else real(Conversion(given[0], canvas))


def _operate(
    kernel: Kernel, original: Function, given: tuple[Any, ...], options: dict[str, Any]
) -> Any:
    """Records a call on a canvas. On a real image, it is painted at once."""
    image, rest = given[0], given[1:]
    if type(image) is Canvas:
        return image.then(kernel, original, rest, options) or original(*given, **options)
    is_large = isinstance(image, Image.Image) and image.width * image.height >= _LEAST_PIXELS
    if is_large and kernel.pays(rest, options):
        canvas = canvas_for(image)
        if result := canvas and canvas.then(kernel, original, rest, options):
            return result.real()
    return original(*given, **options)


def _blur_tensor(original: Function, given: tuple[Any, ...], options: dict[str, Any]) -> Any:
    """v1's `gaussian_blur` has no function of its own for images: it passes their bytes here."""
    if _is_from_pillow(given[0]) and (canvas := canvas_for(functional.to_pil_image(given[0]))):
        result = canvas.then(KERNELS["blur"], functional.gaussian_blur, given[1:], options)
        if result is not None:
            return functional.pil_to_tensor(result.real()).clone(memory_format=_CONTIGUOUS)
    return original(*given, **options)


def _is_from_pillow(tensor: Any) -> bool:
    """Whether it is laid out as `pil_to_tensor` does it, so that torch would sum it alike."""
    if type(tensor) is not torch.Tensor or tensor.dtype is not torch.uint8 or tensor.ndim != 3:
        return False
    channels, height, width = tensor.shape
    laid_out = tensor.stride() == (1, width * channels, channels) and min(height, width) > 1
    return tensor.is_cpu and laid_out and channels in (1, 3)
