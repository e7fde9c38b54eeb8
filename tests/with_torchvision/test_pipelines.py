"""The same pixels and draws as torchvision, or a refusal that says why."""

from unittest import mock

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from torch.utils import data
from torch.utils.data._utils import collate
from torchvision import datasets, tv_tensors
from torchvision import transforms as v1
from torchvision.transforms import v2

from batchloom.torch import DataLoader
from vision_runs import compare, outcomes
from vision_sets import COLOUR, GREY, make_set

HALVES = (torch.bfloat16, torch.half) if torch.__version__ >= "2.2" else ()  # 2.1 cannot pad them


def usual(version=v1):
    tensor = [v1.ToTensor()] if version is v1 else [v2.ToImage(), v2.ToDtype(torch.float32, True)]
    crop = version.RandomCrop(16, padding=4)
    return [crop, version.RandomHorizontalFlip(), *tensor, version.Normalize([0.4], [0.3])]


@pytest.mark.parametrize("version", [v1, v2])
@pytest.mark.parametrize("name", GREY + COLOUR)
def test_every_set(vision_set, name, version):
    compare(vision_set(name, *usual(version)))


@st.composite
def pipelines(draw, channels, size):
    """Any order of transforms that torchvision can run, from both versions."""

    def pick(*choices):
        return draw(st.sampled_from(choices))

    def padding(size, is_tensor):
        sides = st.integers(0, min(6, min(size) - 1))
        lists = [st.lists(sides, min_size=count, max_size=count) for count in (1, 2, 4)]
        colour = 3 if is_tensor or channels == 1 else (9, 99, 199)
        return {
            "padding": draw(st.one_of(sides, *lists)),
            "fill": pick(0, 1, 0.5, 200, colour),
            "padding_mode": pick("constant", "constant", "edge", "reflect", "symmetric"),
        }

    def near(size, least, most):
        return tuple(max(side + pick(0, draw(st.integers(least, most))), 1) for side in size)

    def geometry(is_tensor):
        nonlocal size
        version, kind = pick(v1, v2), pick("flip", "pad", "centre", "crop", "fit")
        if kind == "flip":
            return pick(version.RandomHorizontalFlip, version.RandomVerticalFlip)(pick(0, 0.3, 1))
        if kind == "centre":
            size = near(size, -7, 5)
            return version.CenterCrop(size)
        options = padding(size, is_tensor)
        if options["padding_mode"] != "constant":
            options["fill"] = 0
        if kind == "pad":
            size = v1.Pad(options["padding"])(torch.empty(1, *size)).shape[1:]
            return version.Pad(**options)
        options["padding"] = pick(None, options["padding"])
        if kind == "fit" and min(size) < 10:
            options["padding_mode"] = "edge"
        size = near(size, -7, 3 if kind == "fit" else 0)
        return version.RandomCrop(size, pad_if_needed=kind == "fit", **options)

    def some(make):
        return [make() for _ in range(pick(0, 1, 1, 2, 3))]

    def normalize():
        values = st.lists(st.floats(0.1, 2), min_size=channels, max_size=channels)
        form = pick(list, tuple, np.array, torch.tensor)
        return pick(v1, v2).Normalize(form(draw(values)), draw(values), inplace=pick(False, True))

    steps = some(lambda: geometry(False))
    steps.append(pick(v1.ToTensor, v1.PILToTensor, v2.PILToTensor, v2.ToImage)())
    steps += some(lambda: geometry(True))
    if dtype := pick(torch.float32, torch.float32, torch.float64, *HALVES, None):
        converters = v2.ToDtype(dtype, scale=True), v2.ToDtype(dtype), v1.ConvertImageDtype(dtype)
        steps.append(pick(*converters))
        steps += some(lambda: normalize() if pick(True, False) else geometry(True))
    cut = draw(st.integers(1, len(steps)))
    return [pick(v1, v2).Compose(steps[:cut]), *steps[cut:]]


