"""Unusual samplers, large splits, and the iterator itself, side by side with torch's."""

import array
import tracemalloc
from functools import partial
from itertools import count, islice

import numpy as np
import pytest

torch = pytest.importorskip("torch")
from torch.utils import data

from batchloom.torch import DataLoader, _fast_path
from hostile import raises
from torch_passes import Pairs, assert_as_torch, numbers

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create", "ignore:.*fork")


@pytest.mark.parametrize("own_generator", [False, True])
@pytest.mark.parametrize("replacement", [False, True])
def test_an_endless_sampler_gives_its_first_batches_at_once(replacement, own_generator):
    def program(kind):
        generator = torch.Generator().manual_seed(1) if own_generator else None
        sampler = data.RandomSampler(range(50), replacement, 10**13, generator)
        return list(islice(kind(numbers(50), 900, sampler=sampler), 6))

    assert_as_torch(program)


def test_a_vast_dataset_in_order_gives_its_first_batches_at_once():
    dataset = data.TensorDataset(torch.ones(1).expand(10**10))
    tracemalloc.start()
    try:
        assert len(next(iter(DataLoader(dataset, 8)))[0]) == 8
        assert tracemalloc.get_traced_memory()[1] < 10**7
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("drop_last", [False, True])
def test_rows_that_are_drawn_in_pieces_come_whole_and_resume(drop_last):
    first, second = (DataLoader(numbers(70_001), 999, drop_last=drop_last) for _ in range(2))
    head = list(islice(first, 9))
    second.load_state_dict(first.state_dict())
    rows = torch.cat([batch[0] for batch in [*head, *second]])
    assert torch.equal(rows, torch.arange(69_930 if drop_last else 70_001))


class Reversed(list):
    def __getitem__(self, place):
        return super().__getitem__(-1 - place)


def pandas():
    return pytest.importorskip("pandas")


@pytest.mark.parametrize(
    ("form", "native"),
    [
        (lambda rows: pandas().Series(rows).sample(frac=1, random_state=0), False),
        (lambda rows: dict(reversed(list(enumerate(rows)))), False),
        (Reversed, False),
        (lambda rows: pandas().Index(rows), True),
        (lambda rows: array.array("i", rows), True),
        (lambda rows: list(torch.tensor(rows)), True),
        (lambda rows: list(np.uint8(rows)), True),
    ],
)
def test_indices_are_looked_up_as_torch_looks_them_up(form, native):
    indices = form([5, 1, 4, 8, 2])
    if raises(partial(list, data.SubsetRandomSampler(indices)), Exception):
        pytest.skip("this torch looks them up with tensors, which they refuse")

    def loaders(kind):
        sampled = kind(numbers(9), 2, sampler=data.SubsetRandomSampler(indices))
        return [kind(data.Subset(numbers(9), indices), 2), sampled]

    assert_as_torch(lambda kind: list(map(list, loaders(kind))))
    assert ["in bulk" in each.explain() for each in loaders(DataLoader)] == [native] * 2


@pytest.mark.filterwarnings("ignore:indexing with dtype")
def test_a_tensor_of_bytes_is_a_mask_to_torch():
    subset = data.Subset(numbers(3), torch.ones(2, dtype=torch.uint8))
    assert_as_torch(lambda kind: list(kind(subset)))


@pytest.fixture
def recognitions(monkeypatch):
    """One entry for each time that a dataset is read."""
    calls, spec_of = [], _fast_path.spec_of
    monkeypatch.setattr(_fast_path, "spec_of", lambda *a, **k: calls.append(1) or spec_of(*a, **k))
    return calls


def large_split(form=list):
    return data.Subset(numbers(20_000), form(np.arange(20_000)[::-1].tolist()))


def many_parts():
    return data.ConcatDataset([data.TensorDataset(torch.arange(3) + 9 * n) for n in range(40)])


def edit_indices(dataset):
    dataset.indices[1], dataset.indices[300] = 7, 8


def swap_parts(dataset):
    dataset.datasets[0], dataset.datasets[-1] = dataset.datasets[-1], dataset.datasets[0]


@pytest.mark.parametrize(
    ("make", "change"),
    [
        (large_split, edit_indices),
        (lambda: large_split(np.array), edit_indices),
        (lambda: large_split(torch.tensor), edit_indices),
        (large_split, lambda dataset: setattr(dataset, "indices", range(20_000))),
        (large_split, lambda dataset: setattr(dataset, "dataset", torch.arange(20_000.0))),
        (large_split, lambda dataset: setattr(dataset, "dataset", list(range(20_000)))),
        (many_parts, swap_parts),
        (many_parts, lambda dataset: setattr(dataset.datasets[-1], "tensors", (torch.arange(3),))),
    ],
)
def test_a_change_between_passes_is_never_missed(make, change):
    def program(kind):
        dataset = make()
        loader = kind(dataset, 8)
        before = list(islice(loader, 50))
        change(dataset)
        return before, list(islice(loader, 50))

    assert_as_torch(program)


