"""Crops of COCO photos, normalised, in shuffled batches of 12."""

from collections import deque
from functools import partial
from itertools import product

import numpy as np
import pytest
import torch
from PIL import Image

import batchloom as bl
from harness.race import OURS, Target
from peers import images as peers
from peers.images import BATCH_SIZE, SIDE

COPIES = 24
OPTIONS = {"size": SIDE, "crop": "random", "mean": 0.5, "std": 0.5}
RECIPES = {
    "crop": OPTIONS,
    "train": {**OPTIONS, "size": peers.RESIZED, "crop": "random_resized", "flip": True},
    "validate": {**OPTIONS, "size": peers.RESIZED, "crop": "center", "resize": peers.SHORTER},
}
SAVED, CACHED = f"{OURS}, saved", f"{OURS}, cached"
ANY = "peer"  # with which the name of each but ImageFolder starts
TARGETS = {
    "crop": [Target(1.1, ANY), Target(2, ANY, SAVED)],
    "train": [
        Target(1.25, ANY),
        Target(3, "ImageFolder"),
        Target(1.6, ANY, SAVED),
        Target(5, ANY, CACHED),
    ],
    "validate": [
        Target(1.05, ANY),
        Target(3, "ImageFolder"),
        Target(1.25, ANY, SAVED),
        Target(5, ANY, CACHED),
    ],
}


@pytest.fixture
def photos(reference):
    return sorted(reference.glob("data/images/coco/*/*/*.jpg"))


def check(name, batches, side=SIDE):
    means, count = [], 0
    for batch in batches:
        images = batch["image"] if isinstance(batch, dict) else batch[0]
        assert (images.shape[1:], images.dtype) == ((3, side, side), torch.float32), name
        count += len(images)
        assert -1.001 <= images.min() < images.max() <= 1.001, name
        means.append(images.mean().item())
    assert count > (len(means) - 2) * BATCH_SIZE, name  # each of two threads may end on a short one
    assert len(set(means)) == len(means), name
    assert abs(np.mean(means) + 0.1) < 0.15, name


def ours(images, batch_size=BATCH_SIZE):
    data = {"image": images, "label": np.zeros(len(images), int)}
    return bl.Loader(data, bl.Shuffled(batch_size), to="torch").__iter__


def decoders(paths, recipe):
    return {
        f"{ANY} {name}": partial(build, paths, recipe) for name, build in peers.OF_FILES.items()
    }


def warmed(images):
    epoch = ours(images)
    deque(epoch(), maxlen=0)
    return epoch


@pytest.mark.gate
def test_jpeg_files(race, photos, tmp_path):
    (tmp_path / "class").mkdir()
    for number, photo in enumerate(photos * COPIES * race.scale):
        (tmp_path / f"class/{number}.jpg").symlink_to(photo)
    images = bl.Images.from_folder(tmp_path, **OPTIONS)
    rivals = {
        f"ImageFolder, {n} workers": partial(peers.image_folder, tmp_path, n) for n in (0, 2, 4)
    }
    race.run(
        {
            OURS: partial(ours, images),
            **rivals,
            **decoders(images.paths, "crop"),
        },
        batches=len(images) // BATCH_SIZE,
        check=check,
        targets=[Target(3, "ImageFolder")],
    )


@pytest.mark.gate
def test_image_array(race, photos):
    resized = [np.asarray(Image.open(photo).convert("RGB").resize((320, 240))) for photo in photos]
    pixels = np.stack(resized * 2 * COPIES * race.scale)
    rivals = {
        f"torchvision, {n} workers": partial(peers.transformed_array, pixels, n) for n in (0, 2)
    }
    race.run(
        {
            OURS: partial(ours, bl.Images(pixels, **OPTIONS)),
            **rivals,
            "batched NumPy": partial(peers.batched_numpy, pixels, SIDE, BATCH_SIZE),
            "DALI": partial(peers.dali_on_array, pixels, SIDE, BATCH_SIZE),
        },
        batches=len(pixels) // BATCH_SIZE,
        batch_bytes=BATCH_SIZE * 3 * SIDE * SIDE * 4,
        check=check,
        targets=[Target(15, "torchvision")],
    )


@pytest.mark.parametrize(
    ("recipe", "chroma"),
    [
        pytest.param(*case, marks=[pytest.mark.gate] * (case == ("train", "444")))
        for case in product(RECIPES, ["444", "420"])
    ],
)
def test_image_recipe(race, photos, tmp_path, recipe, chroma):
    if chroma == "420":  # as most photos are; COCO's have full chroma
        originals, photos = photos, [tmp_path / photo.name for photo in photos]
        for original, photo in zip(originals, photos, strict=True):
            with Image.open(original) as image:
                image.convert("RGB").save(photo, quality=90, subsampling="4:2:0")
    folder = tmp_path / "folder"
    (folder / "class").mkdir(parents=True)
    for number, photo in enumerate(photos * race.sized(COPIES // 2)):
        (folder / f"class/{number}.jpg").symlink_to(photo)
    images = bl.Images.from_folder(folder, **RECIPES[recipe])
    bl.save(tmp_path / "set", {"image": images})
    saved_bytes = sum(file.stat().st_size for file in (tmp_path / "set").iterdir())
    growth = saved_bytes / sum(file.stat().st_size for file in folder.glob("*/*"))
    race.record("a saved set's bytes over its files'", growth, at_most=1.15, unit="x")

    race.run(
        {
            OURS: partial(ours, images),
            SAVED: partial(ours, bl.load(tmp_path / "set")["image"]),
            CACHED: partial(warmed, images.replace(cache_bytes=2**30 * race.scale)),
            "ImageFolder, 2 workers": partial(peers.image_folder, folder, 2, recipe),
            **decoders(images.paths, recipe),
        },
        batches=len(images) // BATCH_SIZE,
        check=partial(check, side=RECIPES[recipe]["size"]),
        targets=TARGETS[recipe],
        rounds=3,
    )


def test_cifar_array(race, photos):
    small = [np.asarray(Image.open(photo).convert("RGB").resize((32, 32))) for photo in photos]
    pixels = np.resize(np.stack(small), (50_000 * race.scale, 32, 32, 3))
    images = bl.Images(pixels, **{**OPTIONS, "size": 32}, padding=peers.CIFAR_PADDING, flip=True)

    recipe = pixels, 32, peers.CIFAR_BATCH_SIZE, peers.CIFAR_PADDING

    def check_padded(name, batches):
        for batch in batches:
            crops = batch["image"] if isinstance(batch, dict) else batch[0]
            assert (crops.shape[1:], crops.dtype) == ((3, 32, 32), torch.float32), name
            assert 0.08 < (crops < -0.999).float().mean() < 0.22, name  # the share that is padding

    race.run(
        {
            OURS: partial(ours, images, peers.CIFAR_BATCH_SIZE),
            "batched NumPy": partial(peers.batched_numpy, *recipe),
            "DALI": partial(peers.dali_on_array, *recipe),
        },
        batches=len(pixels) // peers.CIFAR_BATCH_SIZE,
        check=check_padded,
        targets=[Target(3, "batched NumPy")],
    )
