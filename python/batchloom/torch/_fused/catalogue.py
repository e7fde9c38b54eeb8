"""The transforms that we know, in torchvision's two versions and in timm, and the way for each."""

from collections.abc import Callable, Hashable
from functools import partial
from importlib import import_module
from typing import Any

from PIL import Image
from torchvision import transforms as v1
from torchvision.transforms import v2

from batchloom.torch._fused import shortcuts
from batchloom.torch._fused.canvas import Canvas
from batchloom.torch._fused.kernels import DECLINED, KERNELS
from batchloom.torch._fused.originals import is_original
from batchloom.torch._fused.routines import CONVERTERS, OF_VALUES, SEQUENCES, compose, has_steps
from batchloom.torch._fused.shortcuts import twin
from batchloom.torch._fused.steps import (
    WAYS,
    Run,
    Way,
    advance,
    call,
    has_usual_numbers,
    passes,
    real,
)
from batchloom.torch._fused.tensors import Conversion, dtype_settings, normalize_settings

TIMM = "timm.data.auto_augment"

_HOMES = "torchvision.", "timm."
_ALWAYS = "CenterCrop ColorJitter GaussianBlur Grayscale Pad RandomAffine RandomCrop"
_ALWAYS += " RandomResizedCrop RandomRotation Resize"
_BY_CHANCE = "RandomAdjustSharpness RandomAutocontrast RandomEqualize RandomGrayscale RandomInvert"
_BY_CHANCE += " RandomHorizontalFlip RandomPosterize RandomSolarize RandomVerticalFlip"
_POLICIES = "AutoAugment RandAugment TrivialAugmentWide"
_IN_TIMM = "CenterCropOrPad RandomCropOrPad RandomResizedCropAndInterpolation ResizeKeepRatio"
_TIMMS_FUNCTIONS = {  # with our kernel's name. Its others call Pillow where we have a seam.
    **{name: name for name in ("brightness", "contrast", "sharpness", "equalize", "invert")},
    **{name: name for name in ("posterize", "solarize", "solarize_add")},
    **{"color": "saturation", "auto_contrast": "autocontrast"},
}


def learn_v1() -> None:
    _learn_both_versions(v1)
    _learn(v1, f"{_ALWAYS} {_BY_CHANCE}")
    _learn(v1, "RandAugment TrivialAugmentWide", shortcuts.policy, trial=())
    _learn(v1, "AutoAugment", shortcuts.auto_augment, trial=())
    _learn(v1, "ColorJitter", shortcuts.color_jitter, trial=(0.4, 0.4))
    _learn(v1, "GaussianBlur", shortcuts.gaussian_blur, trial=([3, 5],))


def learn_v2() -> None:
    _learn_both_versions(v2)
    CONVERTERS.update(_learn(v2, "ToImage", Conversion))
    _learn_of_values(v2, "ToDtype", dtype_settings)
    _learn_of_values(v2, "ToPureTensor", lambda _: None)
    _learn(v2, "Identity", lambda _, canvas: canvas)
    always = partial(_in_v2, shortcuts.v2_transform, partial(v2.ColorJitter, 0.4, 0.4))
    by_chance = partial(_in_v2, shortcuts.v2_random_transform, v2.RandomHorizontalFlip)
    _learn(v2, f"{_ALWAYS} RandomResize RandomShortestSize ScaleJitter", always)
    _learn(v2, f"{_BY_CHANCE} RandomZoomOut", by_chance)
    _learn(v2, _POLICIES, partial(_in_v2, call, None))


def learn_timm() -> None:
    transforms, policies = import_module("timm.data.transforms"), import_module(TIMM)
    _learn(transforms, _IN_TIMM)
    CONVERTERS.update(_learn(transforms, "MaybeToTensor MaybePILToTensor", Conversion))
    _learn(policies, "AugmentOp", _timms_operation)
    _learn(policies, "RandAugment", partial(_choose, "ops"), needs_canvas=False)
    _learn(policies, "AutoAugment", _timms_policy, needs_canvas=False)
    _learn(import_module("timm.data.random_erasing"), "RandomErasing", _erase, needs_canvas=False)