@settings(max_examples=60)
@given(st.data())
def test_generated_pipelines(vision_set, drawn):
    name, *traits = drawn.draw(
        st.sampled_from([("MNIST", 1, (28, 28)), ("CIFAR10", 3, (32, 32)), ("SVHN", 3, (32, 32))])
    )
    dataset = vision_set(name, *drawn.draw(pipelines(*traits)))
    compare(data.Subset(dataset, range(10, 20)))


def test_draws_go_on_through_the_generators_refills(vision_set):
    compare(data.ConcatDataset([vision_set("USPS", *usual())] * 20), batch_size=200)


def test_subsets_and_concatenations_with_different_transforms(vision_set):
    first = vision_set("CIFAR10", *usual())
    second = vision_set("SVHN", v2.RandomVerticalFlip(), v2.CenterCrop(16), v1.ToTensor())
    split, _ = data.random_split(second, [15, 8], torch.Generator().manual_seed(0))
    joined = data.ConcatDataset([data.Subset(first, [-1, 3, 3, 7]), split, first])
    compare(data.Subset(joined, range(1, 40)))
    compare(joined, sampler=[-1, 0, 9, -30, 4, 5])


def test_parts_of_different_sizes_fail_only_where_they_meet(vision_set):
    flip = v1.RandomHorizontalFlip(), v1.ToTensor()
    joined = vision_set("CIFAR10", *flip) + vision_set("STL10", *flip)
    assert compare(joined, outcomes, shuffle=False).count(RuntimeError) == 1


@pytest.mark.parametrize(
    "convert",
    [
        np.array,
        torch.tensor,
        lambda labels: np.array(labels, np.int16),
        lambda labels: list(np.array(labels)),
        lambda labels: [label + 0.5 for label in labels],
        lambda labels: torch.tensor(labels) / 2,
        lambda labels: list(map(str, labels)),
    ],
)
@pytest.mark.parametrize("name", ["CIFAR10", "MNIST"])
def test_labels_of_any_type(vision_set, name, convert):
    dataset = vision_set(name, v1.ToTensor())
    dataset.targets = convert(list(map(int, dataset.targets)))
    compare(dataset)


def test_whole_rows_as_labels(vision_set):
    dataset = vision_set("QMNIST", v1.ToTensor())
    dataset.compat = False
    assert compare(dataset)[0][1].shape == (5, 8)


def test_images_with_any_strides(vision_set):
    grey, colour = vision_set("EMNIST", *usual()), vision_set("CIFAR10", *usual())
    grey.data, colour.data = grey.data.transpose(1, 2), colour.data[::-1, ::-1, 2:, ::-1]
    compare(grey)
    compare(colour)


def hooked():
    flip = v1.RandomHorizontalFlip()
    flip.register_forward_hook(lambda module, given, image: image.rotate(90))
    return flip


class OwnFlip(v1.RandomHorizontalFlip):
    pass


@pytest.mark.parametrize(
    ("before", "after", "reason"),
    [
        ([v1.AugMix()], [], "the transform AugMix"),
        ([OwnFlip()], [], "the transform OwnFlip"),
        ([], [torch.flatten], "the transform flatten"),
        ([hooked()], [], "RandomHorizontalFlip has a hook"),
        ([v1.Pad(-2)], [], "Pad has padding=-2"),
        ([v1.Pad(28, padding_mode="reflect")], [], "pads more than it can mirror"),
        ([v1.RandomCrop(29)], [], "RandomCrop has size=(29, 29)"),
        ([v1.Normalize([0], [1])], [], "Normalize fails with TypeError"),
        ([], [v1.Normalize([0], [0])], "Normalize fails with ValueError"),
        ([], [v1.Normalize(torch.rand(1, 28, 28), 1)], "mean of shape (1, 28, 28)"),
        ([], [v2.Normalize([0] * 3, [1] * 3)], "Normalize changes the number of channels"),
        ([], [v2.ToDtype(torch.int16, scale=True)], "ToDtype converts to torch.int16"),
    ],
)
def test_refused_transforms(vision_set, before, after, reason):
    compare(vision_set("MNIST", *before, v1.ToTensor(), *after), outcomes, refusal=reason)