@pytest.mark.parametrize("make", [large_split, many_parts])
def test_a_large_dataset_that_has_not_changed_is_read_once(make, recognitions):
    loader = DataLoader(make(), 8)
    assert len(list(loader)) == len(list(loader)) == len(loader)
    assert len(recognitions) == 1


def test_an_edit_of_a_splits_indices_needs_no_new_proof(recognitions):
    loader = DataLoader(large_split(), 8)
    next(iter(loader))
    edit_indices(loader.dataset)
    assert (next(iter(loader))[0][1], len(recognitions)) == (7, 1)


@pytest.fixture
def clock(monkeypatch):
    """It moves on by one at each reading, so an attempt to prove a dataset takes one."""
    monkeypatch.setattr(_fast_path, "perf_counter", count().__next__)


def test_a_dataset_that_is_refused_is_seldom_read_again(recognitions, clock):
    loader = DataLoader(list("abc"))
    for _ in range(120):
        list(loader)
    assert len(recognitions) == 5


def test_a_dataset_that_changes_before_each_batch_is_seldom_read_again(recognitions, clock):
    dataset, values = numbers(120), []
    for (value,) in DataLoader(dataset):
        values.append(int(value))
        dataset.tensors = (dataset.tensors[0] + 1,)
    assert values == list(range(0, 240, 2))
    assert len(recognitions) < 10


@pytest.mark.parametrize("drop_last", [False, True])
@pytest.mark.parametrize("num_workers", [0, 1])
@pytest.mark.parametrize("sizes", [[5, 5, 5, 2, 2, 7], [3, 3, 4]])
def test_a_new_batch_size_in_mid_epoch(sizes, num_workers, drop_last):
    def program(kind):
        loader = kind(numbers(50), 3, shuffle=True, num_workers=num_workers, drop_last=drop_last)
        iterator, batches = iter(loader), []
        for size in sizes:
            loader.batch_sampler.batch_size = size
            batches.append(next(iterator))
        return [*batches, *iterator]

    assert_as_torch(program)


@pytest.mark.parametrize("options", [{"batch_size": 2}, {"batch_sampler": [[0, 1]] * 5}])
def test_the_profiler_sees_each_batch_from_when_it_starts(options):
    def program(kind):
        iterator = iter(kind(numbers(10), **options))
        batches = [next(iterator)]
        with torch.autograd.profiler.profile() as profile:
            batches += islice(iterator, 2)
        events = [each.name for each in profile.function_events if "DataLoader" in each.name]
        return events, [*batches, *iterator]

    assert len(assert_as_torch(program)[0]) == 2


@pytest.mark.parametrize("dataset", [numbers(10), Pairs(10), list(range(10))])
@pytest.mark.parametrize("options", [{"shuffle": True}, {"sampler": [4, 3, 2, 1, 0, 9]}])
def test_an_iterator_counts_and_can_be_reset(dataset, options):
    def program(kind):
        loader = kind(dataset, 2, **options)
        iterator = iter(loader)
        assert iterator._dataset is dataset
        events = [next(iterator), iterator._num_yielded, len(iterator)]
        for _ in range(2):
            iterator._reset(loader)
            events += [iterator._num_yielded, list(iterator), iterator._num_yielded]
        return events

    assert_as_torch(program)


@pytest.mark.parametrize("dataset", [numbers(10), list(range(10))])
def test_workers_can_be_shut_down(dataset):
    iterator = iter(DataLoader(dataset, 2, num_workers=1))
    next(iterator)
    assert [worker.is_alive() for worker in iterator._workers] == [True]
    iterator._shutdown_workers()
    assert [worker.is_alive() for worker in iterator._workers] == [False]


def test_persistent_workers_start_anew_when_lightning_clears_the_iterator():
    def program(kind):
        loader = kind(numbers(6), 2, shuffle=True, num_workers=1, persistent_workers=True)
        assert iter(loader) is iter(loader)
        loader._iterator = None
        return list(loader)

    assert_as_torch(program)


def test_a_batch_can_be_given_another_shape_in_place_but_not_more_memory():
    (batch,) = next(iter(DataLoader(numbers(12), 6)))
    assert batch.resize_(2, 3).tolist() == [[0, 1, 2], [3, 4, 5]]
    with pytest.raises(RuntimeError, match="not resizable"):
        batch.resize_(100)


def test_a_function_that_was_registered_with_default_collate_is_used(monkeypatch):
    functions = data._utils.collate.default_collate_fn_map
    monkeypatch.setitem(functions, torch.Tensor, lambda samples, **_: sum(samples))
    assert assert_as_torch(lambda kind: list(kind(numbers(4), 4))) == [[6]]


def test_an_arrays_batches_go_to_the_default_device():
    with torch.device("meta"):
        loader = DataLoader(np.zeros((4, 2)), 2)
        assert "default device" in loader.explain()
