"""Inside a user's own dataset, transforms give torchvision's pixels and draws."""

import os
import random
from functools import partial

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw, ImageFilter, ImageOps
from torchvision import transforms as v1
from torchvision import tv_tensors
from torchvision.transforms import InterpolationMode as Mode
from torchvision.transforms import functional, v2

from batchloom.torch import DataLoader
from batchloom.torch._fused import routines
from fused_runs import FUSED, Photos, compare, photo, run

pytestmark = pytest.mark.filterwarnings("ignore:The transform `ToTensor")

VERSIONS = pytest.mark.parametrize("version", [v1, v2], ids=["v1", "v2"])
MEAN, STD = (0.48, 0.45, 0.4), [0.22, 0.23, 0.24]
WARPS = (Mode.NEAREST, Mode.BILINEAR, Mode.BICUBIC)
FILTERS = (*WARPS, Mode.BOX, Mode.HAMMING, Mode.LANCZOS)


def large_photo(number):
    return photo(number, (130, 140))


def to_tensor(version):
    return [v1.ToTensor()] if version is v1 else [v2.ToImage(), v2.ToDtype(torch.float32, True)]


def mocos_blur(image):
    return image.filter(ImageFilter.GaussianBlur(radius=random.uniform(0.1, 2)))


def scribble(image):
    assert type(image) is Image.Image
    ImageDraw.Draw(image).line((0, 0, np.random.randint(20), 9))
    return image


def to_grey(image):
    return image.convert("L")


FOREIGN = (mocos_blur, scribble, to_grey, ImageOps.exif_transpose, v1.RandomPerspective())


def pixel_step(pick, depth=0):
    """Some have arguments that torchvision refuses, for some images or for all."""
    v, p = pick([v1, v2]), pick([0.3, 0.7, 1])
    fill = pick([0, 0, 77, 200.5, (9, 99, 199), [5]])
    size = pick([24, (31, 40), (66, 70)])
    warp = {"interpolation": pick(WARPS), "fill": fill}
    padding = {
        "padding": pick([2, [3, 1], (1, 0, 4, 2), 30, [-2, 1]]),
        "padding_mode": pick(["constant", "constant", "edge", "reflect", "symmetric"]),
        "fill": fill,
    }

    def inner():
        return [pixel_step(pick, depth + 1) for _ in range(pick([1, 2, 3]))]

    makers = [
        lambda: v.Resize(size, pick(FILTERS), antialias=True),
        lambda: v.RandomResizedCrop(size, interpolation=pick(FILTERS), antialias=True),
        lambda: v.CenterCrop(size),
        lambda: v.Pad(**padding),
        lambda: v.RandomCrop(pick([20, (24, 22)]), pad_if_needed=pick([False, True]), **padding),
        lambda: pick([v.RandomHorizontalFlip, v.RandomVerticalFlip])(p),
        lambda: v.ColorJitter(pick([0, 0.4]), pick([0, 0.8]), pick([0, 1.5]), pick([0, 0.1, 0.5])),
        lambda: pick([v.Grayscale(3), v.Grayscale(1), v.RandomGrayscale(p)]),
        lambda: v.GaussianBlur(pick([3, 9, (5, 7), 23])),
        lambda: v.RandomRotation(pick([30, (90, 90)]), expand=pick([False, True]), **warp),
        lambda: v.RandomRotation(180, center=(3, 9), **warp),
        lambda: v.RandomAffine(pick([0, 20]), (0.1, 0.2), (0.8, 1.3), pick([None, 10]), **warp),
        lambda: pick([v.RandAugment, v.TrivialAugmentWide])(**warp),
        lambda: v.AutoAugment(pick(list(v1.AutoAugmentPolicy)), **warp),
        lambda: pick([v.RandomInvert, v.RandomEqualize, v.RandomAutocontrast])(p),
        lambda: pick([v.RandomSolarize(130, p), v.RandomPosterize(3, p)]),
        lambda: v.RandomAdjustSharpness(pick([0, 0.5, 2]), p),
        lambda: v1.Lambda(pick(FOREIGN)),
    ]
    containers = [
        lambda: v.RandomApply(pick([list, list, torch.nn.ModuleList])([v1.ColorJitter(0.5)]), p),
        lambda: v.RandomApply(inner(), p),
        lambda: pick([v.RandomChoice, v.RandomOrder, v.Compose])(inner()),
    ]
    return pick(makers + containers * (depth < 2))()


