"""What a program can do to torchvision and Pillow without getting a wrong pixel."""

import io
import pickle
import random
import sys
import threading
from functools import partial
from itertools import product
from unittest import mock

import numpy as np
import pytest
import torch
from PIL import Image, ImageEnhance, ImageFilter, ImageOps
from torchvision import transforms as v1
from torchvision import tv_tensors
from torchvision.transforms import _functional_pil, functional, v2

import batchloom.torch
from batchloom import _core
from batchloom.torch import DataLoader
from batchloom.torch._check import Verdict
from batchloom.torch._fast_path import FastPath
from batchloom.torch._fused import arguments, fusion, kernels
from batchloom.torch._fused.steps import passes
from batchloom.torch._recognise.vision.oracle import drawing
from fused_runs import FUSED, Photos, compare, photo, run, seen

pytestmark = pytest.mark.filterwarnings("ignore:The transform `ToTensor")

VERSIONS = pytest.mark.parametrize("v", [v1, v2], ids=["v1", "v2"])


def usual(v=v1):
    return v.Compose(
        [
            v.Resize(50, antialias=True),
            v.RandomCrop(40, padding=3),
            v.RandomHorizontalFlip(0.9),
            v.ColorJitter(0.4, 0.4),
            v.ToTensor(),
            v.Normalize([0.4, 0.5, 0.6], [0.2, 0.2, 0.2]),
        ]
    )


def turn_over(module, given, result=None):
    image = given[0] if result is None else result
    assert type(image) in (Image.Image, torch.Tensor)
    return functional.vflip(image)


@VERSIONS
@pytest.mark.parametrize("place", [2, 5])
@pytest.mark.parametrize("register", ["register_forward_hook", "register_forward_pre_hook"])
def test_a_hook_that_comes_in_mid_run(v, place, register):
    def add(transform, batch):
        getattr(transform.transforms[place], register)(turn_over)

    compare(usual(v), "has a hook", add)


def test_a_hook_on_every_module():
    with torch.nn.modules.module.register_module_forward_hook(turn_over):
        compare(usual(), "every module has a forward hook")


class Upturning(v1.RandomHorizontalFlip):
    def forward(self, image):
        return turn_over(self, [super().forward(image)])


class Twice(v1.Compose):
    def __call__(self, image):
        return super().__call__(image), super().__call__(image)


def test_subclasses():
    compare(Twice([Upturning(), usual()]), f"{FUSED}, but Upturning is an unknown step")


def test_a_transform_that_is_told_to_pass_images_over():
    transform = usual(v2)
    transform.transforms[0]._transformed_types = (torch.Tensor,)
    compare(transform)


def test_a_method_of_one_transform():
    transform = usual()
    transform.transforms[1].get_params = lambda image, size: (1, 2, *size)
    compare(transform, "RandomCrop has a method of its own")


def upturned(function):
    return lambda image, *given, **options: function(ImageOps.flip(image), *given, **options)


PATCHES = [
    (functional, "hflip", lambda _: functional.vflip),
    (functional, "resize", upturned),
    (functional, "to_tensor", upturned),
    (functional, "normalize", lambda normalize: lambda x, *rest: normalize(x.flip(1), *rest)),
    (_functional_pil, "adjust_contrast", upturned),
    (_functional_pil, "pad", upturned),
    (ImageOps, "expand", upturned),
    (Image.Image, "resize", upturned),
    (ImageEnhance.Brightness, "enhance", lambda _: lambda self, factor: self.image.rotate(3)),
    (v1.RandomCrop, "get_params", lambda _: staticmethod(lambda image, size: (1, 2, *size))),
    (v1.RandomHorizontalFlip, "forward", lambda _: lambda self, image: turn_over(self, [image])),
    (v1.Compose, "__call__", lambda _: lambda self, image: self.transforms[0](image)),
]


