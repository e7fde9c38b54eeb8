"""The drop-in DataLoader on torchvision's own data sets, with the transforms that tutorials use."""

from functools import partial
from itertools import islice

import pytest
import torch

from batchloom.torch import DataLoader
from harness.race import OURS, Target

transforms = pytest.importorskip("torchvision.transforms")
from torchvision.datasets import ImageFolder

from vision_sets import make_set

SEED = 5
RECIPES = {
    "MNIST": [transforms.ToTensor(), transforms.Normalize((0.1307,), (0.3081,))],
    "CIFAR10": [
        transforms.RandomCrop(32, padding=4),
        transforms.RandomHorizontalFlip(),
        transforms.ToTensor(),
        transforms.Normalize((0.4914, 0.4822, 0.4465), (0.2023, 0.1994, 0.2010)),
    ],
}


def passes(kind, dataset, batch_size, workers):
    loader = kind(dataset, batch_size, shuffle=True, num_workers=workers)

    def begin():
        torch.manual_seed(SEED)
        return iter(loader)

    return begin


def against_torch(race, dataset, batch_size, workers, times):
    ours, theirs = (
        partial(passes, kind, dataset, batch_size, workers)
        for kind in (DataLoader, torch.utils.data.DataLoader)
    )
    expected = list(islice(theirs()(), 3))

    def check(name, batches):
        for number, found in enumerate(batches):
            assert number >= len(expected) or all(map(torch.equal, found, expected[number])), name

    race.run(
        {OURS: ours, f"torch, {workers} workers": theirs},
        batches=len(dataset) // batch_size,
        batch_bytes=expected[0][0].nbytes,
        check=check,
        targets=[Target(times, "torch")],
    )


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("name", RECIPES)
def test_torchvision_in_memory(race, tmp_path, name, workers):
    dataset = make_set(name, tmp_path, 128 * 200 * race.scale, transforms.Compose(RECIPES[name]))
    against_torch(race, dataset, 128, workers, times=25 if workers else 50)


def test_torchvision_folder(race, reference, tmp_path):
    (tmp_path / "class").mkdir()
    photos = sorted(reference.glob("data/images/coco/*/*/*.jpg"))
    for number, photo in enumerate(photos * 40 * race.scale):
        (tmp_path / f"class/{number}.jpg").symlink_to(photo)
    recipe = [
        transforms.RandomResizedCrop(224),
        transforms.RandomHorizontalFlip(),
        transforms.ToTensor(),
        transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
    ]
    against_torch(race, ImageFolder(tmp_path, transforms.Compose(recipe)), 20, workers=2, times=2.5)