def _learn_both_versions(version: Any) -> None:
    _learn(version, "Compose", _compose, needs_canvas=False)
    containers = "RandomApply RandomChoice RandomOrder"
    _learn(version, containers, partial(_choose, "transforms"), needs_canvas=False)
    CONVERTERS.update(_learn(version, "ToTensor PILToTensor", Conversion))
    _learn_of_values(version, "Normalize", normalize_settings)
    _learn_of_values(version, "ConvertImageDtype", dtype_settings)
    _learn(version, "RandomErasing", _erase, needs_canvas=False)


def _learn(
    home: Any,
    names: str,
    run: Run = call,
    *,
    needs_canvas: bool = True,
    trial: tuple[Any, ...] | None = None,
) -> list[type]:
    """Returns the classes, of which this version of the library may lack some."""
    found = [getattr(home, name, None) for name in names.split()]
    kinds = [
        each for each in found if isinstance(each, type) and each.__module__.startswith(_HOMES)
    ]
    for kind in kinds:
        make = None if trial is None else partial(kind, *trial)
        WAYS[kind] = Way(kind, run, needs_canvas=needs_canvas, trial=make)
    return kinds


def _learn_of_values(home: Any, name: str, settings_of: Callable[[Any], Hashable]) -> None:
    OF_VALUES.update(_learn(home, name, partial(_go_on, settings_of), needs_canvas=False))


def _compose(step: Any, image: Any) -> Any:
    return compose(step.transforms, image) if has_steps(step) else step(real(image))


def _choose(attribute: str, step: Any, image: Any) -> Any:
    """The container's own code picks among its steps, and calls them through `advance`."""
    inner = getattr(step, attribute)
    if type(inner) not in SEQUENCES:
        return step(real(image))
    image = image if type(image) is Canvas else real(image)
    return twin(step, **{attribute: [partial(advance, each) for each in inner]})(image)


def _in_v2(run: Run, trial: Callable[[], Any] | None, step: Any, canvas: Canvas) -> Any:
    """v2 may look its fill up by the image's class, which a canvas would get wrong."""
    fill = step.__dict__.get("_fill")
    if fill is not None and (len(fill) > 1 or "others" not in fill):
        return step(canvas.real())
    may = (
        trial is not None
        and has_usual_numbers()
        and passes(run, trial)
        and Image.Image in step._transformed_types
    )
    return run(step, canvas) if may else step(canvas)


def _go_on(settings_of: Callable[[Any], Hashable], step: Any, image: Any) -> Any:
    if type(image) is Conversion:
        try:
            image.add(step, settings_of(step))
        except (*DECLINED, RuntimeError):
            pass
        else:
            return image
    return step(real(image))


def _erase(step: Any, image: Any) -> Any:
    """Nothing else refers to a tensor that we have just painted, so it need not be copied."""
    return (
        twin(step, inplace=True)(image.real()) if type(image) is Conversion else step(real(image))
    )


def _timms_policy(step: Any, image: Any) -> Any:
    policy = [[partial(advance, each) for each in operations] for operations in step.policy]
    return twin(step, policy=policy)(image if type(image) is Canvas else real(image))


def _timms_operation(step: Any, canvas: Canvas) -> Any:
    function = step.aug_fn
    name = getattr(function, "__name__", "")
    if not is_original(function, name):
        return step(canvas.real())
    if name not in _TIMMS_FUNCTIONS:
        return step(canvas)

    def record(image: Canvas, *given: Any, **unused: Any) -> Image.Image:
        kernel = KERNELS[_TIMMS_FUNCTIONS[name]]
        return image.then(kernel, function, given) or function(image, *given, **unused)

    return twin(step, aug_fn=record)(canvas)
