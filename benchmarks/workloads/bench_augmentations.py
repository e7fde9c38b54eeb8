"""The drop-in DataLoader with the common recipes of augmentation.

Each runs in a user's own dataset class, and in one of torchvision's, which is proven.
"""

import random
from functools import partial
from itertools import islice

import numpy as np
import pytest
import torch
from PIL import Image, ImageFilter

from batchloom.torch import DataLoader
from harness.race import OURS, Target

v1 = pytest.importorskip("torchvision.transforms")
from torchvision.transforms import functional, v2

from workloads.bench_torchvision import folder_of, passes
from workloads.user_datasets import tutorial_set

SEED = 5

pytestmark = pytest.mark.usefixtures("one_core")


class Photos(torch.utils.data.Dataset):
    def __init__(self, paths, transform):
        self.paths, self.transform = paths, transform

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        return self.transform(Image.open(self.paths[index]).convert("RGB")), index


class Thumbnails(torch.utils.data.Dataset):
    def __init__(self, pixels, transform):
        self.pixels, self.transform = pixels, transform

    def __len__(self):
        return len(self.pixels)

    def __getitem__(self, index):
        return self.transform(Image.fromarray(self.pixels[index])), index


def finish(v):
    tensor = [v1.ToTensor()] if v is v1 else [v2.ToImage(), v2.ToDtype(torch.float32, scale=True)]
    return [*tensor, v.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))]


def contrastive(v, blur):
    return v.Compose(
        [
            v.RandomResizedCrop(224),
            v.RandomHorizontalFlip(),
            v.RandomApply([v.ColorJitter(0.8, 0.8, 0.8, 0.2)], p=0.8),
            v.RandomGrayscale(p=0.2),
            v.RandomApply([blur], p=0.5),
            *finish(v),
        ]
    )


def two_views(v, blur):
    view = contrastive(v, blur)
    return lambda image: [view(image), view(image)]


def pillows_blur(image):
    return image.filter(ImageFilter.GaussianBlur(random.uniform(0.1, 2.0)))


def with_policy(policy):
    crop = [v1.RandomResizedCrop(224), v1.RandomHorizontalFlip()]
    chosen = policy(interpolation=v1.InterpolationMode.BILINEAR)
    return v1.Compose([*crop, chosen, *finish(v1), v1.RandomErasing(0.1)])


def timms():
    options = {"interpolation": "bicubic", "re_prob": 0.25, "re_mode": "pixel"}
    create = pytest.importorskip("timm.data").create_transform
    return create(224, is_training=True, auto_augment="rand-m9-mstd0.5-inc1", **options)


def by_direct_calls(image):
    image = functional.resize(image, [384, 384])
    image = functional.rotate(image, random.uniform(-10, 10), v1.InterpolationMode.BILINEAR)
    image = functional.adjust_contrast(image, random.uniform(0.7, 1.3))
    return functional.to_tensor(image)


def of_thumbnails(v, *policy):
    moves = [v.RandomCrop(32, padding=4), v.RandomHorizontalFlip(), v.RandomRotation(15)]
    return v.Compose([*moves, *policy, *finish(v)])


def of_unknown_steps():
    return v1.Compose([np.array, torch.from_numpy, v1.Lambda(lambda pixels: pixels / 255)])


# Each with how many times as fast as under torch's loader it must be.
ON_PHOTOS = {
    "resize": (lambda: v1.Compose([v1.Resize((224, 224)), *finish(v1)]), 1.5),
    "simclr": (lambda: two_views(v1, v1.GaussianBlur(23)), 4),
    "simclr_v2": (lambda: two_views(v2, v2.GaussianBlur(23)), 4),
    "moco": (lambda: two_views(v1, pillows_blur), 1.5),
    "rand_augment": (partial(with_policy, v1.RandAugment), 1.5),
    "trivial_augment": (partial(with_policy, v1.TrivialAugmentWide), 1.5),
    "timm": (timms, 1.7),
    "direct_calls": (lambda: by_direct_calls, 1.5),
}
ON_THUMBNAILS = {
    "rotation": (lambda: of_thumbnails(v1), 4.5),
    "auto_augment": (lambda: of_thumbnails(v1, v1.AutoAugment(v1.AutoAugmentPolicy.CIFAR10)), 4.5),
    "unknown_steps": (of_unknown_steps, 0.97),
}
PROVEN_ON_PHOTOS = {
    "resize": (ON_PHOTOS["resize"][0], 2.3),
    "simclr": (lambda: contrastive(v1, v1.GaussianBlur(23)), 6),  # two views would take a wrapper
    "rand_augment": (ON_PHOTOS["rand_augment"][0], 2.5),
    "trivial_augment": (ON_PHOTOS["trivial_augment"][0], 2.5),
}


def against_torch(race, dataset, batch_size, times):
    ours, theirs = (
        partial(passes, kind, dataset, batch_size, 0)
        for kind in (DataLoader, torch.utils.data.DataLoader)
    )
    expected = list(islice(theirs()(), 3))

    def check(name, batches):
        for found, wanted in zip(batches, expected, strict=False):
            torch.testing.assert_close(found, wanted, rtol=0, atol=0)

    race.run(
        {OURS: ours, "torch": theirs},
        batches=len(dataset) // batch_size,
        check=check,
        targets=[Target(times, "torch")],
        rounds=3,
    )


@pytest.mark.parametrize("recipe", ON_PHOTOS)
def test_own_class_of_photos(race, reference, recipe):
    make, times = ON_PHOTOS[recipe]
    paths = sorted(reference.glob("data/images/coco/*/*/*.jpg"))
    against_torch(race, Photos((paths * 3)[:64] * race.scale, make()), 16, times)


@pytest.mark.parametrize("recipe", ON_THUMBNAILS)
def test_own_class_of_thumbnails(race, recipe):
    make, times = ON_THUMBNAILS[recipe]
    shape = 128 * 20 * race.scale, 32, 32, 3
    pixels = np.random.default_rng(SEED).integers(0, 256, shape, np.uint8)
    against_torch(race, Thumbnails(pixels, make()), 128, times)


@pytest.mark.parametrize("recipe", PROVEN_ON_PHOTOS)
def test_augmented_folder(race, reference, tmp_path, recipe):
    make, times = PROVEN_ON_PHOTOS[recipe]
    against_torch(race, folder_of(reference, tmp_path, 4 * race.scale, make()), 16, times)


@pytest.mark.parametrize("recipe", ["rotation", "auto_augment"])
def test_augmented_cifar(race, tmp_path, recipe):
    dataset = tutorial_set("CIFAR10", tmp_path, 128 * 20 * race.scale)
    dataset.transform = ON_THUMBNAILS[recipe][0]()
    against_torch(race, dataset, 128, 20)
