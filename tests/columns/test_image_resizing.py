"""Resizing, padding, random boxes, layouts and dtypes."""

import hashlib
import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import batchloom as bl
from layouts import laid_out
from pictures import Image, batches_of, centre, crops, encoded, needs_pillow_13, photo
from support import assert_same, chi_square_score

FILTERS = {"nearest": Image.NEAREST, "bilinear": Image.BILINEAR, "bicubic": Image.BICUBIC}

sides = st.integers(1, 24) | st.integers(60, 140)
sizes = st.tuples(sides, sides)


def noise(*shape):
    return np.random.RandomState(0).randint(256, size=shape).astype("u1")


def by_pillow(image, size, interpolation):
    planes = [Image.fromarray(np.ascontiguousarray(p)) for p in np.moveaxis(image, 2, 0)]
    return np.dstack([plane.resize(size[::-1], FILTERS[interpolation]) for plane in planes])


def boxes(height, width, count, **options):
    """Top, left, height and width of random boxes, read off crops that enlarge every pixel."""
    places = np.indices((height, width), "u1").transpose(1, 2, 0)
    source = np.broadcast_to(places, (count, *places.shape))
    options = {"crop": "random_resized", "interpolation": "nearest", **options}
    found = crops(source, size=(height, width), **options).astype(int)
    first, last = found.min((2, 3)), found.max((2, 3))
    return np.c_[first, last - first + 1]


@needs_pillow_13
@given(sizes, st.integers(1, 4), sides | sizes, sizes, st.sampled_from([*FILTERS]), st.data())
def test_a_resized_centre_equals_pillows(shape, channels, resize, size, interpolation, data):
    images = data.draw(laid_out((1, *shape, channels), "u1"))
    to = resize if isinstance(resize, tuple) else tuple(int(resize * n / min(shape)) for n in shape)
    expected = centre(by_pillow(images[0], to, interpolation), size)
    assert_same(crops(images, size=size, resize=resize, interpolation=interpolation)[0], expected)


@needs_pillow_13
@pytest.mark.parametrize("interpolation", FILTERS)
@pytest.mark.parametrize("shape", [(150, 200), (250, 90), (20, 30)])
def test_a_random_box_is_resized_as_by_pillow(shape, interpolation):
    image, size = noise(*shape, 3), (48, 67)
    options = {"size": size, "crop": "random_resized", "interpolation": interpolation}
    found = crops(np.broadcast_to(image, (20, *image.shape)), **options)
    for crop, (top, left, height, width) in zip(found, boxes(*shape, 20), strict=True):
        box = image[top : top + height, left : left + width]
        assert_same(crop, by_pillow(box, size, interpolation).transpose(2, 0, 1))


@needs_pillow_13
@pytest.mark.parametrize("interpolation", FILTERS)
@pytest.mark.parametrize("dtype", ["uint16", "int32", "float32"])
def test_wide_samples_are_resized_as_by_pillow(dtype, interpolation):
    image = Image.fromarray((noise(37, 50) * 99.5 + 9000).astype(dtype))
    for size in [(74, 20), (9, 75)]:
        options = {"size": size, "resize": size, "interpolation": interpolation, "dtype": dtype}
        found = crops([encoded(image, "TIFF")], mode="raw", **options)
        assert_same(found[0, 0], np.asarray(image.resize(size[::-1], FILTERS[interpolation])))


def digests():
    images = np.broadcast_to(noise(100, 130, 3), (40, 100, 130, 3))
    recipes = [
        {"crop": "random_resized", "flip": True},
        {"crop": "random_resized", "interpolation": "bicubic", "view": 3, "ratio": (0.2, 5)},
        {"crop": "random", "resize": 150, "padding": 9, "interpolation": "nearest"},
        {"resize": (40, 170), "mode": "L", "dtype": "float16", "mean": 0.4, "std": 0.3},
    ]
    found = [crops(images, size=(56, 70), **recipe) for recipe in recipes]
    return [hashlib.sha256(each).hexdigest()[:12] for each in found]


@pytest.mark.parametrize("simd", ["baseline", "avx2", "avx512"])
def test_a_seed_keeps_its_pixels_on_every_processor(simd):
    path = os.pathsep.join(sys.path)
    found = subprocess.run(
        [sys.executable, "-c", f"import {__name__} as own; print(*own.digests())"],
        env={**os.environ, "BATCHLOOM_SIMD": simd, "PYTHONPATH": path},
        capture_output=True,
        text=True,
        check=True,
    )
    assert found.stdout.split() == ["a51e9ffc7596", "aea15b84b455", "76d23e830d0e", "d13bb6b22578"]


def test_random_boxes_have_torchvisions_distribution():
    top, left, height, width = boxes(100, 100, 3000, scale=(0.2, 0.5), ratio=(0.5, 2)).T
    shares = [
        (height * width / 100**2 - 0.2) / 0.3,
        np.log(2 * width / height) / np.log(4),
        (top + 0.5) / (101 - height),
        (left + 0.5) / (101 - width),
    ]
    for share in shares:
        assert -0.05 < share.min() < share.max() < 1.05
        assert abs(chi_square_score(np.histogram(share.clip(0, 1), 5, (0, 1))[0], 600)) < 4
    assert np.abs(np.corrcoef(shares) - np.eye(4)).max() < 0.08


@pytest.mark.parametrize(("shape", "box"), [((6, 200), [0, 96, 6, 8]), ((200, 6), [96, 0, 8, 6])])
def test_if_no_box_fits_the_centre_is_taken(shape, box):
    assert boxes(*shape, 5, scale=(0.9, 1)).tolist() == [box] * 5


