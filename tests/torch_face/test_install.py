"""`install()`: torch's own DataLoader on the fast path."""

import copy
import gc
import pickle
import warnings
import weakref
from functools import wraps
from itertools import islice

import pytest

from support import assert_same, run_python

torch = pytest.importorskip("torch")
from torch.utils import data

from batchloom.torch import DataLoader, install, uninstall
from torch_passes import Pairs, Stream, assert_as_torch, explained, installed, is_fast, numbers

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create", "ignore:.*fork")
PERSISTENT = {"num_workers": 1, "persistent_workers": True}


def test_a_loader_that_exists_already_gains_and_loses_the_fast_path():
    loader, before = data.DataLoader(numbers(9), 2), dict(vars(data.DataLoader))
    with installed():
        install()
        assert is_fast(loader)
        assert vars(data.DataLoader).keys() == before.keys()
    uninstall()
    assert dict(vars(data.DataLoader)) == before
    assert not is_fast(loader)


def test_another_librarys_wrapper_outlives_uninstall(monkeypatch):
    monkeypatch.setattr(data.DataLoader, "_get_iterator", data.DataLoader._get_iterator)
    loader, calls = data.DataLoader(numbers(4), 2), []
    with installed():
        ours = data.DataLoader._get_iterator
        data.DataLoader._get_iterator = wraps(ours)(lambda self: calls.append(1) or ours(self))
        assert is_fast(loader)
    assert (is_fast(loader), calls) == (False, [1, 1])


@pytest.mark.parametrize("make", [numbers, Pairs])
@pytest.mark.parametrize("options", [{}, {"num_workers": 1}, PERSISTENT])
def test_the_same_batches_and_draws(make, options):
    def program(kind):
        loader = kind(make(11), 3, shuffle=True, **options)
        return [[(b, torch.rand(1)) for b in islice(loader, stop)] for stop in (None, 1, None)]

    assert_as_torch(program)
    with installed():
        assert is_fast(data.DataLoader(make(11), 3, **options))


def test_an_installed_loader_is_still_only_torchs():
    with installed():
        loader = data.DataLoader(numbers(5), 2)
        public = [name for name in dir(loader) if not name.startswith("_")]
        batches = list(loader)
        assert public == [name for name in dir(loader) if not name.startswith("_")]
        assert not hasattr(loader, "state_dict")
        pickled = pickle.dumps(loader)
        assert b"batchloom." not in pickled
        for other in (pickle.loads(pickled), copy.deepcopy(loader), copy.copy(loader)):
            assert is_fast(other)
            assert_same(list(other), batches)


def test_a_dataset_that_holds_its_loader_is_collected():
    with installed():
        dataset = numbers(5)
        dataset.loader = data.DataLoader(dataset, 2)
        list(dataset.loader)
        alive = weakref.ref(dataset)
        del dataset
        gc.collect()
        assert alive() is None


class Doubled(data.DataLoader):
    def __iter__(self):
        return ([2 * rows] for (rows,) in super().__iter__())


class Negated(data.DataLoader):
    def _get_iterator(self):
        return ([-rows] for (rows,) in super()._get_iterator())


class Backwards(data.DataLoader):
    @property
    def _index_sampler(self):
        return list(self.batch_sampler)[::-1]


@pytest.mark.parametrize("subclass", [Doubled, Negated, Backwards])
def test_a_subclass_keeps_its_own_way(subclass):
    assert_as_torch(lambda _: list(subclass(numbers(7), 2, shuffle=True)), drop_in=False)


@pytest.mark.filterwarnings("ignore:.*set_vital")
@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("dataset", [numbers(7), list(range(7)), Stream(7)])
def test_torchdatas_stateful_loader_gains_and_still_resumes(dataset, workers):
    stateful = pytest.importorskip("torchdata.stateful_dataloader").StatefulDataLoader
    options = {"num_workers": workers, "shuffle": None if isinstance(dataset, Stream) else True}

    def program(_):
        first, second = (stateful(dataset, 2, **options) for _ in range(2))
        head = next(iter(first))
        second.load_state_dict(first.state_dict())
        return [head, *second]

    assert len(assert_as_torch(program, drop_in=False)) == 4
    with installed():
        story = explained(stateful(dataset, 2, **options))
    assert ("C++" in story, "shared buffers" in story) == (True, workers > 0)
    assert explained(stateful(dataset, 2, **options)) is None


