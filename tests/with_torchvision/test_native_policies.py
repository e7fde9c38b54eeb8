"""The native loader's policies pick among the operations and magnitudes that torchvision's do."""

from collections import Counter
from itertools import product

import numpy as np
import pytest
import torch
from torchvision import transforms
from torchvision.transforms import functional

from batchloom import augment
from pictures import crops, photo

IMAGE = functional.adjust_contrast(photo(21, 26), 0.7)
BILINEAR = transforms.InterpolationMode.BILINEAR
DRAWS = 4000


@pytest.fixture(autouse=True)
def _magnitudes_are_rounded_once():
    torch.set_default_dtype(torch.float64)
    yield
    torch.set_default_dtype(torch.float32)


def apply(image, name, magnitude):
    return transforms.autoaugment._apply_op(
        image, name, float(np.float32(magnitude)), BILINEAR, None
    )


def outcomes(image, name, space, at):
    """What one operation can make of an image, with the chance of each."""
    magnitudes, signed = space[name]
    magnitude = magnitudes[at].item() if magnitudes.ndim else 0
    return [(apply(image, name, magnitude * s), 1 / (1 + signed)) for s in (1, -1)[: 1 + signed]]


def assert_drawn_from(expected, step):
    chances = Counter()
    for image, chance in expected:
        chances[image.tobytes()] += chance
    source = np.broadcast_to(IMAGE, (DRAWS, 21, 26, 3))
    found = crops(source, DRAWS, size=(21, 26), augment=step, channels_last=True)
    counts = Counter(image.tobytes() for image in found)
    assert len(counts.keys() - chances.keys()) == 0
    for image, chance in chances.items():
        assert abs(counts[image] - chance * DRAWS) <= 5 * (chance * DRAWS) ** 0.5 + 3


def test_rand_augment():
    space = transforms.RandAugment()._augmentation_space(31, (21, 26))
    found = [each for name in space for each in outcomes(IMAGE, name, space, 20)]
    assert_drawn_from([(image, p / 14) for image, p in found], augment.RandAugment(1, 20))


def test_trivial_augment():
    space = transforms.TrivialAugmentWide()._augmentation_space(31)
    found = [each for n, at in product(space, range(31)) for each in outcomes(IMAGE, n, space, at)]
    assert_drawn_from([(image, p / 14 / 31) for image, p in found], augment.TrivialAugment())


@pytest.mark.parametrize("policy", transforms.AutoAugmentPolicy)
def test_auto_augment(policy):
    original = transforms.AutoAugment(policy)
    space, expected = original._augmentation_space(10, (21, 26)), []
    for parts in original.policies:
        images = [(IMAGE, 1 / 25)]
        for name, p, at in parts:
            changed = [(y, q * p * r) for x, q in images for y, r in outcomes(x, name, space, at)]
            images = changed + [(x, q * (1 - p)) for x, q in images]
        expected += images
    assert_drawn_from(expected, augment.AutoAugment(policy.value))
