"""Whole batches of augmented images equal torchvision's, in pixels and in the generators."""

import random
import sys
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from torch.utils import data
from torchvision import datasets
from torchvision import transforms as v1
from torchvision.transforms import InterpolationMode, v2

from batchloom._core import Effect
from batchloom.torch import DataLoader
from batchloom.torch._fused.blur import V1, V2, blur_weights
from pictures import photo
from support import run_python
from vision_runs import compare, outcomes

WARPS = InterpolationMode.NEAREST, InterpolationMode.BILINEAR, InterpolationMode.BICUBIC
RESIZES = *WARPS, InterpolationMode.LANCZOS, InterpolationMode.BOX, InterpolationMode.HAMMING

both_versions = pytest.mark.parametrize("version", [v1, v2], ids=["v1", "v2"])


@pytest.fixture
def folder(tmp_path):
    """Gives a data set of photographs of many sizes, with these transforms."""
    (tmp_path / "class").mkdir()
    # For a side of 331, the auto-augment shifts are whole numbers, or just below.
    for number, size in enumerate([(331, 60), (45, 331), *((50 + n, 70 - n) for n in range(10))]):
        Image.fromarray(np.asarray(photo(*size, number))).save(tmp_path / f"class/{number}.jpg")
    return lambda *transforms: datasets.ImageFolder(tmp_path, v1.Compose(transforms))


def each_augmentation(version, pick, channels):
    """Functions that make one transform each, with options that `pick` chooses."""

    def warp():
        fill = pick(0, None, 77, (9, 99, 199)[:channels])
        return {"interpolation": pick(*WARPS), "fill": fill}

    def chance():
        return pick(0.3, 0.5, 1)

    def centre():
        return pick(None, (0, 0), [7.5, 11])

    sides = (3, 5, 9) if channels == 3 else (5, 9)
    return [
        lambda: version.ColorJitter(pick(0, 0.4), pick(0, 0.8), pick(0, (0, 3)), pick(0, 0.1, 0.5)),
        lambda: version.Grayscale(channels),
        lambda: version.RandomGrayscale(chance()),
        lambda: version.GaussianBlur((pick(*sides), pick(*sides)), pick((0.1, 2.0), 1.5)),
        lambda: version.RandomInvert(chance()),
        lambda: version.RandomEqualize(chance()),
        lambda: version.RandomAutocontrast(chance()),
        lambda: version.RandomPosterize(pick(1, 4, 8), chance()),
        lambda: version.RandomSolarize(pick(0, 128, 191.5), chance()),
        lambda: version.RandomAdjustSharpness(pick(0, 0.4, 2), chance()),
        lambda: version.RandomRotation(
            pick(15, (90, 90), 400), expand=pick(False, True), center=centre(), **warp()
        ),
        lambda: version.RandomAffine(
            pick(0, 30),
            pick(None, (0.1, 0.3), (0, 0.2)),
            pick(None, (0.7, 1.3)),
            pick(None, 10, (-5, 20, -15, 0)),
            center=centre(),
            **warp(),
        ),
        lambda: version.RandAugment(pick(1, 2, 3), pick(0, 9, 30), **warp()),
        lambda: version.TrivialAugmentWide(pick(31, 5), **warp()),
        lambda: version.AutoAugment(pick(*v1.AutoAugmentPolicy), **warp()),
        lambda: version.Resize((pick(17, 40), pick(20, 33)), pick(*RESIZES)),
        lambda: version.RandomResizedCrop(pick(16, 35), (0.3, 1), interpolation=pick(*RESIZES)),
        lambda: version.RandomCrop(16, 3, pad_if_needed=True, fill=pick(0, 200)),
        lambda: version.RandomHorizontalFlip(),
    ]