def test_torchdata_gains_when_it_is_imported_later():
    pytest.importorskip("torchdata")
    run_python(
        "-c",
        "import batchloom.torch, torch; batchloom.torch.install()\n"
        "from torchdata.stateful_dataloader import StatefulDataLoader\n"
        "loader = StatefulDataLoader(torch.arange(4), 2); list(loader)\n"
        "assert loader._batchloom.explanation.startswith('C++ gather')",
    )


@pytest.mark.parametrize("workers", [0, 1])
def test_the_variable_turns_everything_off(workers, monkeypatch):
    monkeypatch.setenv("BATCHLOOM_DISABLE", "1")
    with installed():
        assert type(iter(data.DataLoader(numbers(4), num_workers=workers))).__module__ == (
            data.DataLoader.__module__
        )
    first, second = (DataLoader(numbers(4), num_workers=workers) for _ in range(2))
    (batch,) = next(iter(first))
    assert batch.is_shared() if workers else batch.resize_(100).numel() == 100
    assert first.explain() == "torch's own path: BATCHLOOM_DISABLE is set"
    second.load_state_dict(first.state_dict())
    assert [int(row) for (row,) in second] == [1, 2, 3]


def test_the_drop_in_still_resumes_on_torchs_path():
    with installed():
        first, second = (DataLoader(list("abcdef"), 2) for _ in range(2))
        next(iter(first))
        second.load_state_dict(first.state_dict())
        assert list(second) == [["c", "d"], ["e", "f"]]


def shift(worker):
    data.get_worker_info().dataset.tensors[0].add_(100)


def test_worker_init_fn_is_called():
    with installed():
        loader = data.DataLoader(numbers(2), 2, num_workers=1, worker_init_fn=shift)
        assert next(iter(loader))[0].tolist() == [100, 101]


def test_the_variable_turns_inference_off(monkeypatch):
    monkeypatch.setenv("BATCHLOOM_RECOGNISE", "0")
    needs_gradients = data.TensorDataset(torch.ones(3, requires_grad=True))
    with installed():
        paths = [is_fast(data.DataLoader(each)) for each in (Pairs(3), needs_gradients, numbers(3))]
    assert paths == [False, False, True]


@pytest.mark.parametrize("options", [{"num_workers": 1}, PERSISTENT])
@pytest.mark.parametrize("inferred", [False, True])
def test_workers_keep_the_data_as_it_was(inferred, options):
    def program(kind):
        pairs = Pairs(8)
        dataset = pairs if inferred else data.StackDataset(pairs.x, pairs.y)
        loader, batches = kind(dataset, 2, **options), []
        for _ in range(2):
            iterator = iter(loader)
            for _ in range(4):
                pairs.x += 1
                pairs.y += 1
                batches.append(next(iterator))
            pairs.x = -pairs.x
        return batches

    assert_as_torch(program)


def test_persistent_workers_see_what_is_written_to_shared_memory():
    def program(kind):
        dataset = Pairs(4)
        dataset.x.share_memory_()
        loader = kind(dataset, 2, **PERSISTENT)
        return [(list(loader), dataset.x.add_(1))[0] for _ in range(2)]

    first, second = assert_as_torch(program)
    assert torch.equal(first[0][0] + 1, second[0][0])


def test_persistent_workers_stay_on_the_path_where_they_began():
    early, late = (data.DataLoader(numbers(4), 2, **PERSISTENT) for _ in range(2))
    expected = list(early)
    with installed():
        assert (is_fast(early), is_fast(late)) == (False, True)
    assert_same(list(late), expected)


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_torchs_own_warning_about_pinning():
    def program(kind):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            batches = list(kind(numbers(4), 2, pin_memory=True))
        return batches, [str(each.message) for each in caught]

    assert_as_torch(program)
