"""The kernels of the augmentations give Pillow's very pixels, on every processor."""

import os
import sys

import numpy as np
import pytest

from batchloom._core import Effect
from pictures import Image, photo
from support import run_python

ImageEnhance = pytest.importorskip("PIL.ImageEnhance")
ImageFilter = pytest.importorskip("PIL.ImageFilter")
ImageOps = pytest.importorskip("PIL.ImageOps")

FILTERS = [Image.NEAREST, Image.BILINEAR, Image.BICUBIC]  # as C++ numbers them


def picture(rng):
    """Noise or a photograph, grey or in colour, and often of few levels or an awkward size."""
    height, width = (int(rng.integers(1, rng.choice([5, 40, 100]))) for _ in range(2))
    if rng.random() < 0.5:
        low = rng.choice([0, 0, 100, 250])
        image = Image.fromarray(rng.integers(low, 256, (height, width, 3), np.uint8))
    else:
        image = Image.fromarray(np.asarray(photo(100, 100, rng.integers(9)))[:height, :width])
    return image.convert("L") if rng.random() < 0.3 else image


def applied(effect, image):
    return effect.apply(np.atleast_3d(np.asarray(image)))


def shifted_hue(image, shift):
    if image.mode == "L":
        return image
    hue, *others = image.convert("HSV").split()
    return Image.merge("HSV", [hue.point(lambda h: (h + shift) % 256), *others]).convert("RGB")


def enhancement(name, enhancer):
    def case(image, rng):
        factor = rng.choice([0, 1, 0.5, 1.9, 300, *rng.uniform(-0.5, 2.5, 8)])
        return getattr(Effect, name)(factor), enhancer(image).enhance(factor)

    return case


def hue(image, rng):
    shift = int(rng.integers(-128, 128))
    return Effect.hue(shift), shifted_hue(image, shift)


def grey(image, rng):
    mode = str(rng.choice(["L", "RGB"]))
    return Effect.grey(len(mode)), image.convert("L").convert(mode)


def posterize(image, rng):
    bits = int(rng.integers(1, 9))
    return Effect.posterize(bits), ImageOps.posterize(image, bits)


def solarize(image, rng):
    threshold = rng.choice([-3, 0, 128, 255, 255.5, 256, 1e30, *rng.uniform(0, 256, 5)])
    return Effect.solarize(threshold), ImageOps.solarize(image, threshold)


def solarize_add(image, rng):
    amount, threshold = rng.integers(256, size=2).tolist()
    added = image.point(lambda level: min(level + amount, 255) if level < threshold else level)
    return Effect.solarize_add(amount, threshold), added


def box_blur(image, rng):
    sigma = float(rng.choice([0, 1, 2, rng.uniform(2, 60), *rng.uniform(0.05, 2, 5)]))
    return Effect.box_blur(sigma), image.filter(ImageFilter.GaussianBlur(sigma))


def resampling(image, rng):
    """The last arguments of a warp: ours, and Pillow's."""
    number, fill = int(rng.integers(3)), tuple(rng.integers(256, size=3).tolist())
    return (number, fill), {"resample": FILTERS[number], "fillcolor": fill[: len(image.mode)]}


def warp(image, rng):
    matrix = np.array([1.0, 0, 0, 0, 1, 0])
    moved = rng.random(6) < rng.choice([0.2, 0.5, 1])
    matrix += moved * rng.normal(size=6) * [0.3, 0.3, 5, 0.3, 0.3, 5]
    matrix = matrix.round(rng.choice([0, 1, 15]))  # so that places fall on borders
    if rng.random() < 0.05:
        matrix[rng.integers(6)] = rng.choice([-4e4, 2e3, 1e12])
    size = image.size if rng.random() < 0.7 else tuple(rng.integers(1, 70, 2).tolist())
    ours, pillows = resampling(image, rng)
    expected = image.transform(size, Image.AFFINE, matrix.tolist(), **pillows)
    return Effect.warp(matrix, size[::-1], *ours), expected