@pytest.mark.parametrize(
    ("owner", "name", "replace"), PATCHES, ids=[name for _, name, _ in PATCHES]
)
def test_a_replaced_function(owner, name, replace):
    transform, before = usual(), vars(owner).get(name)
    with mock.patch.object(owner, name, replace(getattr(owner, name))):
        compare(transform, "")

    def patched_for_one_call(image):
        first = transform(image)
        with mock.patch.object(owner, name, replace(getattr(owner, name))):
            return first, transform(image)

    compare(patched_for_one_call)
    assert vars(owner).get(name) is before


def test_a_replaced_function_that_uses_its_image_twice_and_draws_on_it(monkeypatch):
    def resize(image, *_):
        left, right = image.resize((30, 50)), image.rotate(10).resize((60, 50))
        right.paste(left, (0, 0))
        assert left == left.copy()
        return right

    monkeypatch.setattr(functional, "resize", resize)
    compare(v1.Compose([v1.ColorJitter(0.3), usual()]))


@VERSIONS
@pytest.mark.parametrize("kind", [list, torch.tensor])
def test_a_mean_that_is_edited_in_place_for_each_sample(v, kind):
    class Drifting:
        def __init__(self):
            self.steps = usual(v)
            self.steps.transforms[-1].mean = kind([0.1, 0.2, 0.3])

        def __call__(self, image):
            self.steps.transforms[-1].mean[1] += 0.125
            return self.steps(image)

    compare(Drifting())


def set_in(place, name, value):
    return lambda steps, _: setattr(steps[place], name, value)


LATE_EDITS = {
    "chance": set_in(1, "p", 0.0),
    "padding": set_in(0, "padding", None),
    "array": set_in(-1, "mean", np.array([0.1, 0.2, 0.3])),
    "method": set_in(2, "forward", ImageOps.flip),
    "class": set_in(1, "__class__", Upturning),
    "in place": lambda steps, _: steps[2].degrees.__setitem__(1, 80.0),
    "hook": lambda steps, _: steps[-1].register_forward_hook(turn_over),
    "step": lambda steps, _: steps.insert(2, v1.Grayscale(3)),
    "end": lambda steps, _: steps.pop(),
    "draw": lambda _, patch: patch.setattr(torch, "rand", torch.zeros),
    "function": lambda _, patch: patch.setattr(functional, "hflip", functional.vflip),
    "forward": lambda _, patch: patch.setattr(v1.RandomRotation, "forward", lambda _, image: image),
}


@pytest.mark.parametrize("edit", LATE_EDITS)
def test_an_edit_of_steps_that_have_long_been_the_same(edit, monkeypatch):
    class Edited:
        def __init__(self):
            moves = v1.RandomCrop(20, 2), v1.RandomHorizontalFlip(), v1.RandomRotation(9)
            self.calls, self.steps = 0, v1.Compose([*moves, *usual().transforms[-2:]])

        def __call__(self, image):
            self.calls += 1
            with monkeypatch.context() as patch:
                if self.calls == 20 or (
                    self.calls > 20 and edit in ("draw", "function", "forward")
                ):
                    LATE_EDITS[edit](self.steps.transforms, patch)
                return self.steps(image)

    compare(Edited(), make=lambda number: photo(15 * number, (24, 24)), count=26)


def test_a_mean_for_each_pixel():
    compare(v1.Compose([usual(), v1.Normalize(torch.rand(3, 40, 40), [1.0])]))


@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16])
def test_another_default_dtype(dtype):
    transform = v1.Compose([v1.RandAugment(), v1.AutoAugment(), v1.GaussianBlur(5), usual()])
    try:
        compare(transform)
        torch.set_default_dtype(dtype)
        compare(transform)
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize(
    "setting", [partial(torch.backends.mkldnn.flags, enabled=False), partial(torch.autocast, "cpu")]
)
@pytest.mark.filterwarnings("ignore:TF32")
def test_a_blur_that_torch_adds_up_otherwise(setting):
    transform = v1.Compose([v1.GaussianBlur(9), v1.ToTensor()])
    compare(transform)
    with setting():
        compare(transform, "torch adds up this blur in another order")


def first_uses(vision_set):
    """Pipelines that draw nothing, and that no other test has had compared with the libraries."""
    passes.cache_clear()
    transform = v2.Compose([v2.CenterCrop(17), v2.Pad(1), v2.ToImage()])
    return Tensors(transform, partial(photo, size=(24, 24)), 40), vision_set(
        "MNIST", *transform.transforms
    )


