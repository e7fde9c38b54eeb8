"""`Images(augment=, views=, matrix=)`. Pillow says what each step must give."""

import hashlib
import json
import pickle

import numpy as np
import pytest
from PIL import ImageEnhance, ImageFilter, ImageOps

import batchloom as bl
from batchloom import augment as a
from pictures import Image, batches_of, crops, encoded, photo
from support import assert_same

PHOTO = photo(40, 56)
SIZE = (40, 56)
FILTERS = {"nearest": Image.NEAREST, "bilinear": Image.BILINEAR, "bicubic": Image.BICUBIC}
CROP = {"size": 24, "crop": "random_resized", "flip": True}
EVERY_STEP = [
    a.ColorJitter(0.4, 0.4, 0.4, 0.1, p=0.8),
    a.OneOf([a.GaussianBlur(), a.GaussianBlur(kernel_size=9), a.Sharpness(2)], weights=[1, 2, 1]),
    a.AllOf([a.Rotate(30), a.VerticalFlip()], p=0.5),
    a.Affine(degrees=10, translate=0.1, scale=(0.8, 1.2), shear=5, shear_y=(0, 5)),
    a.OneOf([a.Grayscale(), a.Solarize(), a.Invert(), a.Posterize(4), a.Equalize()], p=0.3),
    a.AutoContrast(p=0.2),
    a.OneOf([a.RandAugment(), a.TrivialAugment(), *map(a.AutoAugment, ["imagenet", "svhn"])]),
    a.Erase(),
    a.Erase(fill="noise"),
]


def copies(image, count):
    return np.broadcast_to(image, (count, *np.shape(image)))


def augmented(steps, count=1, image=PHOTO, **options):
    """Channels last, as Pillow has them."""
    return crops(copies(image, count), size=SIZE, augment=steps, channels_last=True, **options)


def first_batch(data, count, **options):
    return next(iter(bl.Loader(data, bl.Sequential(count), **options)))


def noise(*shape):
    return np.random.RandomState(0).randint(256, size=shape).astype("u1")


def share_equal(images, image):
    return np.mean([np.array_equal(each, image) for each in images])


@pytest.mark.parametrize("mode", ["RGB", "L"])
@pytest.mark.parametrize(
    ("step", "by_pillow"),
    [
        (a.ColorJitter(brightness=(1.5, 1.5)), lambda x: ImageEnhance.Brightness(x).enhance(1.5)),
        (a.ColorJitter(contrast=(0.5, 0.5)), lambda x: ImageEnhance.Contrast(x).enhance(0.5)),
        (a.ColorJitter(saturation=(2, 2)), lambda x: ImageEnhance.Color(x).enhance(2)),
        (a.ColorJitter(), lambda x: x),
        (a.Sharpness(2), lambda x: ImageEnhance.Sharpness(x).enhance(2)),
        (a.GaussianBlur(sigma=1.5), lambda x: x.filter(ImageFilter.GaussianBlur(1.5))),
        (a.Grayscale(), lambda x: x.convert("L").convert(x.mode)),
        (a.Solarize(100), lambda x: ImageOps.solarize(x, 100)),
        (a.Posterize(3), lambda x: ImageOps.posterize(x, 3)),
        (a.Invert(), ImageOps.invert),
        (a.Equalize(), ImageOps.equalize),
        (a.AutoContrast(), ImageOps.autocontrast),
        (a.VerticalFlip(p=1), ImageOps.flip),
        (
            a.AllOf([a.Invert(), a.Posterize(2)]),
            lambda x: ImageOps.posterize(ImageOps.invert(x), 2),
        ),
    ],
)
def test_a_step_gives_pillows_pixels(step, by_pillow, mode):
    expected = np.atleast_3d(by_pillow(PHOTO.convert(mode)))
    assert_same(augmented(step, mode=mode)[0], expected)