def pipeline(pick, channels):
    """Augmentations of both versions, some inside others, and then a tensor's transforms."""

    def one(depth):
        version, kind = pick(v1, v2), pick(*range(8 if depth < 2 else 1))
        if kind < 6:
            return pick(*each_augmentation(version, pick, channels))()
        members = [one(depth + 1) for _ in range(pick(1, 2, 3))]
        if kind == 6:
            return version.RandomApply(members, pick(0.2, 0.8))
        return version.RandomChoice(members, pick(None, [3, 0.5, 0][: len(members)]))

    steps = [one(0) for _ in range(pick(0, 1, 2))]
    if pick(False, False, False, True):
        channels = pick(1, 3)
        steps.append(pick(v1, v2).Grayscale(channels))
    steps += [one(0) for _ in range(pick(1, 2))]
    steps += [pick(v1, v2).CenterCrop(pick(24, 31))]
    value = pick(None, 0, 0.6, (0.1, 0.9, 2)[:channels], "random")
    erasing = [] if value is None else [pick(v1, v2).RandomErasing(0.7, value=value)] * pick(1, 2)
    normalize = [v1.Normalize([0.4], [0.3])]
    last = pick(normalize + erasing, erasing + normalize * (value != "random"))
    return [*steps, *pick([v1.ToTensor()], [v2.ToImage(), v2.ToDtype(torch.float32, True)]), *last]


@settings(max_examples=50)
@given(st.data())
def test_generated_pipelines(vision_set, drawn):
    def pick(*choices):
        return choices[drawn.draw(st.integers(0, len(choices) - 1))]

    name, channels = pick(("CIFAR10", 3), ("MNIST", 1), ("SVHN", 3))
    compare(data.Subset(vision_set(name, *pipeline(pick, channels)), range(10)))


@both_versions
@pytest.mark.parametrize("number", range(len(each_augmentation(v1, max, 3))))
def test_each_augmentation_on_files(folder, version, number):
    choices = random.Random(number)
    transform = each_augmentation(version, lambda *among: choices.choice(among), 3)[number]()
    compare(folder(transform, v1.CenterCrop(44), v1.PILToTensor()))


@both_versions
@pytest.mark.parametrize("name", ["RandAugment", "TrivialAugmentWide", "AutoAugment"])
def test_every_operation_of_a_policy(folder, version, name):
    dataset = folder(getattr(version, name)(fill=9), v1.Resize((30, 30)), v1.PILToTensor())
    compare(dataset, sampler=[0, 1, 2] * 50, batch_size=50)


@pytest.mark.parametrize("workers", [0, 2])
def test_a_damaged_file_leaves_the_generators_as_torch_does(folder, workers):
    choice = v1.RandomChoice([v1.ColorJitter(0.5), v2.RandomChoice([v2.RandomRotation(9)] * 2)])
    erasing = v1.RandomErasing(1, (0.001, 0.03), value="random")
    dataset = folder(choice, v1.CenterCrop(20), v1.ToTensor(), erasing)
    path = Path(dataset.samples[7][0])
    path.write_bytes(path.read_bytes()[:-100])
    assert compare(dataset, outcomes, num_workers=workers, shuffle=False).count(OSError) == 1


def test_erasing_a_pillow_image_and_other_types(vision_set):
    compare(vision_set("CIFAR10", v2.RandomErasing(value=(1, 99, 200)), v1.ToTensor()))
    compare(vision_set("CIFAR10", v1.PILToTensor(), v1.RandomErasing(value=7.9)))
    compare(vision_set("USPS", v1.ToTensor(), v1.RandomErasing(1, (0, 0.02), value="random")))
    doubles = v2.ToImage(), v2.ToDtype(torch.float64, True)
    compare(vision_set("MNIST", *doubles, v2.RandomErasing(value="random"), v2.ToPureTensor()))


@pytest.mark.parametrize("dialect", [V1, V2])
@pytest.mark.parametrize(("taps", "sigma"), [(23, 2.0), (23, 0.7), (9, 5.0), (3, 0.85)])
def test_blurs_round_as_torchs_do_where_a_sum_is_nearly_a_half(dialect, taps, sigma):
    """A separable blur alone gets about ten levels of so many wrong."""
    pixels = np.random.default_rng(taps).integers(0, 256, (401, 399, 3), np.uint8)
    weights = blur_weights(taps, sigma, dialect)
    blur = (v1, v2)[dialect].functional.gaussian_blur
    expected = blur(Image.fromarray(pixels), [taps, taps], [sigma, sigma])
    assert np.array_equal(Effect.blur(weights, weights).apply(pixels), expected)