@pytest.mark.parametrize("which", [0, 1], ids=["fused", "proven"])
def test_trials_leave_the_generators_to_other_threads(vision_set, monkeypatch, which):
    """Another thread draws, as a model's dropout would, whenever Pillow makes an image."""
    dataset, drawn = first_uses(vision_set)[which], []

    def draw():
        drawn.append((torch.rand(1).item(), random.random()))

    def meanwhile(*given, new=Image.Image._new):
        other = threading.Thread(target=draw)
        other.start()
        other.join()
        return new(*given)

    monkeypatch.setattr(Image.Image, "_new", meanwhile)
    loader = DataLoader(dataset, 4, generator=torch.Generator())
    torch.manual_seed(1), random.seed(1)
    list(loader)
    draw()
    found, drawn = drawn, []
    torch.manual_seed(1), random.seed(1)
    for _ in found:
        draw()
    assert len(found) > 8
    assert found == drawn
    assert (FUSED, "C++ gather")[which] in loader.explain()


def test_no_number_is_drawn_twice_when_another_thread_draws_too():
    def work(state, rule, oracle):
        used.extend([oracle.normal(1, 1) for _ in range(9)])
        torch.rand(1)  # the other thread

    torch.manual_seed(4)
    used = []
    for _ in range(20):
        drawing(work, 1)
    assert len(set(used)) == len(used)
    assert torch.initial_seed() == 4


@pytest.mark.parametrize("value", [float("nan"), float("inf"), 1e300, 1e-300, 2000])
def test_numbers_that_only_pillow_takes(value):
    def work(image):
        warped = image.transform((9, 9), 0, (1, value, 0, 0, 1, 0), 2)
        blurred = functional.gaussian_blur(image, [5, 5], [value, value])
        soft = image.filter(ImageFilter.GaussianBlur(2000))
        return warped, blurred, soft, functional.adjust_contrast(image, value)

    compare(work, "", make=partial(photo, size=(130, 140)), count=1)


def test_the_type_that_tv_tensors_return():
    transform = v1.Compose([v2.ToImage(), v1.ConvertImageDtype(torch.float32)])
    compare(transform)
    with tv_tensors.set_return_type("TVTensor"):
        compare(transform)


@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_the_blur_of_a_tensor_of_bytes(mode):
    blur = v1.GaussianBlur(5)
    compare(lambda image: blur(functional.pil_to_tensor(image)), make=partial(photo, mode=mode))


@VERSIONS
@pytest.mark.parametrize("info", [True, False])
def test_small_images_on_their_way_to_an_unknown_step(v, info):
    def make(number):
        image = photo(15 * number, (24, 24))
        image.info = image.info if info else {}
        return image

    moves = v.RandomCrop(20, 2), v.RandomRotation(9), v.AutoAugment()
    compare(v.Compose([*moves, ImageOps.mirror]), "mirror is an unknown", make=make, count=24)
    maybe = v.Compose([v.RandomHorizontalFlip(), v.Resize(24)])
    compare(lambda image: maybe(image) is image, "", make=make, count=24)


@VERSIONS
@pytest.mark.parametrize("mode", ["RGBA", "P", "1", "I", "F", "CMYK", "YCbCr"])
def test_other_modes(v, mode):
    compare(usual(v), f"an image has the mode {mode}", make=partial(photo, mode=mode), fails=None)


@VERSIONS
def test_a_colour_that_is_transparent(v):
    def make(number):
        image = photo(number)
        image.info["transparency"] = (1, 200, 3)
        return image

    compare(v.Compose([v.Resize(30), v.Grayscale(), v.Pad(1)]), "", make=make)
    compare(v.Compose([v.ToTensor()]), "", make=make)


def test_a_fill_for_each_class():
    fill = {Image.Image: (9, 99, 199), "others": 0}
    compare(v2.Compose([v2.Resize(30), v2.Pad(2, fill), v2.RandomRotation(30, fill=fill)]))


