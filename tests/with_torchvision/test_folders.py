"""ImageFolder, and resizing."""

import io
import warnings
from copy import deepcopy

import numpy as np
import pytest
import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from PIL import Image, ImageFile
from torch.utils import data
from torchvision import transforms as v1
from torchvision.datasets import ImageFolder
from torchvision.transforms import InterpolationMode, v2

from batchloom.torch import DataLoader
from batchloom.torch._recognise.vision import geometry, oracle
from hostile import raises
from vision_runs import compare, epochs_and_breaks, outcomes

pytestmark = [
    pytest.mark.filterwarnings("ignore:This DataLoader will create"),
    pytest.mark.filterwarnings("ignore:This process .* is multi-threaded"),
]

SIZES = [(48, 64), (90, 41), (33, 33), (37, 120), (420, 4), (7, 9), (64, 65)]


def encoded(size=(48, 64), mode="RGB", kind="JPEG", **options):
    noise = np.random.default_rng(size).integers(0, 256, (*size, 3), np.uint8)
    file = io.BytesIO()
    Image.fromarray(noise).convert(mode).save(file, kind, **options)
    return file.getvalue()


def folder_of(root, files, *transforms):
    for number, content in enumerate(files):
        (root / str(number % 2)).mkdir(exist_ok=True)
        (root / f"{number % 2}/{number:03}.jpg").write_bytes(content)
    return ImageFolder(root, v1.Compose(list(transforms)))


def imagenet(size=24):
    crop, flip = v1.RandomResizedCrop(size), v1.RandomHorizontalFlip()
    return [crop, flip, v1.ToTensor(), v1.Normalize([0.4, 0.5, 0.6], [0.2, 0.3, 0.4])]


@pytest.fixture(scope="module")
def shared_folder(tmp_path_factory):
    files = [encoded(size, subsampling=number % 3) for number, size in enumerate(SIZES * 2)]
    return folder_of(tmp_path_factory.mktemp("photos"), files, *imagenet())


@pytest.fixture
def photos(shared_folder):
    return deepcopy(shared_folder)


@st.composite
def resizing_pipelines(draw):
    def pick(*choices):
        return draw(st.sampled_from(choices))

    def step(kind):
        version, side = pick(v1, v2), draw(st.integers(1, 50))
        size = pick(side, (side, draw(st.integers(1, 50))))
        options = {"interpolation": InterpolationMode(pick("bilinear", "bicubic", "nearest"))}
        if kind == "random":
            scale, ratio = pick((0.08, 1), (1, 1), (0.9, 3)), pick((3 / 4, 4 / 3), (1, 1), (1.5, 5))
            return version.RandomResizedCrop(size, scale, ratio, **options)
        if kind == "resize":
            return version.Resize(size, **options)
        if kind == "limit":
            optional = version is v2 and not raises(lambda: v2.Resize(None, max_size=9), ValueError)
            return version.Resize(pick(side, None) if optional else side, **options, max_size=120)
        if kind == "crop":
            return version.RandomCrop(size, pad_if_needed=pick(True, True, False), fill=(1, 2, 3))
        if kind == "pad":
            return version.Pad((1, 9, 0, 3), 70, pick("constant", "edge"))
        if kind == "centre":
            return version.CenterCrop(size)
        return pick(version.RandomHorizontalFlip, version.RandomVerticalFlip)()

    anything = ("random", "resize", "limit", "crop", "pad", "centre", "flip")
    steps = [step(pick(*anything)) for _ in range(pick(0, 1, 2))]
    steps += [step(pick(*anything[:3])), *(step(pick(*anything)) for _ in range(pick(0, 1)))]
    # A crop that is larger than each of STL10's images would be refused.
    assume(not raises(lambda: v1.Compose(steps)(Image.new("RGB", (96, 96))), ValueError))
    return v1.Compose([*steps, pick(v1.ToTensor, v2.ToImage)()])


@settings(max_examples=40)
@given(resizing_pipelines())
def test_generated_pipelines(shared_folder, vision_set, transform):
    dataset = deepcopy(shared_folder)
    dataset.transform = transform
    compare(data.Subset(dataset, range(7)), outcomes, batch_size=1)
    compare(data.Subset(vision_set("STL10", transform), range(3)), outcomes)


@pytest.mark.parametrize("name", ["MNIST", "CIFAR10"])
def test_resizing_in_memory(vision_set, name):
    mirrored = v1.RandomCrop(40, padding=4, padding_mode="reflect")
    compare(vision_set(name, v1.Pad(2, 9), v1.Resize(40), mirrored, v1.ToTensor()))


def test_the_real_recipes_on_real_photos(reference):
    centred = [v2.Resize(256), v2.CenterCrop(224), v2.ToImage(), v2.ToDtype(torch.float32, True)]
    for folder in ("coco/train", "awkward"):
        for recipe in (imagenet(224), centred):
            compare(ImageFolder(reference / "data/images" / folder, v2.Compose(recipe)))


@pytest.mark.parametrize(
    "options", [{}, {"num_workers": 2}, {"num_workers": 2, "persistent_workers": True}], ids=str
)
def test_epochs_and_breaks(photos, options):
    compare(photos, epochs_and_breaks, batch_size=2, **options)


def test_files_and_arrays_in_one_concatenation(photos, vision_set):
    compare(photos + vision_set("CIFAR10", v1.RandomCrop(24), v1.ToTensor()), num_workers=2)