@pytest.mark.parametrize(
    ("name", "change", "reason"),
    [
        ("target_transform", lambda old: float, "has a target_transform"),
        ("transform", lambda old: None, "no transform turns the images into tensors"),
        ("data", list, "CIFAR10.data is no longer"),
        ("data", lambda old: old[..., :2], "CIFAR10.data is no longer"),
        ("data", lambda old: old[:20], "20 images, but 23 targets"),
        ("targets", lambda old: dict(enumerate(old)), "targets is a dict"),
        ("__class__", lambda old: type("Own", (old,), {}), "Own is a subclass of CIFAR10"),
    ],
)
def test_refused_sets(vision_set, name, change, reason):
    dataset = vision_set("CIFAR10", v1.ToTensor())
    setattr(dataset, name, change(getattr(dataset, name)))
    compare(dataset, outcomes, refusal=reason)


def test_refused_combinations(vision_set):
    grey, colour = vision_set("MNIST", *usual()), vision_set("CIFAR10", *usual())
    compare(data.StackDataset(grey, grey), refusal="StackDataset")
    compare(grey + colour, outcomes, refusal="differ in their channels")
    compare(grey, worker_init_fn=int, num_workers=1)


def test_refused_settings(vision_set, monkeypatch):
    dataset = vision_set("MNIST", *usual(v2))
    with tv_tensors.set_return_type("TVTensor"):
        assert "set_return_type" in DataLoader(dataset).explain()
    with torch.device("meta"):
        assert "default device" in DataLoader(dataset).explain()
    with monkeypatch.context() as patch:
        patch.setitem(collate.default_collate_fn_map, int, lambda batch, **_: list(batch))
        compare(dataset, refusal="another function for int")
    monkeypatch.setattr(datasets.MNIST, "__len__", lambda self: 9)
    compare(dataset, refusal="MNIST.__len__ has been replaced")


def flip_and_draw(image):
    torch.rand(1)
    return image.transpose(0)


@pytest.mark.parametrize(
    ("owner", "name", "stand_in"),
    [
        (Image, "FLIP_LEFT_RIGHT", Image.FLIP_TOP_BOTTOM),
        (v1.transforms, "F", mock.Mock(wraps=v1.functional, hflip=flip_and_draw)),
    ],
)
def test_a_torchvision_that_behaves_otherwise_is_noticed(vision_set, owner, name, stand_in):
    dataset = vision_set("MNIST", v1.RandomHorizontalFlip(0.77), v1.ToTensor())
    with mock.patch.object(owner, name, stand_in):
        compare(dataset, refusal="gives other pixels or draws")


@pytest.mark.parametrize(
    ("owner", "name", "stand_in"),
    [
        (v1.functional, "hflip", v1.functional.vflip),
        (v1.functional, "center_crop", lambda image, size: image.resize(size)),
        (torch, "rand", torch.zeros),
    ],
)
def test_a_function_that_is_replaced_after_the_first_use(vision_set, owner, name, stand_in):
    dataset = vision_set("MNIST", v1.RandomHorizontalFlip(), v1.CenterCrop(9), v1.ToTensor())

    def program(loader):
        batches = iter(loader)
        yield next(batches)
        with mock.patch.object(owner, name, stand_in):
            yield from batches

    compare(dataset, program)
    with mock.patch.object(owner, name, stand_in):
        compare(dataset, refusal="has been replaced")


def test_the_first_use_leaves_no_trace(tmp_path):
    dataset = make_set("MNIST", tmp_path, 3, v1.Compose([v1.RandomCrop(13), v1.ToTensor()]))
    torch.randn(1, dtype=torch.float64)  # which leaves a second number in the state
    before = torch.get_rng_state(), np.random.get_state()[1].copy(), dataset.data.clone()
    assert "C++" in DataLoader(dataset).explain()
    after = torch.get_rng_state(), np.random.get_state()[1], dataset.data
    assert all(map(np.array_equal, before, after))


def test_no_sample_is_made_in_python(vision_set, monkeypatch):
    loader = DataLoader(vision_set("CIFAR10", *usual()), batch_size=5)
    loader.explain()
    monkeypatch.setattr(Image, "fromarray", None)
    assert len(list(loader)) == 5