@pytest.mark.parametrize("interpolation", FILTERS)
def test_warps_have_the_columns_interpolation_and_fill(interpolation):
    expected = PHOTO.rotate(20, FILTERS[interpolation], fillcolor=(9, 99, 199))
    options = {"interpolation": interpolation, "fill": (9, 99, 199)}
    assert_same(augmented(a.Rotate((20, 20)), **options)[0], np.asarray(expected))


def test_a_blur_with_a_kernel_is_gaussian():
    bell = np.exp(-0.5 * (np.arange(-4, 5) / 1.5) ** 2)
    padded = np.pad(np.asarray(PHOTO), [(4, 4), (4, 4), (0, 0)], "reflect")
    windows = np.lib.stride_tricks.sliding_window_view(padded, (9, 9), (0, 1))
    expected = windows @ bell @ bell / bell.sum() ** 2
    assert abs(augmented(a.GaussianBlur(sigma=1.5, kernel_size=9))[0] - expected).max() < 0.501


def test_chances_and_weights_are_kept():
    negative, coarse = 255 - np.asarray(PHOTO), np.asarray(PHOTO) & 128
    found = augmented(
        a.OneOf([a.Invert(), a.Grayscale(), a.Posterize(1)], weights=[3, 0, 1], p=0.8), 1000
    )
    shares = [share_equal(found, image) for image in (negative, coarse, PHOTO)]
    assert shares == pytest.approx([0.6, 0.2, 0.2], abs=0.05)


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("fill", ["zero", "noise", 7, (1, 2, 3)])
def test_erasing_covers_one_box(fill, channels_last):
    step = a.Erase(p=1, scale=(0.1, 0.2), ratio=(2, 3), fill=fill)
    options = {"dtype": "float32", "mean": 0.25, "std": 0.5, "channels_last": channels_last}
    found = crops(np.full((30, 64, 64, 3), 255, "u1"), size=64, augment=step, **options)
    for image in found if channels_last else found.transpose(0, 2, 3, 1):
        rows, columns = np.nonzero((image != 1.5).any(2))
        box = image[rows.min() : rows.max() + 1, columns.min() : columns.max() + 1]
        assert 0.09 < box[..., 0].size / 64**2 < 0.21
        assert 1.8 < box.shape[0] / box.shape[1] < 3.2
        levels = (box * 0.5 + 0.25) * 255
        if fill == "noise":
            assert (levels.mean(), levels.std()) == pytest.approx((127.5, 74), abs=10)
        elif fill == "zero":
            assert not box.any()
        else:
            assert (levels.round() == fill).all()


def test_a_seeds_augmentations_are_pinned_on_any_number_of_threads():
    images = bl.Images(noise(300, 30, 34, 3), augment=EVERY_STEP, dtype="uint8", **CROP)
    for threads in (1, 3):
        found = batches_of(images, 100, threads=threads)
        assert hashlib.sha256(found.tobytes()).hexdigest()[:16] == "45dafa781c2295ab"


def test_draws_follow_the_seed_and_the_epoch():
    images = bl.Images(copies(PHOTO, 4), size=SIZE, augment=a.Rotate(90))
    loaders = [bl.Loader({"x": images}, bl.Sequential(4), seed=seed) for seed in (0, 0, 1)]
    first, again, other = ([next(iter(each))["x"].copy()] for each in loaders)
    loaders[0].set_epoch(1)
    later = [batch["x"] for batch in loaders[0]]
    assert_same(first[0], again[0])
    assert len({image.tobytes() for batch in first + other + later for image in batch}) == 12


def test_steps_leave_the_crops_and_each_others_draws():
    source, last = noise(20, 30, 34, 3), a.Rotate(40)
    plain = crops(source, **CROP, augment=[a.Invert(p=0), last])
    assert_same(crops(source, **CROP, augment=[a.ColorJitter(), last]), plain)
    assert_same(255 - crops(source, **CROP, augment=a.Invert()), crops(source, **CROP))