@pytest.mark.parametrize(("simd", "capability"), [("baseline", "default"), ("avx2", "avx2")])
def test_other_processors(tmp_path, simd, capability):
    """Torch's `uniform_` rounds otherwise without its vector kernels."""
    script = """if True:
        import pathlib, sys
        sys.path += sys.argv[2:]
        from torchvision import transforms as v1
        from vision_runs import compare
        from vision_sets import make_set

        steps = [v1.RandomAffine(30, interpolation=2), v1.ColorJitter(1, 1, 1, 0.3)]
        transform = v1.Compose([*steps, v1.GaussianBlur(9), v1.ToTensor()])
        compare(make_set("STL10", pathlib.Path(sys.argv[1]), 40, transform))
    """
    variables = {"BATCHLOOM_SIMD": simd, "ATEN_CPU_CAPABILITY": capability}
    run_python("-c", script, tmp_path, *sys.path, **variables)


@pytest.mark.parametrize(
    "statement",
    [
        "jitter.hue = None",
        "members[0] = v1.RandomInvert(1)",
        "members.append(v1.RandomInvert(1))",
        "rand.magnitude = 30",
        "auto.policies[:] = [(('Invert', 1.0, None), ('Rotate', 0.9, 9))]",
        "patch.delitem(v2.RandAugment._AUGMENTATION_SPACE, 'Solarize')",
        "patch.setattr(v1.autoaugment, '_apply_op', lambda image, *_, **__: image)",
        "patch.setattr(Image, 'merge', lambda mode, bands: bands[0].convert('RGB'))",
        "patch.setattr(torch.backends.mkldnn, 'enabled', False)",
    ],
)
def test_the_next_batch_shows_an_edit(vision_set, statement):
    members = torch.nn.ModuleList([v1.ColorJitter(hue=0.3), v1.GaussianBlur(9)])
    steps = v1.RandomApply(members, 0.9), v2.RandAugment(), v1.AutoAugment(), v1.ToTensor()
    space = v2.RandAugment._AUGMENTATION_SPACE

    def program(loader):
        maybe, rand, auto, _ = loader.dataset.transform.transforms
        names = {"members": maybe.transforms, "jitter": maybe.transforms[0], **globals()}
        iterator = iter(loader)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(v2.RandAugment, "_AUGMENTATION_SPACE", dict(space))
            yield from islice(iterator, 1)
            exec(statement, {**names, "rand": rand, "auto": auto, "patch": patch})
            yield from iterator

    compare(vision_set("STL10", *steps), program, batch_size=8)


@pytest.mark.parametrize(
    ("before", "after", "reason"),
    [
        ([], [v1.ColorJitter(0.5)], "put it before ToTensor"),
        ([], [v2.RandomRotation(9)], "put it before ToTensor"),
        ([v1.RandomErasing(1)], [], "RandomErasing is given Pillow images"),
        ([], [v1.RandomErasing(), v1.CenterCrop(9)], "CenterCrop comes after RandomErasing"),
        ([], [v1.RandomErasing(value="random"), v1.Normalize(0, 2)], "with value='random'"),
        ([], [v1.RandomErasing(1, value=(1, 2))], "RandomErasing fails"),
        ([], [v1.RandomApply([v1.Normalize(0, 2)])], "Normalize is inside a RandomApply"),
        ([v1.RandomApply([v1.Grayscale(3)])], [], "of only some images"),
        ([v1.RandomApply([v1.RandomPerspective()])], [], "the transform RandomPerspective"),
        ([v1.RandomChoice([v1.Grayscale()], [1, 2])], [], "not a weight for each"),
        ([v1.GaussianBlur(57)], [], "even or too large"),
        ([v1.GaussianBlur(3)], [], "in another order"),
        ([v1.RandomRotation(9, InterpolationMode.BOX)], [], "not one of nearest, bilinear"),
        ([v1.RandAugment(magnitude=31)], [], "magnitude=31"),
        ([v1.RandomPosterize(0)], [], "bits=0"),
    ],
)
def test_refused_augmentations(vision_set, before, after, reason):
    compare(vision_set("MNIST", *before, v1.ToTensor(), *after), outcomes, refusal=reason)


def test_the_first_use_leaves_pythons_generator_alone(vision_set):
    dataset = vision_set("USPS", v1.RandomChoice([v1.RandomInvert(0.123)] * 2), v1.ToTensor())
    before = random.getstate()
    assert "C++" in DataLoader(dataset).explain()
    assert random.getstate() == before