def rotate(image, rng):
    degrees = float(rng.choice([45 * rng.integers(-9, 9), rng.uniform(-400, 400), -1e-20]))
    expand = bool(rng.integers(2))
    centre = None if rng.random() < 0.7 else rng.uniform(-5, 50, 2).round(rng.choice(3)).tolist()
    ours, pillows = resampling(image, rng)
    expected = image.rotate(degrees, expand=expand, center=centre, **pillows)
    return Effect.rotate(image.size[::-1], degrees, expand, centre, *ours), expected


CASES = {
    "brightness": enhancement("brightness", ImageEnhance.Brightness),
    "contrast": enhancement("contrast", ImageEnhance.Contrast),
    "saturation": enhancement("saturation", ImageEnhance.Color),
    "sharpness": enhancement("sharpness", ImageEnhance.Sharpness),
    "equalize": lambda image, _: (Effect.equalize(), ImageOps.equalize(image)),
    "autocontrast": lambda image, _: (Effect.autocontrast(), ImageOps.autocontrast(image)),
    **{
        case.__name__: case
        for case in (hue, grey, posterize, solarize, solarize_add, box_blur, warp, rotate)
    },
}


def failures(name, count):
    """The seeds of the random cases that differ."""
    found = []
    for seed in range(count):
        rng = np.random.default_rng(seed)
        image = picture(rng)
        effect, expected = CASES[name](image, rng)
        assert effect.size_after(image.size[::-1]) == expected.size[::-1], (name, seed)
        if not np.array_equal(applied(effect, image), np.atleast_3d(np.asarray(expected))):
            found.append(seed)
    return found


@pytest.mark.parametrize("name", CASES)
def test_an_effect_equals_pillows(name):
    assert not failures(name, 400 if name in ("warp", "rotate") else 80)


@pytest.mark.parametrize("simd", ["baseline", "avx2"])
def test_effects_equal_pillows_with_narrower_vectors(simd):
    script = f"from {__name__} import *; print([n for n in CASES if failures(n, 80)])"
    path = os.pathsep.join(sys.path)
    assert run_python("-c", script, BATCHLOOM_SIMD=simd, PYTHONPATH=path).strip() == "[]"


def test_the_hue_of_every_colour_is_pillows():
    colours = np.arange(2**24, dtype="<u4").view(np.uint8).reshape(4096, 4096, 4)[..., :3]
    image = Image.fromarray(colours)
    assert np.array_equal(applied(Effect.hue(37), image), shifted_hue(image, 37))


@pytest.mark.parametrize(
    ("effect", "rule"),
    [
        (Effect.brightness(np.nan), "must be finite"),
        (Effect.grey(2), "1 or 3 channels"),
        (Effect.posterize(9), "0 to 8 bits"),
        (Effect.solarize_add(-1, 128), "0 to 255"),
        (Effect.box_blur(np.inf), "at most 1000"),
        (Effect.blur([0.5, 0.5], [1]), "odd number"),
        (Effect.blur([1], [1 / 9] * 9), "reach less far"),
        (Effect.warp([1, 0, np.nan, 0, 1, 0], (4, 4), 0, [0] * 3), "must be finite"),
        (Effect.warp([1, 0, 0, 0, 1, 0], (0, 4), 0, [0] * 3), "not be empty"),
        (Effect.warp([1, 0, 0, 0, 1, 0], (10**6, 10**6), 0, [0] * 3), "700 million"),
        (Effect.warp([1, 0, 0, 0, 1, 0], (4, 4), 3, [0] * 3), "nearest, bilinear or bicubic"),
    ],
)
def test_values_out_of_range_are_refused(effect, rule):
    with pytest.raises(ValueError, match=rule):
        effect.apply(np.zeros((4, 4, 3), np.uint8))
