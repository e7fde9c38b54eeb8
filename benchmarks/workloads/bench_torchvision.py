"""The drop-in DataLoader on torchvision's own data sets, with the transforms that tutorials use."""

import random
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


def passes(kind, dataset, batch_size, workers):
    loader = kind(dataset, batch_size, shuffle=True, num_workers=workers)

    def begin():
        for seed in (torch.manual_seed, random.seed, np.random.seed):
            seed(SEED)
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


def folder_of(reference, root, copies, transform):
    (root / "class").mkdir()
    photos = sorted(reference.glob("data/images/coco/*/*/*.jpg"))
    for number, photo in enumerate(photos * copies):
        (root / f"class/{number}.jpg").symlink_to(photo)
    return ImageFolder(root, transform)


def test_torchvision_folder(race, reference, tmp_path):
    dataset = folder_of(reference, tmp_path, 40 * race.scale, transforms.Compose(CROP + FINISH))
    paths = [path for path, _ in dataset.samples]
    rewritten = {
        name: partial(peers.OF_FILES[name], paths, "train", 20)
        for name in ("DALI", "simplejpeg with OpenCV")
    }
    against_torch(race, dataset, 20, workers=2, times=2.5, rewritten=rewritten)