def test_views_equal_columns_of_their_own():
    kinds = [("JPEG", {}), ("PNG", {}), ("JPEG", {"progressive": True})]
    files = [encoded(photo(150, 200, n), kind, **more) for n, (kind, more) in enumerate(kinds)] * 4
    own = [{}, {"size": 16, "scale": (0.02, 0.1), "dtype": "uint8", "matrix": True}, {"view": 9}]
    images = bl.Images(files, **CROP, augment=EVERY_STEP, view=2)
    batch = first_batch({"x": images.replace(views=own)}, 12)
    apart = {f"x_{n}": images.replace(**{"view": 2 + n, **each}) for n, each in enumerate(own)}
    assert list(batch) == ["x_0", "x_1", "x_1_matrix", "x_2"]
    for key, expected in first_batch(apart, 12).items():
        assert_same(batch[key], expected)


def test_a_view_that_cannot_move_warns():
    images = bl.Images(noise(2, 8, 8, 3), size=8, crop="random", views=[{"size": 4}])
    with pytest.warns(UserWarning, match=r"cannot move, since the images are of size \(8, 8\)"):
        images.replace(views=[{"size": 4}, {}])


def test_views_decode_once(monkeypatch):
    images, opened, real = bl.Images([encoded(PHOTO, "PNG")] * 5, **CROP, views=3), [], Image.open
    monkeypatch.setattr(Image, "open", lambda file: opened.append(file) or real(file))
    batch = first_batch({"x": images}, 5)
    assert len({view.tobytes() for view in batch.values()}) == 3
    assert len(opened) == 5


@pytest.mark.parametrize(
    "options",
    [
        CROP,
        {"size": 50, "resize": 44, "crop": "random", "padding": 6, "flip": True},
        {"size": (20, 70), "resize": (61, 41), "augment": a.VerticalFlip()},
        {**CROP, "augment": [a.Rotate(180), a.Affine(translate=0.2, scale=(0.7, 1.4), shear=20)]},
        {"size": 40, "crop": "random", "augment": a.TrivialAugment()},
    ],
)
def test_the_matrix_takes_each_pixel_to_its_place(options):
    places = np.indices((48, 64), "u1")[::-1].transpose(1, 2, 0)  # each pixel's x and y
    raw = {"mode": "raw", "interpolation": "nearest", "dtype": "uint8", "fill": 255}
    images = bl.Images(copies(places, 60), matrix=True, channels_last=True, **raw, **options)
    batch = first_batch({"x": images}, 60)
    middles = np.indices(batch["x"].shape[1:3])[::-1].transpose(1, 2, 0) + 0.5
    came_from = a.move_points(copies(middles, 60), np.linalg.inv(batch["x_matrix"]))
    shown = batch["x"][..., 0] != 255
    misses = (came_from - batch["x"] - 0.5)[shown]
    assert shown.mean() > 0.4
    assert abs(misses.mean(0)).max() < 0.05
    assert abs(misses).max() < (4 if "augment" in options else 0.51)  # each warp rounds again


@pytest.mark.parametrize("to", ["numpy", "torch"])
def test_boxes_hold_their_moved_corners(to):
    images = bl.Images(noise(8, 30, 34, 3), **CROP, augment=a.Rotate(180), matrix=True)
    boxes = np.sort(noise(8, 5, 2, 2), 2).reshape(8, 5, 4)
    corners = boxes[..., [[0, 1], [2, 1], [0, 3], [2, 3]]]
    if to == "torch":
        pytest.importorskip("torch")
    batch = first_batch({"x": images, "boxes": boxes, "corners": corners}, 8, to=to)
    moved = np.asarray(a.move_points(batch["corners"], batch["x_matrix"]))
    expected = np.concatenate([moved.min(2), moved.max(2)], 2)
    assert np.allclose(a.move_boxes(batch["boxes"], batch["x_matrix"]), expected, atol=0.01)
    with pytest.raises(
        ValueError, match=r"boxes must have shape \(8, ..., 4\), not \(8, 5, 4, 2\)"
    ):
        a.move_boxes(batch["corners"], batch["x_matrix"])


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "int32", "float32"])
def test_a_mask_takes_its_images_steps_and_keeps_its_values(dtype):
    ids, factor = noise(30, 34) // 2, 1 if dtype == "uint8" else 300
    file = encoded(Image.fromarray(ids.astype(dtype) * factor), "TIFF")
    options = {"size": 32, "crop": "random", "padding": 3, "fill": 255}
    options |= {"augment": EVERY_STEP, "matrix": True}
    batch = first_batch(
        {
            "image": bl.Images(noise(40, 30, 34, 3), **options),
            "ids": bl.Images(copies(ids, 40), mode="raw", dtype="int32", **options),
            "mask": bl.Images([file] * 40, mode="raw", dtype="int32", **options),
        },
        40,
    )
    assert_same(batch["mask_matrix"], batch["image_matrix"])
    assert set(np.unique(batch["ids"])) <= {*ids.ravel().tolist(), 255}
    assert_same(batch["mask"], np.where(batch["ids"] == 255, 255, batch["ids"] * factor))


