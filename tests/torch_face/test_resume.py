"""The drop-in's `state_dict()`: a run that is stopped and resumed, beside one that is not."""

import json
import multiprocessing
import pickle
import random
from itertools import islice

import numpy as np
import pytest

import batchloom as bl
from support import assert_same

torch = pytest.importorskip("torch")
from torch.utils import data

from batchloom.torch import BatchSampler, DataLoader
from torch_passes import Made, Stream, next_or_error, numbers

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create", "ignore:.*fork")


def seed_all(seed):
    torch.manual_seed(seed)
    np.random.seed(seed)
    random.seed(seed)


def saved(loader):
    return json.loads(json.dumps(loader.state_dict()))


def augmented(row):
    worker = data.get_worker_info()
    draws = torch.rand(()).item(), np.random.randn(), random.gauss(0, 1)
    return torch.tensor([row, worker.id, worker.seed % 1000, *draws], dtype=torch.float64)


def rows_of(batches):
    return [int(row) for (batch,) in batches for row in batch]


class FromNumpy(data.Sampler):
    def __iter__(self):
        return iter(np.random.permutation(12).tolist())


class Eager:
    """A batch sampler that draws as `iter()` is called on it."""

    def __iter__(self):
        rows = random.sample(range(12), 12)
        return iter([rows[at : at + 3] for at in range(0, 12, 3)])


ORDERS = {
    "shuffle": lambda: {"batch_size": 3, "shuffle": True},
    "generator": lambda: {"batch_size": 3, "shuffle": True, "generator": torch.Generator()},
    "numpy": lambda: {"batch_size": 3, "sampler": FromNumpy()},
    "eager": lambda: {"batch_sampler": Eager()},
}


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("epochs_a_run", [1, 2])
def test_a_seeded_script_that_saves_only_the_loader_gets_a_new_order_each_epoch(
    order, epochs_a_run
):
    state, orders = None, []
    for _ in range(4):
        seed_all(0)
        loader = DataLoader(numbers(12), **ORDERS[order]())
        if state:
            loader.load_state_dict(state)
        orders += [tuple(rows_of(loader)) for _ in range(epochs_a_run)]
        state = saved(loader)
    assert len(set(orders)) == len(orders)
    assert all(sorted(each) == list(range(12)) for each in orders)


@pytest.mark.parametrize(
    "options", [{}, {"persistent_workers": True}, {"generator": True}], ids=["plain", "kept", "own"]
)
@pytest.mark.parametrize("dataset", [Made(2, augmented), Stream(2, augmented)])
def test_such_a_script_gets_new_augmentations_each_epoch(dataset, options):
    state, draws = None, set()
    for _ in range(3):
        seed_all(0)
        own = {"generator": torch.Generator()} if "generator" in options else options
        loader = DataLoader(dataset, 2, num_workers=1, **own)
        if state:
            loader.load_state_dict(state)
        draws |= {draw for batch in loader for draw in batch[:, 3:].flatten().tolist()}
        state = saved(loader)
    assert len(draws) == 3 * 2 * 3


def run(make, checkpoint, stop):
    """Three epochs or the rest of them, as a script that saves its generators too."""
    seed_all(0)
    loader, first_epoch, seen = make(), 0, []
    if checkpoint:
        first_epoch, state, generators = checkpoint
        loader.load_state_dict(state)
        torch.set_rng_state(generators[0])
        np.random.set_state(generators[1])
        random.setstate(generators[2])

    def stopped(epoch):
        return (
            epoch,
            saved(loader),
            (torch.get_rng_state(), np.random.get_state(), random.getstate()),
        )

    for epoch in range(first_epoch, 3):
        for batch in loader:
            seen.append((batch, torch.rand(1)))
            if len(seen) == stop and stop % 4:
                return seen, stopped(epoch)
        if len(seen) == stop:
            return seen, stopped(epoch + 1)
    return seen, None


def assert_resumes_exactly(make, stops):
    whole, _ = run(make, None, None)
    for stop in stops:
        head, checkpoint = run(make, None, stop)
        assert_same(head + run(make, checkpoint, None)[0], whole)


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("dataset", [numbers(12), Made(12, int)])
def test_a_script_that_restores_its_generators_gets_the_unbroken_run(order, dataset):
    assert_resumes_exactly(lambda: DataLoader(dataset, **ORDERS[order]()), range(1, 9))


@pytest.mark.parametrize("persistent", [False, True])
@pytest.mark.parametrize(
    "order",
    [ORDERS["shuffle"], lambda: {"batch_sampler": BatchSampler(bl.Shuffled(3), 12)}],
    ids=["shuffle", "plan"],
)
def test_workers_go_on_with_the_same_augmentations(order, persistent):
    options = {"num_workers": 2, "persistent_workers": persistent}
    assert_resumes_exactly(lambda: DataLoader(Made(12, augmented), **order(), **options), [1, 4, 7])


