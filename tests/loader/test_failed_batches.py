"""One rule for errors, and one count of steps, on every path."""

import gc
import pickle
import weakref
from itertools import islice

import numpy as np
import pytest

import batchloom as bl
from batchloom._batcher.batcher import Batcher
from batchloom._batcher.targets.numpy import TARGET
from batchloom.columns._table import Table

torch = pytest.importorskip("torch")
from torch.utils import data

from batchloom.compat.widedeep import WideDeepLoader
from batchloom.torch import DataLoader

pytestmark = pytest.mark.filterwarnings("ignore:.*fork")


class Failing(data.Dataset):
    def __init__(self, bad):
        self.bad = bad

    def __len__(self):
        return 8

    def __getitem__(self, row):
        if row == self.bad:
            raise ZeroDivisionError
        return [row]


def native(bad):
    senders = np.zeros(8, np.int32)
    graphs = bl.Graphs(n_node=[1] * 8, n_edge=[1] * 8, senders=senders, receivers=senders)
    senders[bad] = 1
    return bl.Loader({"row": np.arange(8), "g": graphs}, bl.Sequential(2))


def wide_deep(bad):
    def transform(image):
        return 1 // (round(image.item() * 255) - bad)

    rows = np.arange(8)
    return DataLoader(
        WideDeepLoader({"wide": rows, "deep_img": rows[:, None]}, transform, "test"), 2
    )


LOADERS = {
    "Loader": native,
    "a transform on the C++ path": wide_deep,
    "a bad index": lambda bad: DataLoader(
        data.TensorDataset(torch.arange(8)), 2, sampler=[99 if n == bad else n for n in range(8)]
    ),
    "torch's path": lambda bad: DataLoader(Failing(bad), 2),
    "torch's workers": lambda bad: DataLoader(Failing(bad), 2, num_workers=1),
}


def outcomes(batches, most=9):
    """Each batch's first row, or None for an error."""
    found = []
    while len(found) < most:
        try:
            batch = next(batches)
        except StopIteration:
            break
        except (ZeroDivisionError, IndexError):
            found.append(None)
        else:
            found.append(int(batch["row" if isinstance(batch, dict) else 0][0]))
    return found


@pytest.mark.parametrize("bad", [2, 7])
@pytest.mark.parametrize("name", LOADERS)
def test_a_failed_batch_counts_as_a_step(name, bad):
    whole = [None if first == bad // 2 * 2 else first for first in range(0, 8, 2)]
    for steps in range(1, 5):
        loader, resumed = LOADERS[name](bad), LOADERS[name](bad)
        assert outcomes(iter(loader), steps) == whole[:steps]
        resumed.load_state_dict(loader.state_dict())
        assert outcomes(iter(resumed)) == (whole[steps:] or whole)


@pytest.mark.parametrize(
    ("error", "expected"),
    [(KeyboardInterrupt, [0, 1]), (MemoryError, [0, 1]), (TimeoutError, [0, 1]), (KeyError, [1])],
)
def test_which_errors_are_retried(error, expected):
    errors = [error]

    def transform(batch):
        if errors:
            raise errors.pop()
        return batch["x"].item()

    batcher = Batcher(Table({"x": [0, 1]}), TARGET, transform=transform)
    batches = batcher.run(bl._core.Listed(np.arange(2), 1))
    with pytest.raises(error):
        next(batches)
    assert list(batches) == expected


def test_a_bug_of_ours_skips_no_batch():
    batcher = Batcher(Table({"x": [0, 1]}), TARGET)
    batcher.exporters[0] = TARGET.exporter(batcher.fields[0]._replace(rank=2))
    batches = batcher.run(bl._core.Listed(np.arange(2), 1))
    for _ in range(3):
        with pytest.raises(RuntimeError, match="wrong rank"):
            next(batches)


@pytest.mark.parametrize("threads", [1, 3])
def test_a_frameworks_refusal_of_one_batch_waits_for_its_turn(threads, monkeypatch):
    empty = torch.empty

    def refusing(shape, pin_memory=False, **options):
        if shape == [1, 3]:
            raise IndexError
        return empty(shape, **options)

    monkeypatch.setattr(torch, "empty", refusing)
    monkeypatch.setattr("batchloom._batcher.targets.torch.can_pin", lambda: True)
    columns = {"row": np.arange(4), "x": bl.Ragged.from_list([[0] * n for n in (1, 2, 3, 4)])}
    loader = bl.Loader(columns, bl.Sequential(1), to="torch", pin_memory=True, threads=threads)
    assert outcomes(iter(loader)) == [0, 1, None, 3]


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize(
    "make",
    [
        lambda: data.TensorDataset(torch.zeros(4000, 100)),
        lambda: WideDeepLoader(
            {"wide": np.ones(4000), "deep_img": np.ones((4000, 99))}, None, "test"
        ),
        lambda: Failing(None),
    ],
    ids=["checks", "collate", "torch's path"],
)
def test_a_dataset_that_holds_its_own_loader_and_iterator_is_collected(make, workers):
    dataset = make()
    dataset.loader = DataLoader(dataset, 2, num_workers=workers)
    dataset.batches = iter(dataset.loader)
    next(dataset.batches)
    gone = weakref.ref(dataset)
    del dataset
    gc.collect()
    assert gone() is None


def test_a_loader_that_holds_its_own_iterator_is_collected():
    loader = bl.Loader({"x": np.zeros((4000, 100))}, bl.Shuffled(100), threads=3)
    loader.batches = iter(loader)
    next(loader.batches)
    gone = weakref.ref(loader)
    del loader
    gc.collect()
    assert gone() is None


@pytest.mark.parametrize("dataset", [data.TensorDataset(torch.arange(8)), Failing(None)])
def test_a_pickled_data_loader_keeps_its_position(dataset):
    loader, restored = (DataLoader(dataset, 2, shuffle=True) for _ in range(2))
    batches = iter(loader)
    list(islice(batches, 1))
    restored.load_state_dict(loader.state_dict())
    stopped, copy = pickle.loads(pickle.dumps([loader, restored]))
    assert stopped.state_dict() == copy.state_dict() == loader.state_dict()
    assert outcomes(iter(copy)) == outcomes(batches)
    assert len(list(stopped)) == 4
