"""Readers of the transforms that change the values of pixels."""

from collections.abc import Callable
from functools import partial
from typing import Any

from batchloom._arrays.keepalive import ChangeCheck
from batchloom._core import Effect, Step
from batchloom.torch._fused.blur import V1, blur_weights, sums_in_order
from batchloom.torch._recognise.spec import Unsupported
from batchloom.torch._recognise.vision import options
from batchloom.torch._recognise.vision.builder import Builder, Read, chance_below, dialect_of
from batchloom.torch._recognise.vision.palette import PaletteMaker

_MOST = 1e6  # of a factor or a threshold
_JITTERS = {
    "brightness": (0, _MOST),
    "contrast": (0, _MOST),
    "saturation": (0, _MOST),
    "hue": (-0.5, 0.5),
}


def _keep(builder: Builder, transform: Any) -> None:
    if not builder.optional:
        builder.palette.apply(transform)


def _convert(builder: Builder, transform: Any) -> None:
    if builder.optional:
        raise Unsupported("is inside a RandomApply or a RandomChoice")
    if builder.noisy:
        raise Unsupported("comes after RandomErasing with value='random'")
    builder.palette.apply(transform)


def _normalize(builder: Builder, transform: Any) -> None:
    options.require_per_channel("mean", transform.mean)
    options.require_per_channel("std", transform.std)
    _convert(builder, transform)


def _color_jitter(builder: Builder, transform: Any) -> None:
    factors = {
        name: options.bounds(name, value, *limits)
        for name, limits in _JITTERS.items()
        if (value := getattr(transform, name)) is not None
    }
    builder.require_kernels(*factors)
    builder.add_random(Step.color_jitter([factors.get(name) for name in _JITTERS]))


def _grayscale(builder: Builder, transform: Any) -> None:
    channels = transform.num_output_channels
    if type(channels) is not int or channels not in (1, 3):
        raise Unsupported(f"has num_output_channels={channels!r}, not 1 or 3")
    builder.require_kernels("grey")
    builder.add(Step.effect(Effect.grey(channels)))
    if channels != builder.channels:
        if builder.optional:
            raise Unsupported("changes the number of channels of only some images")
        builder.channels, builder.palette = channels, PaletteMaker(channels)


def _random_grayscale(builder: Builder, transform: Any) -> None:
    builder.require_kernels("grey")
    grey = Step.effect(Effect.grey(builder.channels))
    builder.add_random(Step.random_apply(chance_below(transform.p), [grey]))


def _gaussian_blur(builder: Builder, transform: Any) -> None:
    columns, rows = options.lengths("kernel_size", transform.kernel_size, (2,), 1)
    height, width = builder.size or (rows, columns)
    if columns % 2 == 0 or rows % 2 == 0 or rows >= 2 * height or columns >= 2 * width:
        raise Unsupported(f"has kernel_size={transform.kernel_size}, which is even or too large")
    sigma = options.bounds("sigma", transform.sigma, 1e-6, _MOST)
    builder.require_kernels("blur")
    blur_weights(columns, sigma[0], dialect_of(transform))  # so that it fails now, if ever
    in_order = ChangeCheck.of(partial(sums_in_order, builder.channels, (columns, rows)))
    if not in_order.expected:
        raise Unsupported("is added up by torch in another order than by C++")
    builder.recognition.checks.append(in_order)
    builder.add_random(Step.random_blur((rows, columns), sigma, dialect_of(transform)))


def _sometimes(kernel: str, effect_of: Callable[[Any], Effect]) -> Read:
    """The reader of a transform that has one fixed effect, and a chance `p`."""

    def read(builder: Builder, transform: Any) -> None:
        builder.require_kernels(kernel)
        chance = chance_below(transform.p)
        if dialect_of(transform) == V1:  # where these compare Python's floats
            chance = float(transform.p)
        builder.add_random(Step.random_apply(chance, [Step.effect(effect_of(transform))]))

    return read


def _posterize(transform: Any) -> Effect:
    return Effect.posterize(options.whole("bits", transform.bits, 1, 8))


def _solarize(transform: Any) -> Effect:
    return Effect.solarize(options.number("threshold", transform.threshold, -_MOST, _MOST))


def _sharpness(transform: Any) -> Effect:
    factor = options.number("sharpness_factor", transform.sharpness_factor, 0, _MOST)
    return Effect.sharpness(factor)


READERS: dict[str, Read] = {
    "Identity": _keep,
    "ToPureTensor": _keep,
    "ToTensor": _convert,
    "PILToTensor": _convert,
    "ToImage": _convert,
    "ToDtype": _convert,
    "ConvertImageDtype": _convert,
    "Normalize": _normalize,
    "ColorJitter": _color_jitter,
    "Grayscale": _grayscale,
    "RandomGrayscale": _random_grayscale,
    "GaussianBlur": _gaussian_blur,
    "RandomInvert": _sometimes("invert", lambda _: Effect.solarize(0)),
    "RandomEqualize": _sometimes("equalize", lambda _: Effect.equalize()),
    "RandomAutocontrast": _sometimes("autocontrast", lambda _: Effect.autocontrast()),
    "RandomPosterize": _sometimes("posterize", _posterize),
    "RandomSolarize": _sometimes("solarize", _solarize),
    "RandomAdjustSharpness": _sometimes("sharpness", _sharpness),
}