def test_tensors_are_left_to_torch():
    steps = [v2.ToImage(), v2.RandomResizedCrop(30, antialias=True)]
    compare(v2.Compose(steps), "RandomResizedCrop is given tensors")


def test_an_untouched_image_is_the_same_object():
    transform = v1.Compose([v1.RandomHorizontalFlip(0), v1.RandomApply([v1.Resize(9)], 0)])
    compare(lambda image: transform(image) is image, "")


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "BMP"])
@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_files_that_are_not_yet_decoded_and_some_of_which_are_cut(kind, mode):
    def make(number):
        file = io.BytesIO()
        photo(15 * number, mode=mode).save(file, kind, dpi=(72, 72))
        return Image.open(io.BytesIO(file.getvalue()[: -900 if number % 2 else None]))

    steps = [v1.RandomHorizontalFlip(), v1.RandomRotation(9, 2), v1.RandomCrop(20)]
    compare(v1.Compose(steps), make=make, count=24, fails=True)


def test_images_that_pillow_keeps_in_several_blocks_or_with_gaps():
    transform = v1.Compose([v1.Resize(30)])
    size, alignment = Image.core.get_block_size(), Image.core.get_alignment()
    try:
        Image.core.set_block_size(4096)
        compare(transform)
        Image.core.set_block_size(size)
        Image.core.set_alignment(64)
        compare(transform)
    finally:
        Image.core.set_block_size(size)
        Image.core.set_alignment(alignment)


@VERSIONS
@pytest.mark.parametrize(
    "make",
    [
        lambda v: [v.RandomCrop(200)],
        lambda v: [v.Resize(9), v.GaussianBlur(23)],
        lambda v: [v.Pad(1, fill=(1, 2))],
        lambda v: [v.RandomRotation(9, v1.InterpolationMode.LANCZOS)],
        lambda v: [v.RandomPosterize(9, p=1)],
        lambda v: [v.Resize(9), v.Normalize([0], [1])],
        lambda v: [v.ToTensor(), v.Normalize([0], [0]), v.RandomErasing()],
        lambda v: [v.ToTensor(), v.Normalize([0, 0], [1, 1]), v.RandomApply([v.Pad(1)])],
        lambda v: [v.PILToTensor(), v.Normalize([0], [1])],
    ],
)
def test_errors_are_torchvisions(v, make):
    compare(v.Compose([v.RandomHorizontalFlip(), *make(v)]), "", fails=True)


@pytest.mark.parametrize("name", [name for name in kernels.KERNELS if name != "solarize_add"])
@pytest.mark.parametrize("channels", [1, 3])
def test_every_kernel_passes_its_probe(name, channels):
    assert kernels.refusal(name, channels) is None


@pytest.fixture
def brightness_is_off(monkeypatch):
    """As if the installed Pillow rounded otherwise."""

    class Effect:
        def __getattr__(self, name):
            return getattr(_core.Effect, name)

        def brightness(self, factor):
            return _core.Effect.brightness(factor + 0.01)

    monkeypatch.setattr(arguments, "Effect", Effect())
    yield
    kernels.probe.cache_clear()


def test_a_kernel_that_fails_its_probe_is_left_out(brightness_is_off):
    kernels.probe.cache_clear()
    compare(usual(), f"{FUSED}, but the installed")


@pytest.mark.parametrize("workers", [0, 1])
def test_the_check_finds_what_a_probe_has_missed(workers, request):
    def verdict():
        loader = DataLoader(Photos(usual()), 2, collate_fn=list, num_workers=workers)
        FastPath.of(loader).verdict = found = Verdict(2, lambda: None)
        list(loader)
        return found.equal, found.difference

    compare(usual())  # which probes here, and so for the workers too
    assert verdict() == (2, None)
    request.getfixturevalue("brightness_is_off")
    assert verdict()[1].startswith("batch 1: the fused ColorJitter gives another result")


def functions():
    owners = (Image.Image, v1.Compose, v2.Compose, v1.ToTensor, _functional_pil, functional)
    tables = v2.functional._utils._KERNEL_REGISTRY.values()
    return [dict(vars(owner)) for owner in owners], [dict(table) for table in tables]