def pipeline(pick, make_step=pixel_step):
    v = pick([v1, v2])
    steps = [make_step(pick) for _ in range(pick([1, 2, 3, 5]))]
    dtype = pick([torch.float32, torch.float64, torch.bfloat16, torch.float16])
    ends = [[], to_tensor(v), to_tensor(v), [v.PILToTensor(), v.ConvertImageDtype(dtype)]]
    if end := pick(ends):
        mean = pick([MEAN, [0.5], [0.5], torch.tensor([0.3]), np.array([0.4])])
        tail = [
            v.Normalize(mean, [0.3], inplace=pick([False, True])),
            v.RandomErasing(0.8, value=pick([0, "random"])),
            pick([v.RandomHorizontalFlip(), v2.ToPureTensor()]),
        ]
        steps += end + [each for each in tail if pick([False, True, True])]
    return v.Compose(steps)


def edit(seed, transform, batch):
    pick = random.Random(f"{seed} {batch}").choice
    step = pick(transform.transforms)
    if hasattr(step, "mean"):
        step.mean = [0.1 * batch]
    elif isinstance(getattr(step, "p", None), float):
        step.p = 1 - step.p
    else:
        transform.transforms.insert(0, pixel_step(pick))


@pytest.mark.parametrize("part", range(4))
def test_generated_pipelines(part):
    rounds, fused = int(os.environ.get("FUZZ_ROUNDS", "120")), 0
    for seed in range(part, rounds, 4):
        pick = random.Random(seed + int(os.environ.get("FUZZ_SEED", "0"))).choice
        transform, make = (
            pipeline(pick),
            partial(
                photo, size=pick([(70, 83), (70, 83), (130, 140)]), mode=pick(["RGB", "RGB", "L"])
            ),
        )
        try:
            explanation = compare(transform, "", partial(edit, seed), make=make, fails=None)
        except AssertionError as error:
            raise AssertionError(f"seed {seed}, {transform}") from error
        fused += FUSED in explanation
        assert "differs" not in explanation
    assert fused > rounds / 4 * 0.75


def plain_step(pick):
    v, fill = pick([v1, v2]), pick([0, 0, 77, (9, 99, 199)])
    padding = pick([None, 0, 4, [3, 1], (1, 0, 4, 2)]), pick([False, False, True]), fill
    makers = [
        lambda: v.RandomCrop(pick([20, (24, 22)]), *padding, pick(["constant", "edge", "reflect"])),
        lambda: pick([v.RandomHorizontalFlip, v.RandomVerticalFlip])(pick([0.0, 0.3, 0.7, 1.0])),
        lambda: v.RandomRotation(pick([0, 30, (90, 90)]), pick(WARPS), fill=fill),
    ]
    return pick([*makers, *[lambda: pixel_step(pick)] * 3])()


@pytest.mark.parametrize("part", range(2))
def test_generated_pipelines_on_small_images_of_one_size(part, monkeypatch):
    """Their steps are read once, and here again as soon as they are edited."""
    monkeypatch.setattr(routines, "_FIRST_WAIT", 1)
    monkeypatch.setattr(routines, "_LATER_WAIT", 1)
    served, serve = [], routines.Routine.run
    monkeypatch.setattr(routines.Routine, "run", lambda *given: served.append(1) or serve(*given))
    rounds = int(os.environ.get("FUZZ_ROUNDS", "120")) // 3
    for seed in range(part, rounds, 2):
        pick = random.Random(seed + int(os.environ.get("FUZZ_SEED", "0"))).choice
        transform, mode = pipeline(pick, plain_step), pick(["RGB", "RGB", "L"])
        images = [photo(15 * number, (24, 24), mode) for number in range(8)]
        if pick([False, True]):  # as from an array
            images = [Image.fromarray(np.array(each)) for each in images]
        try:
            compare(
                transform, "", partial(edit, seed), make=images.__getitem__, count=8, fails=None
            )
        except AssertionError as error:
            raise AssertionError(f"seed {seed}, {transform}") from error
    assert len(served) > rounds / 2