def test_a_script_that_reseeds_each_epoch_keeps_its_order():
    first, second = (DataLoader(numbers(12), 3, shuffle=True) for _ in range(2))
    orders = [(seed_all(0), rows_of(first))[1] for _ in range(2)]
    second.load_state_dict(saved(first))
    seed_all(0)
    assert rows_of(second) == orders[0] == orders[1]


def failing(row):
    sample = augmented(row)
    if row == 1:
        raise KeyError(row)
    return sample


def test_a_resume_after_a_break_a_failed_batch_and_a_throwaway_iterator():
    def make():
        return DataLoader(Made(8, failing), num_workers=2, persistent_workers=True)

    seed_all(0)
    loader = make()
    next(iter(loader))  # the workers go on to draw for batches that nobody takes
    batches = iter(loader)
    assert [next_or_error(batches)[0] for _ in range(2)][1] == "KeyError"
    state, rest = saved(loader), list(batches)
    for resumed in (make(), loader, pickle.loads(pickle.dumps(make()))):
        resumed.load_state_dict(state)
        iter(resumed)
        assert_same(list(resumed), rest)


def test_other_workers_finish_the_epoch_with_draws_of_their_own():
    first, second = (DataLoader(Made(6, augmented), num_workers=count) for count in (2, 1))
    head = list(islice(first, 3))
    second.load_state_dict(saved(first))
    whole = torch.cat([*head, *second])
    assert whole[:, 0].tolist() == list(range(6))
    assert len(whole[:, 3].unique()) == 6


@pytest.mark.skipif(not hasattr(DataLoader([0]), "in_order"), reason="this torch keeps the order")
@pytest.mark.parametrize("resumed_workers", [0, 2])
@pytest.mark.parametrize("plan", [False, True])
def test_batches_that_came_out_of_order_do_not_come_again(plan, resumed_workers):
    go = multiprocessing.get_context("fork").Event()

    def make(dataset, workers):
        order = {"batch_sampler": BatchSampler(bl.Sequential(1), 9)} if plan else {}
        context = "fork" if workers else None
        return DataLoader(
            dataset, num_workers=workers, in_order=False, multiprocessing_context=context, **order
        )

    loader = make(Made(9, lambda row: (row or go.wait()) and torch.tensor(row)), 2)
    batches = iter(loader)
    seen = [int(next(batches)) for _ in range(2)]
    state = saved(loader)
    go.set()
    assert seen == [1, 3]
    for count in (2, None):
        loader = make(torch.arange(9), resumed_workers)
        loader.load_state_dict(state)
        seen += map(int, islice(loader, count))
        state = saved(loader)
    assert sorted(seen) == list(range(9))


@pytest.mark.parametrize("workers", [0, 1])
def test_an_iterable_dataset_can_be_saved_but_goes_on_only_from_an_epochs_end(workers):
    first, second = (DataLoader(Stream(6), 2, num_workers=workers) for _ in range(2))
    batches = iter(first)
    next(batches)
    with pytest.raises(ValueError, match=r"1 batches into an iterable .* StatefulDataLoader"):
        second.load_state_dict(saved(first))
    list(batches)
    for state in (saved(first), {}):
        second.load_state_dict(state)
        assert torch.cat(list(second)).tolist() == list(range(6))


def on_rank(rank, world_size, workers=0, kind=DataLoader):
    sampler = BatchSampler(bl.Shuffled(2), 30, rank=rank, world_size=world_size)
    return kind(numbers(30), batch_sampler=sampler, num_workers=workers)


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("world_size", [1, 2, 3])
def test_around_a_plan_any_ranks_state_resumes_on_any_world_size(world_size, workers):
    loaders = [on_rank(rank, 2, workers) for rank in range(2)]
    seen = [row for loader in loaders for row in rows_of(islice(loader, 3))]
    for rank in range(world_size):
        resumed = on_rank(rank, world_size, workers)
        resumed.load_state_dict(saved(loaders[0]))
        seen += rows_of(resumed)
    assert sorted(seen) == list(range(30))


def test_one_ranks_state_of_a_distributed_sampler_serves_another():
    def make(rank):
        return DataLoader(numbers(12), 2, sampler=data.DistributedSampler(range(12), 2, rank))

    first, second = make(0), make(1)
    next(iter(first))
    second.load_state_dict(saved(first))
    assert rows_of(second) == rows_of(make(1))[2:]


