"""The native loader's augmentations, on COCO photos and on 32-pixel arrays, on one core."""

from functools import partial

import numpy as np
import pytest
import torch
from PIL import Image

import batchloom as bl
from batchloom import augment
from harness.race import OURS, Target
from peers import augmentations as peers
from peers.images import RESIZED

CROP = {"size": RESIZED, "crop": "random_resized", "flip": True}
MOVES = {"size": 32, "crop": "random", "padding": peers.PADDING, "flip": True}
MOVES["interpolation"] = "nearest"  # as torchvision's warps are by default
ERASE, ROTATE = augment.Erase(p=peers.ERASED), augment.Rotate(peers.DEGREES)
SIMCLR = [
    augment.ColorJitter(*peers.JITTER, p=0.8),
    augment.Grayscale(p=0.2),
    augment.GaussianBlur(sigma=peers.SIGMA, kernel_size=peers.KERNEL, p=0.5),
]

# Each with how many times as fast as stock torchvision it must be.
RECIPES = {
    "resize": ({"size": RESIZED, "resize": (RESIZED, RESIZED)}, 2.3),
    "simclr": ({**CROP, "augment": SIMCLR, "views": 2}, 6),
    "rand_augment": ({**CROP, "augment": [augment.RandAugment(), ERASE]}, 2.5),
    "trivial_augment": ({**CROP, "augment": [augment.TrivialAugment(), ERASE]}, 2.5),
    "rotation": ({**MOVES, "augment": [ROTATE]}, 20),
    "auto_augment": ({**MOVES, "augment": [ROTATE, augment.AutoAugment("cifar10")]}, 20),
}


def ours(source, recipe, batch_size):
    images = bl.Images(source, mean=0.5, std=0.5, **RECIPES[recipe][0])
    loader = bl.Loader({"image": images}, bl.Shuffled(batch_size), to="torch")
    return lambda: (list(batch.values()) for batch in loader)


def check(recipe, name, batches):
    side, means = RECIPES[recipe][0]["size"], []
    for views in batches:
        assert len(views) == peers.VIEWS.get(recipe, 1), name
        for images in views:
            assert (images.shape[1:], images.dtype) == ((3, side, side), torch.float32), name
            assert -1.001 <= images.min() < images.max() <= 1.001, name
            means.append(images.mean().item())
    assert len(set(means)) > len(means) / 2, name
    assert abs(np.mean(means) + 0.2) < 0.25, name


@pytest.mark.parametrize("recipe", RECIPES)
def test_augmented_images(race, reference, one_core, recipe):
    paths = list(map(str, sorted(reference.glob("data/images/coco/*/*/*.jpg"))))
    options, times = RECIPES[recipe]
    if options["size"] == RESIZED:
        source, batch_size = paths * 4 * race.scale, 12
    else:
        small = [np.asarray(Image.open(path).convert("RGB").resize((32, 32))) for path in paths]
        source, batch_size = np.resize(small, (2560 * race.scale, 32, 32, 3)), 128
    builders = {OURS: ours, "stock torchvision": peers.stock}
    builders |= {f"peer {name}": build for name, build in peers.REWRITTEN.items()}
    race.run(
        {name: partial(build, source, recipe, batch_size) for name, build in builders.items()},
        batches=len(source) // batch_size,
        check=partial(check, recipe),
        targets=[Target(times, "stock"), Target(1, "peer")],
        rounds=3,
    )