@VERSIONS
@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_pillow_does_no_pixel_work_in_a_known_pipeline(version, mode, monkeypatch):
    v = version
    steps = [
        v.RandomResizedCrop(40, antialias=True),
        v.RandomCrop(36, padding=2),
        v.RandomHorizontalFlip(),
        v.RandomApply([v.ColorJitter(0.4, 0.4, 0.4, 0.1)], 0.8),
        v.RandomChoice([v.RandomGrayscale(1), v.GaussianBlur(5), v.RandomSolarize(99, 1)]),
        v.RandomRotation(20),
        v.RandomAffine(10, shear=5),
        v.RandAugment(),
        v.AutoAugment(),
        *to_tensor(v),
        v.Normalize([0.4], [0.2]),
        v.RandomErasing(),
    ]
    images = [photo(number, mode=mode) for number in range(40)]
    arguments = {"make": images.__getitem__, "count": 40}
    assert compare(v.Compose(steps), **arguments).endswith(FUSED)

    made = []
    monkeypatch.setattr(routines, "_FIRST_WAIT", 1000)  # whose trials would call Pillow
    monkeypatch.setattr(Image.Image, "_new", lambda *given: made.append(given))
    run(DataLoader, Photos(v.Compose(steps), **arguments))
    assert not made


@pytest.mark.parametrize(
    "options",
    [
        {"auto_augment": "rand-m9-mstd0.5-inc1", "interpolation": "bicubic", "re_prob": 0.5},
        {"auto_augment": "rand-m7-n4", "interpolation": "random", "re_prob": 1, "re_mode": "pixel"},
        {"auto_augment": "original", "use_prefetcher": True},
        {"auto_augment": "3a", "color_jitter": 0.3, "train_crop_mode": "rkrc"},
        {"grayscale_prob": 0.3, "gaussian_blur_prob": 0.5, "color_jitter_prob": 0.5},
        {"is_training": False, "crop_pct": 0.9},
    ],
)
def test_timms_transforms(options):
    data = pytest.importorskip("timm.data")
    transform = data.create_transform(48, **{"is_training": True, **options})
    assert compare(transform, count=40).endswith(FUSED)


def segment(module, image):
    """As segmentation code does: the same draws for an image and its mask."""
    mask, angle = image.convert("P"), random.uniform(-20, 20)
    image, mask = module.resize(image, [150, 130]), module.resize(mask, [150, 130])
    image, mask = module.rotate(image, angle, Mode.BILINEAR), module.rotate(mask, angle)
    return module.to_tensor(module.hflip(image)), mask


@pytest.mark.parametrize("module", [functional, v2.functional], ids=["v1", "v2"])
@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("resize", ([40, 50], Mode.BICUBIC)),
        ("resized_crop", (1, 2, 128, 129, [30, 30])),
        ("rotate", (12.5, Mode.BILINEAR)),
        ("affine", (10, [1, 2], 1.1, [3, 0], Mode.BILINEAR)),
        ("gaussian_blur", ([7, 5], [1.5, 0.8])),
        *((f"adjust_{name}", (0.4,)) for name in ("brightness", "contrast", "hue", "sharpness")),
        ("adjust_saturation", (1.4,)),
        ("equalize", ()),
        ("autocontrast", ()),
        ("solarize", (128,)),
    ],
)
def test_direct_calls(module, name, arguments):
    function = getattr(module, name)
    compare(lambda image: function(image, *arguments), make=large_photo, count=2)


def test_an_image_and_its_mask():
    compare(
        lambda image: segment(functional, image),
        f"{FUSED}, but an image has the mode P",
        make=large_photo,
    )


@pytest.mark.parametrize(
    "transform",
    [
        mocos_blur,
        v1.ToTensor(),
        v1.GaussianBlur(9),
        v2.GaussianBlur(9),
        v2.ColorJitter(0.3, 0.3, 0.3, 0.1),
        torch.nn.Sequential(v1.RandomResizedCrop(70, (0.95, 1)), v1.RandomRotation(9)),
    ],
)
def test_transforms_outside_a_compose(transform):
    compare(transform, make=large_photo)


def test_v2_with_boxes_and_a_mask():
    transform = v2.Compose([v2.Resize((80, 90)), v2.RandomRotation(9), *to_tensor(v2)])

    def with_target(image):
        size = image.height, image.width
        boxes = tv_tensors.BoundingBoxes([[1, 2, 30, 40]], format="XYXY", canvas_size=size)
        target = {"boxes": boxes, "mask": tv_tensors.Mask(torch.ones(size, dtype=torch.uint8))}
        return transform(image, target), transform({"image": image, **target})

    compare(with_target, make=large_photo)