@pytest.mark.parametrize("taken", [1, 13, 15])
def test_a_batch_samplers_own_state_loses_nothing_to_workers(taken):
    loader, resumed = on_rank(0, 1, 2, data.DataLoader), on_rank(0, 1)
    whole = rows_of(resumed) + rows_of(resumed)
    head = rows_of(islice(loader, taken))  # after which torch's iterator is gone
    resumed.batch_sampler.load_state_dict(loader.batch_sampler.state_dict())
    assert head + rows_of(resumed) == whole[: 60 if taken == 15 else 30]


class Episodes:
    """A batch sampler that draws as it goes."""

    def __iter__(self):
        for _ in range(4):
            yield torch.randperm(1000)[:3].tolist()


def test_a_restarted_script_that_seeds_only_torch_gets_new_episodes():
    state, episodes = None, []
    for _ in range(3):
        torch.manual_seed(0)
        np.random.seed(None)
        loader = DataLoader(numbers(1000), batch_sampler=Episodes())
        if state:
            loader.load_state_dict(state)
        episodes += [tuple(batch.tolist()) for (batch,) in loader]
        state = saved(loader)
    assert len(set(episodes)) == 12


def test_restarted_ranks_that_share_one_generator_still_share_the_rows_out():
    class Share(data.Sampler):
        def __init__(self, rank):
            self.first = rank

        def __iter__(self):
            return iter(random.sample(range(24), 24)[self.first :: 2])

    states, orders = [None, None], []
    for _ in range(3):
        orders.append([])
        for rank in range(2):
            random.seed(0)
            torch.manual_seed(rank)
            loader = DataLoader(numbers(24), 3, sampler=Share(rank))
            if states[rank]:
                loader.load_state_dict(states[rank])
            orders[-1] += rows_of(loader)
            states[rank] = saved(loader)
    assert [sorted(each) for each in orders] == [list(range(24))] * 3
    assert len(set(map(tuple, orders))) == 3


def test_a_script_that_seeds_each_epoch_by_its_number_gets_the_unbroken_run():
    def epochs(loader):
        return [(torch.manual_seed(epoch), rows_of(loader))[1] for epoch in range(3)]

    unbroken, stopped, resumed = (DataLoader(numbers(12), 3, shuffle=True) for _ in range(3))
    torch.manual_seed(0)
    head = rows_of(islice(stopped, 2))
    resumed.load_state_dict(saved(stopped))
    rest, *later = epochs(resumed)
    assert [head + rest, *later] == epochs(unbroken)


def test_a_sampler_without_a_length_that_was_saved_at_its_last_batch():
    first, second = (DataLoader(numbers(12), batch_sampler=Eager()) for _ in range(2))
    list(islice(first, 4))
    second.load_state_dict(saved(first))
    assert [len(list(second)) for _ in range(3)] == [0, 4, 4]


@pytest.mark.parametrize("plan", [False, True])
def test_a_state_from_before_the_first_batch_loses_nothing_to_workers(plan):
    def make():
        order = {"batch_sampler": BatchSampler(bl.Shuffled(3), 12)} if plan else ORDERS["shuffle"]()
        return DataLoader(numbers(12), num_workers=2, **order)

    loader = make()
    batches = iter(loader)
    before, head = saved(loader), rows_of(islice(batches, 1))
    after, rest = saved(loader), rows_of(batches)
    for state, expected in [(before, head + rest), (after, rest)]:
        resumed = make()
        resumed.load_state_dict(state)
        assert rows_of(resumed) == expected


class InBuckets:
    def __iter__(self):
        for first in (0, 6):
            yield from (torch.randperm(6) + first).view(3, 2)


def test_a_sampler_whose_draws_lay_between_the_models_is_refused():
    torch.manual_seed(0)
    first, second = (DataLoader(numbers(12), batch_sampler=InBuckets()) for _ in range(2))
    for _ in islice(first, 5):
        torch.rand(1)
    second.load_state_dict(saved(first))
    with pytest.raises(ValueError, match="drawn another order"):
        list(second)


def test_samplers_that_are_replaced_are_followed():
    first, second = (DataLoader(numbers(12), 3) for _ in range(2))
    for loader in (first, second):
        list(loader)
        loader.batch_sampler.sampler = data.RandomSampler(range(12), generator=torch.Generator())
    batches = iter(first)
    next(batches)
    second.batch_sampler.sampler.generator.manual_seed(5)
    second.load_state_dict(saved(first))
    assert rows_of(second) == rows_of(batches)
    object.__setattr__(first, "batch_sampler", [[4, 2]])
    assert (len(first), rows_of(first)) == (1, [4, 2])