def test_sides_that_are_close_to_a_half_are_left_to_torch(vision_set, monkeypatch):
    # The side is 20.5 but for the rounding of the scale.
    share = (20.5 / 32) ** 2
    crop = v1.RandomResizedCrop(8, (share - 3e-7, share + 3e-7), (1 - 1e-7, 1 + 1e-7))
    asked, exp = [], oracle.Oracle.exp
    monkeypatch.setattr(oracle.Oracle, "exp", lambda *given: asked.append(1) or exp(*given))
    compare(data.ConcatDataset([vision_set("CIFAR10", crop, v1.ToTensor())] * 8))
    assert len(asked) >= 8 * 23


def damaged_files():
    sound = encoded((64, 48))
    scan = sound.index(b"\xff\xda") + 14

    def with_segment(marker, content):
        return sound[:2] + marker + (len(content) + 2).to_bytes(2, "big") + content + sound[2:]

    return [
        b"",
        b"\xff\xd8",
        b"no image",
        sound[:100],
        sound[:-200],
        sound[:-2],
        sound[:-200] + b"\xff\xd9",
        sound + b"more",
        sound[:-60] + b"\xff\xc0" + sound[-58:],
        sound[:-60] + b"\xff\xd3" + sound[-58:],
        sound[: scan + 9] + b"\xff\xd9" + sound[scan + 11 :],
        sound[: scan + 9] + bytes(40) + sound[scan + 49 :],
        with_segment(b"\xff\xe0", b"JFIF"),
        with_segment(b"\xff\xe2", b"ICC_PROFILE\0"),
        with_segment(b"\xff\xee", b"Adobe"),
        encoded(progressive=True)[:-900] + b"\xff\xd9",
        encoded(kind="PNG")[:-500],
    ]


def unusual_files():
    turned = Image.Exif()
    turned[0x0112] = 6
    return [
        *(encoded(mode=mode) for mode in ("L", "CMYK")),
        *(encoded(mode=mode, kind="PNG") for mode in ("RGBA", "P", "1")),
        encoded(kind="BMP"),
        encoded(progressive=True),
        encoded(exif=turned),
        encoded(keep_rgb=True),
        encoded(restart_marker_blocks=2),
    ]


@pytest.mark.parametrize("workers", [0, 2])
def test_unusual_and_damaged_files(tmp_path, workers):
    dataset = folder_of(tmp_path, unusual_files() + damaged_files() + [encoded()] * 9, *imagenet())
    dataset.samples += [(tmp_path / "absent.jpg", 0), (f"{dataset.samples[-1][0]}\0", 0)]
    seen = compare(dataset, outcomes, batch_size=2, num_workers=workers)
    assert OSError in seen
    assert any(isinstance(each, list) for each in seen)


@pytest.mark.parametrize("truncated", [False, True])
def test_damage_below_the_crop(tmp_path, monkeypatch, truncated):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", truncated)
    dataset = folder_of(tmp_path, damaged_files(), v1.CenterCrop(8), v1.ToTensor())
    compare(dataset, outcomes, batch_size=1)


def test_pillows_limit_on_pixels(photos, monkeypatch):
    DataLoader(photos).explain()
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 2000)
    with warnings.catch_warnings():
        warnings.simplefilter("error", Image.DecompressionBombWarning)
        seen = compare(photos, outcomes, batch_size=1)
    assert Image.DecompressionBombError in seen
    assert Image.DecompressionBombWarning in seen


def test_images_that_do_not_fit(photos):
    photos.transform = v1.Compose([v1.RandomHorizontalFlip(), v1.RandomCrop(35), v1.ToTensor()])
    assert ValueError in compare(photos, outcomes, batch_size=2)
    photos.transform = v1.Compose([v1.RandomHorizontalFlip(), v1.ToTensor()])
    assert RuntimeError in compare(photos, outcomes, batch_size=2)


@pytest.mark.parametrize("workers", [0, 2])
def test_edits_of_the_samples(photos, workers):
    def program(loader):
        iterator = iter(loader)
        yield next(iterator)
        samples = loader.dataset.samples
        samples[:] = [(path, label + 2) for path, label in reversed(samples)]
        yield from iterator
        del samples[5:]
        yield from loader

    compare(photos, program, batch_size=2, num_workers=workers)


def test_plain_files_never_reach_pillow(photos, monkeypatch):
    loader = DataLoader(photos, batch_size=2)
    loader.explain()
    monkeypatch.setattr(Image, "open", None)
    assert len(list(loader)) == 7


@pytest.mark.parametrize(
    ("steps", "reason"),
    [
        ([v2.ToImage(), v2.RandomResizedCrop(8)], "RandomResizedCrop is given tensors"),
        ([v1.RandomResizedCrop(8, ratio=(3, 4)), v1.ToTensor()], "has ratio=(3, 4)"),
        ([v1.RandomCrop(4, 2, padding_mode="reflect"), v1.ToTensor()], "size is not yet fixed"),
    ],
)
def test_refused_transforms(photos, steps, reason):
    photos.transform = v1.Compose(steps)
    compare(photos, outcomes, refusal=reason)


def test_another_loader_is_refused(photos):
    photos.loader = lambda path: Image.new("RGB", (30, 30), len(path))
    compare(photos, refusal="another loader")


def test_a_pillow_that_resizes_otherwise_is_noticed(photos, monkeypatch):
    resize = Image.Image.resize
    monkeypatch.setattr(Image.Image, "resize", lambda image, size, _: resize(image, size, 1))
    monkeypatch.setattr(geometry, "pass_order", geometry.pass_order.__wrapped__)
    compare(photos, refusal="gives other pixels under the installed Pillow")
