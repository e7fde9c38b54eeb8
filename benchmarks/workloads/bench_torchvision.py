"""The drop-in DataLoader on torchvision's own data sets, with the transforms that tutorials use."""

from functools import partial
from itertools import islice

import numpy as np
import pytest
import torch

from batchloom.torch import DataLoader
from harness.race import OURS, Target
from peers import images as peers
from workloads.user_datasets import tutorial_set

transforms = pytest.importorskip("torchvision.transforms")
from torchvision.datasets import ImageFolder

SEED = 5

CROP = [transforms.RandomResizedCrop(224), transforms.RandomHorizontalFlip()]
FINISH = [transforms.ToTensor(), transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))]
ERASE = [transforms.RandomErasing(0.1)]
BILINEAR = transforms.InterpolationMode.BILINEAR
SIMCLR = [
    transforms.RandomApply([transforms.ColorJitter(0.8, 0.8, 0.8, 0.2)], p=0.8),
    transforms.RandomGrayscale(p=0.2),
    transforms.RandomApply([transforms.GaussianBlur(23)], p=0.5),
]
MOVES = [
    transforms.RandomCrop(32, padding=4),
    transforms.RandomHorizontalFlip(),
    transforms.RandomRotation(15),
]

# Each with how many times as fast as under torch's loader it must be.
ON_PHOTOS = {
    "resize": ([transforms.Resize((224, 224)), *FINISH], 2.3),
    "simclr": (CROP + SIMCLR + FINISH, 6),  # one view: it takes a wrapper to make two
    "rand_augment": ([*CROP, transforms.RandAugment(interpolation=BILINEAR), *FINISH, *ERASE], 2.5),
    "trivial_augment": (
        [*CROP, transforms.TrivialAugmentWide(interpolation=BILINEAR), *FINISH, *ERASE],
        2.5,
    ),
}
ON_THUMBNAILS = {
    "rotation": MOVES + FINISH,
    "auto_augment": [*MOVES, transforms.AutoAugment(transforms.AutoAugmentPolicy.CIFAR10), *FINISH],
}


def passes(kind, dataset, batch_size, workers):
    loader = kind(dataset, batch_size, shuffle=True, num_workers=workers)

    def begin():
        torch.manual_seed(SEED)
        return iter(loader)

    return begin


def against_torch(race, dataset, batch_size, workers, times, rewritten, ahead_of=()):
    """The `rewritten` pipelines do the same work, but with random draws of their own."""
    ours, theirs = (
        partial(passes, kind, dataset, batch_size, workers)
        for kind in (DataLoader, torch.utils.data.DataLoader)
    )
    expected = list(islice(theirs()(), 3))

    def check(name, batches):
        for number, found in enumerate(batches):
            images, wanted = found[0], expected[0][0]
            assert (images.shape, images.dtype) == (wanted.shape, wanted.dtype), name
            if name not in rewritten and number < len(expected):
                assert all(map(torch.equal, found, expected[number])), name

    race.run(
        {OURS: ours, f"torch, {workers} workers": theirs, **rewritten},
        batches=len(dataset) // batch_size,
        batch_bytes=expected[0][0].nbytes,
        check=check,
        targets=[Target(times, "torch"), *(Target(1, name) for name in ahead_of)],
    )


@pytest.mark.parametrize("name", ["MNIST", "CIFAR10"])
def test_torchvision_in_memory(race, tmp_path, name):
    """Without workers. bench_workers.py has the same data sets with them."""
    dataset = tutorial_set(name, tmp_path, 128 * 200 * race.scale)
    pixels = np.asarray(dataset.data)
    pixels = pixels.reshape(*pixels.shape[:3], -1)
    recipe = pixels, pixels.shape[1], 128, peers.CIFAR_PADDING * (name == "CIFAR10")
    rewritten = {
        "batched NumPy": partial(peers.batched_numpy, *recipe),
        "DALI": partial(peers.dali_on_array, *recipe),
    }
    against_torch(
        race, dataset, 128, workers=0, times=50, rewritten=rewritten, ahead_of=["batched NumPy"]
    )


def folder_of(reference, root, copies, recipe):
    (root / "class").mkdir()
    photos = sorted(reference.glob("data/images/coco/*/*/*.jpg"))
    for number, photo in enumerate(photos * copies):
        (root / f"class/{number}.jpg").symlink_to(photo)
    return ImageFolder(root, transforms.Compose(recipe))


def test_torchvision_folder(race, reference, tmp_path):
    dataset = folder_of(reference, tmp_path, 40 * race.scale, CROP + FINISH)
    paths = [path for path, _ in dataset.samples]
    rewritten = {
        name: partial(peers.OF_FILES[name], paths, "train", 20)
        for name in ("DALI", "simplejpeg with OpenCV")
    }
    against_torch(race, dataset, 20, workers=2, times=2.5, rewritten=rewritten)


@pytest.mark.parametrize("name", ON_PHOTOS)
def test_augmented_folder(race, reference, tmp_path, one_core, name):
    recipe, times = ON_PHOTOS[name]
    dataset = folder_of(reference, tmp_path, 4 * race.scale, recipe)
    against_torch(race, dataset, 16, workers=0, times=times, rewritten={})


@pytest.mark.parametrize("name", ON_THUMBNAILS)
def test_augmented_cifar(race, tmp_path, one_core, name):
    dataset = tutorial_set("CIFAR10", tmp_path, 128 * 20 * race.scale)
    dataset.transform = transforms.Compose(ON_THUMBNAILS[name])
    against_torch(race, dataset, 128, workers=0, times=20, rewritten={})
