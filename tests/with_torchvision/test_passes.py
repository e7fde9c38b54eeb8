"""Workers, epochs, and programs that change the data set as they go."""

import pickle

import pytest
import torch
from torch.utils import data
from torchvision import transforms as v1

from batchloom.torch import DataLoader
from vision_runs import compare, epochs_and_breaks

pytestmark = [
    pytest.mark.filterwarnings("ignore:This DataLoader will create"),
    pytest.mark.filterwarnings("ignore:This process .* is multi-threaded"),
]


@pytest.fixture
def cifar(vision_set):
    normalize = v1.Normalize([0.1, 0.2, 0.3], torch.tensor([0.5, 0.6, 0.7]))
    crop, flip = v1.RandomCrop(32, padding=4), v1.RandomHorizontalFlip()
    return vision_set("CIFAR10", crop, flip, v1.ToTensor(), normalize)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"generator": torch.Generator().manual_seed(1)},
        {"num_workers": 2},
        {"num_workers": 2, "persistent_workers": True, "drop_last": True},
        {"num_workers": 3, "persistent_workers": True, "prefetch_factor": 1},
        {"num_workers": 1, "persistent_workers": True, "generator": torch.Generator()},
        {"num_workers": 2, "persistent_workers": True, "sampler": [5, -2, 7] * 8},
    ],
    ids=" ".join,
)
def test_epochs_and_breaks(cifar, options):
    compare(cifar, epochs_and_breaks, batch_size=2, **options)


def test_a_sampler_that_draws_between_the_transforms(cifar):
    class Drawing(data.Sampler):
        def __iter__(self):
            return (int(torch.randint(23, ())) for _ in range(30))

    compare(cifar, sampler=Drawing())
    compare(cifar, sampler=Drawing(), num_workers=2)


def test_two_loaders_in_turns(cifar):
    def program(loader):
        return zip(loader, type(loader)(loader.dataset, 3, shuffle=True), strict=False)

    compare(cifar, program)


EDITS = [
    "dataset.transform = v1.ToTensor()",
    "dataset.transform = v1.Compose([v1.RandomPerspective(), v1.ToTensor()])",
    "dataset.target_transform = float",
    "steps.pop(0)",
    "steps[1] = v1.RandomVerticalFlip()",
    "steps[0].padding = 2",
    "steps[0].fill = 77",
    "steps[1].p = 1",
    "steps[1].forward = v1.functional.vflip",
    "steps[1].register_forward_hook(lambda module, given, image: image.rotate(90))",
    "steps[3].mean[1] = 0.9",
    "steps[3].std[1] = 0.9",
    "dataset.data = 255 - dataset.data",
    "dataset.data[:, 3] = 0",
    "dataset.targets = dataset.targets[::-1]",
    "dataset.targets.reverse()",
    "dataset.targets[:] = [0.5] * 23",
]


def edit(dataset, statement):
    exec(statement, {"v1": v1, "dataset": dataset, "steps": dataset.transform.transforms})


def editing(statement):
    """In mid-epoch."""

    def program(loader):
        iterator = iter(loader)
        yield next(iterator)
        edit(loader.dataset, statement)
        yield from iterator
        yield from loader

    return program


@pytest.mark.parametrize("statement", EDITS)
def test_without_workers_the_next_batch_shows_an_edit(cifar, statement):
    compare(cifar, editing(statement))


@pytest.mark.parametrize("statement", ["dataset.data.share_memory_()", "dataset.targets.zero_()"])
def test_edits_of_tensors(vision_set, statement):
    compare(vision_set("MNIST", v1.ToTensor()), editing(statement))


def test_the_default_dtype_changes_in_mid_epoch(cifar):
    def program(loader):
        try:
            yield from editing("import torch; torch.set_default_dtype(torch.float64)")(loader)
        finally:
            torch.set_default_dtype(torch.float32)

    assert compare(cifar, program)[1][0].dtype == torch.float64


def test_workers_see_edits_from_the_next_pass_on(cifar):
    compare(cifar, editing("steps[1].p = 1; dataset.targets.reverse()"), num_workers=2)


def test_persistent_workers_never_see_edits(cifar):
    statement = "steps[1] = v1.RandomPerspective(); dataset.targets.reverse(); dataset.data[:] = 0"
    compare(cifar, editing(statement), num_workers=2, persistent_workers=True)


def test_persistent_workers_see_edits_of_shared_tensors(vision_set):
    def program(loader):
        loader.dataset.targets.share_memory_()
        yield from loader
        loader.dataset.targets.add_(1)
        yield from loader

    compare(vision_set("MNIST", v1.ToTensor()), program, num_workers=1, persistent_workers=True)


def test_a_loader_with_persistent_workers_can_be_pickled(cifar):
    loader = DataLoader(cifar, batch_size=5, num_workers=2, persistent_workers=True)
    next(iter(loader))
    assert len(list(pickle.loads(pickle.dumps(loader)))) == 5


@pytest.mark.parametrize("workers", [0, 2])
def test_as_stock(cifar, workers):
    compare(
        cifar, lambda loader: getattr(loader, "as_stock", lambda: loader)(), num_workers=workers
    )