def test_the_libraries_are_as_before_between_batches_and_after_an_error():
    def between(*_):
        assert functions() == before

    before = functions()
    compare(usual(), between=between)
    with pytest.raises(ZeroDivisionError):
        list(DataLoader(Photos(usual(), make=lambda _: 1 / 0)))
    between()


def test_other_threads_get_the_libraries_own_work():
    transform, blur = v1.Compose([v1.Resize(80), v1.ToTensor()]), v1.GaussianBlur(5)
    results = []

    def elsewhere():
        pickle.dumps([transform, functional.resize, functional.to_tensor, ImageOps.equalize])
        steps = [v1.Pad([1]), v1.RandomEqualize(), *[blur] * (torch.__version__ >= "2.2")]
        scripted = torch.jit.script(torch.nn.Sequential(*steps))  # 2.1 cannot unwrap the blur
        results.append(
            scripted(transform(photo(0, (140, 140)).filter(ImageFilter.GaussianBlur()))).shape
        )

    def meanwhile(image):
        other = threading.Thread(target=elsewhere)
        other.start()
        other.join()

    loader = DataLoader(Photos(meanwhile, count=1), collate_fn=list)
    list(loader)
    assert len(results) == 1
    assert "transform" not in loader.explain()


def test_loaders_on_several_threads():
    transform = v1.Compose([v1.Resize(40), v1.Grayscale(), v1.ToTensor()])
    expected, before, found = [seen(transform(photo(n))) for n in range(20)], functions(), []

    def load():
        found.append(
            [each[0] for each in DataLoader(Photos(transform, count=20), None, collate_fn=tuple)]
        )

    threads = [threading.Thread(target=load) for _ in range(3)]
    for step in ("start", "join"):
        for each in threads:
            getattr(each, step)()
    assert found == [expected] * 3
    assert functions() == before


class Stream(torch.utils.data.IterableDataset):
    def __init__(self, transform):
        self.transform = transform

    def __iter__(self):
        return (self.transform(photo(number)) for number in range(6))


class Tensors(Photos):
    def __getitem__(self, index):
        return self.transform(self.make(index))


@pytest.mark.parametrize(
    ("kind", "start", "installed"),
    [
        *product([Tensors, Stream], [None, "fork"], [False, True]),
        (Tensors, "spawn", False),
        (Stream, "forkserver", True),
    ],
)
def test_every_kind_of_loader(kind, start, installed):
    options = {"num_workers": 1, "multiprocessing_context": "fork"} if start else {}
    expected, _ = run(torch.utils.data.DataLoader, kind(usual()), **options)
    if start:
        options["multiprocessing_context"] = start
    if installed:
        batchloom.torch.install()
    try:
        ours = torch.utils.data.DataLoader if installed else DataLoader
        found, loader = run(ours, kind(usual()), **options)
    finally:
        batchloom.torch.uninstall()
    assert seen(found) == seen(expected)
    assert FUSED in FastPath.of(loader).explanation


def test_a_torchvision_with_other_insides(monkeypatch):
    monkeypatch.setitem(sys.modules, "batchloom.torch._fused.seams", None)
    monkeypatch.setattr(fusion, "_seams", fusion._seams.__wrapped__)
    compare(usual(), "this version of torchvision is not known")


def test_it_can_be_turned_off(monkeypatch):
    monkeypatch.setenv("BATCHLOOM_DISABLE", "1")
    before = functions()
    compare(lambda image: (functions() == before, usual()(image)), "BATCHLOOM_DISABLE")


def test_a_loader_without_transforms_soon_leaves_the_libraries_alone_and_comes_back():
    original, transform = Image.Image.resize, usual()

    class Late(torch.utils.data.Dataset):
        def __getitem__(self, index):
            if index >= 100:
                transform(photo(0, (20, 20)))
            return Image.Image.resize is not original

    patched = torch.cat(list(DataLoader(Late(), sampler=range(150))))
    assert patched[20:100].sum() <= 3
    assert patched[-20:].all()