def test_padding_has_the_fill():
    found = crops(copies(PHOTO, 1), size=(44, 60), fill=(1, 2, 3), channels_last=True)[0]
    assert_same(found, np.asarray(ImageOps.expand(PHOTO, 2, (1, 2, 3))))


def test_steps_are_pickled_saved_and_read_from_a_config(tmp_path):
    views = [{}, {"augment": a.Rotate(5), "fill": (1, 2, 3)}]
    images = bl.Images(noise(9, 30, 34, 3), **CROP, augment=EVERY_STEP, views=views, matrix=True)
    bl.save(tmp_path / "set", {"x": images})
    config = json.loads('[{}, {"augment": [{"step": "Rotate", "degrees": 5}], "fill": [1, 2, 3]}]')
    assert pickle.loads(pickle.dumps(EVERY_STEP)) == EVERY_STEP
    expected = first_batch({"x": images}, 9)
    loaded = bl.load(tmp_path / "set")["x"]
    for twin in (pickle.loads(pickle.dumps(images)), loaded, images.replace(views=config)):
        for key, found in first_batch({"x": twin}, 9).items():
            assert_same(found, expected[key])
    assert len(bl.Concat([images, loaded])) == 18


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: a.Rotate(10, p=2), "Rotate: p must be from 0 to 1, not 2"),
        (lambda: a.Rotate(float("nan")), "degrees must be from 0 to 360"),
        (lambda: a.Rotate((10, -10)), "degrees must be in rising order"),
        (lambda: a.ColorJitter(hue=0.6), "hue must be from 0 to 0.5"),
        (lambda: a.Solarize(0.5), "threshold must be an integer"),
        (lambda: a.GaussianBlur(23), "takes 1 positional argument"),
        (lambda: a.move_boxes([[0, 0, 1, 1]], np.eye(3)[None]), "must be arrays or tensors"),
        (lambda: a.GaussianBlur(kernel_size=4), "kernel_size must be odd"),
        (lambda: a.RandAugment(magnitude=31), "magnitude must be at most 30"),
        (lambda: a.OneOf([a.Invert()], weights=[0]), "weights must be 1 numbers, not all 0"),
        (lambda: a.AllOf([a.Erase()]), "cannot hold Erase"),
        (lambda: augmented([a.Erase(), a.Invert()]), "Invert cannot follow Erase"),
        (lambda: augmented([ImageOps.invert]), "is not a step; use those of bl.augment"),
        (lambda: augmented(a.Invert), "is not a step"),
        (lambda: augmented({"step": "Spin"}), "step must be one of 'Affine'"),
        (lambda: augmented(a.GaussianBlur(kernel_size=81)), "must be less than 80, not 81"),
        (lambda: augmented(a.Invert(), image=noise(9, 9, 4)), "Invert: it needs grey or RGB"),
        (lambda: augmented([], mode="L", fill=(1, 2, 3)), "needs RGB images; give one level"),
        (lambda: augmented([], views=0), "views must be at least 1"),
        (lambda: augmented([], views=[{"mode": "L"}]), "all views share mode"),
        (lambda: augmented([], views=[{}, {"side": 3}]), r"views\[1\]: Images has no option"),
    ],
)
def test_bad_arguments_are_refused(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()