@pytest.mark.parametrize("padding", [1, 4])
def test_padding_is_a_black_border(padding):
    images = noise(500, 3, 4, 3)
    bordered = np.pad(images, [(0, 0), (padding,) * 2, (padding,) * 2, (0, 0)])
    options = {"size": (3, 4), "crop": "random", "flip": True, "dtype": "float32", "mean": 0.5}
    assert_same(crops(images, padding=padding, **options), crops(bordered, **options))


@pytest.mark.parametrize(
    "geometry",
    [{"crop": "random_resized"}, {"crop": "random", "resize": 50, "padding": 60}, {"resize": 33}],
)
def test_a_mask_moves_with_its_image_and_another_view_does_not(geometry):
    classes = np.kron(noise(4, 5) % 5, np.ones((16, 16), "u1"))
    mask = Image.fromarray(classes).convert("P")
    options = {"size": 32, "flip": True, "dtype": "int64", **geometry}
    image = bl.Images([encoded(Image.fromarray(classes * 50), quality=100)] * 30, **options)
    data = {
        "image": image,
        "mask": bl.Images([encoded(mask, "PNG")] * 30, mode="raw", **options),
        "other": image.replace(view=1),
    }
    (batch,) = bl.Loader(data, bl.Shuffled(30))
    assert set(np.unique(batch["mask"])) <= set(range(5))
    assert np.mean(batch["image"] == 50 * batch["mask"]) > 0.8  # but for blended borders
    assert_same(batches_of(image.replace(interpolation="nearest"))[:, :1], 50 * batch["mask"])
    assert (batch["image"] != batch["other"]).any()


@pytest.mark.parametrize("channels", [1, 3, 4])
@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16", "uint8", "uint16", "int64"])
def test_dtypes_and_channels_last(dtype, channels):
    torch = pytest.importorskip("torch")
    levels = {"mean": [0.1, 0.5, 0.3, 2][:channels], "std": 0.27} if "float" in dtype else {}
    options = {"size": (70, 45), "crop": "random", "flip": True, "padding": 3, **levels}
    images = bl.Images(noise(6, 70, 45, channels), dtype="f4" if levels else "u1", **options)
    expected = torch.from_numpy(batches_of(images)).to(getattr(torch, dtype))
    for last in (False, True):
        column = images.replace(dtype=dtype, channels_last=last)
        (batch,) = bl.Loader({"x": column}, bl.Sequential(6), to="torch")
        assert batch["x"].dtype == expected.dtype
        assert torch.equal(batch["x"], expected.movedim(1, 3) if last else expected)


def test_a_row_longer_than_the_writers_buffer():
    images = noise(1, 2, 3000, 3)
    assert_same(crops(images, size=(3, 3010))[0], centre(images[0], (3, 3010)))


def test_a_crop_that_cannot_move_warns():
    pixels, files = noise(2, 32, 32, 3), [encoded(photo(32, 32), "PNG")] * 2
    for source, options in [(pixels, {}), (files, {}), (noise(2, 9, 9, 3), {"resize": 32})]:
        with pytest.warns(UserWarning, match="cannot move.* padding=4") as caught:
            bl.Images(source, size=32, crop="random", **options)
        assert caught[0].filename == __file__
        images = bl.Images(source, size=32, crop="random", padding=4, **options)
        with pytest.warns(UserWarning, match="cannot move"):
            images.replace(padding=0)
    bl.Images([*files, encoded(photo(32, 33), "PNG")], size=32, crop="random")


@pytest.mark.parametrize("kind", ["JPEG", "PNG", None])
def test_the_pixel_limit_holds_after_resizing(kind):
    source = [encoded(photo(2, 300), kind)] if kind else noise(1, 2, 300, 3)
    crops(source, size=4, resize=10, max_pixels=15_000)
    with pytest.raises(OSError, match="image 0 of column 'x': once resized, 1500 by 10 is over"):
        crops(source, size=4, resize=10, max_pixels=14_999)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"resize": 0}, "resize must be at least 1"),
        ({"resize": (1, 2, 3)}, r"resize must be a number or \(height, width\)"),
        ({"resize": 20_000}, "resize=20000 is over max_pixels"),
        ({"crop": "random_resized", "size": 20_000}, "size=.* is over max_pixels"),
        ({"crop": "random_resized", "resize": 8}, "resize does not go with crop='random_resized'"),
        ({"crop": "random_resized", "padding": 1}, "padding does not go with"),
        ({"crop": "random_resized", "scale": (8, 100)}, "scale is a share of the area"),
        ({"scale": (0.5, 1)}, "scale does not go with crop='center'"),
        ({"ratio": (2, 1)}, "ratio must be positive, finite and in rising order"),
        ({"ratio": (0, 1)}, "ratio must be positive"),
        ({"scale": (0.1, np.nan)}, "scale must be positive"),
        ({"scale": 0.5}, "scale must be two numbers"),
        ({"padding": -1}, "padding must be at least 0"),
        ({"interpolation": "area"}, "one of 'bilinear', 'bicubic', 'nearest'"),
        ({"mode": "RGBA"}, "one of 'RGB', 'L', 'raw'"),
        ({"mode": "L"}, "needs 1, 3 or 4 channels, but the array has 2"),
        ({"dtype": "float64"}, "dtype must be one of"),
        ({"cache_bytes": -1}, "cache_bytes must be at least 0"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        bl.Images(noise(1, 4, 4, 2), **{"size": 2, **options})
