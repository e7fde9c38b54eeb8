"""Random 128 by 128 crops of COCO photos, normalised, in shuffled batches of 12."""

from functools import partial

import numpy as np
import pytest
import torch
from PIL import Image

import batchloom as bl
from harness.race import OURS, Target
from peers.images import BATCH_SIZE, SIDE, image_folder, mlx_images, transformed_array

pytestmark = pytest.mark.gate

COPIES = 24
OPTIONS = {"size": SIDE, "crop": "random", "mean": 0.5, "std": 0.5}


@pytest.fixture
def photos(reference):
    return sorted(reference.glob("data/images/coco/*/*/*.jpg"))


def check(name, batches):
    means, count = [], 0
    for batch in batches:
        images = batch["image"] if isinstance(batch, dict) else batch[0]
        assert (images.shape[1:], images.dtype) == ((3, SIDE, SIDE), torch.float32), name
        count += len(images)
        assert -1 <= images.min() < images.max() <= 1, name
        means.append(images.mean().item())
    assert count > (len(means) - 2) * BATCH_SIZE, name  # each of two threads may end on a short one
    assert len(set(means)) == len(means), name
    assert abs(np.mean(means) + 0.1) < 0.15, name


def ours(images):
    data = {"image": images, "label": np.zeros(len(images), int)}
    return bl.Loader(data, bl.Shuffled(BATCH_SIZE), to="torch").__iter__


def test_jpeg_files(race, photos, tmp_path):
    (tmp_path / "class").mkdir()
    for number, photo in enumerate(photos * COPIES * race.scale):
        (tmp_path / f"class/{number}.jpg").symlink_to(photo)
    images = bl.Images.from_folder(tmp_path, **OPTIONS)
    peers = {f"ImageFolder, {n} workers": partial(image_folder, tmp_path, n) for n in (0, 2, 4)}
    race.run(
        {OURS: partial(ours, images), **peers, "mlx-data": partial(mlx_images, images.paths)},
        batches=len(images) // BATCH_SIZE,
        check=check,
        targets=[Target(3, "ImageFolder")],
    )


def test_image_array(race, photos):
    resized = [np.asarray(Image.open(photo).convert("RGB").resize((320, 240))) for photo in photos]
    pixels = np.stack(resized * 2 * COPIES * race.scale)
    peers = {f"torchvision, {n} workers": partial(transformed_array, pixels, n) for n in (0, 2)}
    race.run(
        {OURS: partial(ours, bl.Images(pixels, **OPTIONS)), **peers},
        batches=len(pixels) // BATCH_SIZE,
        batch_bytes=BATCH_SIZE * 3 * SIDE * SIDE * 4,
        check=check,
        targets=[Target(15, "torchvision")],
    )
