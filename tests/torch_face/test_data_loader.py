"""batchloom.torch.DataLoader side by side with torch's."""

import copy
import inspect
import json
import pickle
from collections import namedtuple
from itertools import islice

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import batchloom as bl
from support import assert_same

torch = pytest.importorskip("torch")
from torch.utils import data

from batchloom.torch import DataLoader, install, uninstall
from torch_passes import assert_identical, next_or_error

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create", "ignore:.*fork")
Pair = namedtuple("Pair", "left right")


class Other(torch.Tensor):
    """Only torch's own path takes a subclass."""


class Arrays(data.Dataset):
    def __init__(self, rows):
        self.x, self.y = np.random.default_rng(rows).random((rows, 2)), np.arange(rows, dtype="i2")

    def __len__(self):
        return len(self.y)

    def __getitem__(self, row):
        return {"pair": Pair(self.x[row], (self.y[row],)), "y": self.y[row]}

    def __batchloom_columns__(self):
        return {"pair": Pair(self.x, (self.y,)), "y": self.y}


def table(rows):
    numbers = torch.arange(rows * 6).view(rows, 2, 3)
    return data.TensorDataset(numbers.half().transpose(1, 2), numbers[:, 0, 0] + 100 * rows)


@st.composite
def datasets(draw, leaf, depth=2):
    kind = draw(st.sampled_from(["leaf", "subset", "concat"] if depth else ["leaf"]))
    if kind == "leaf":
        return leaf(draw(st.integers(1, 25)))
    if kind == "concat":
        return data.ConcatDataset(draw(st.lists(datasets(leaf, depth - 1), min_size=1, max_size=3)))
    return draw(subsets(draw(datasets(leaf, depth - 1)), draw(st.integers(1, 40))))


def subsets(dataset, size):
    indices = st.lists(st.integers(-len(dataset), len(dataset) - 1), min_size=size, max_size=size)
    forms = st.sampled_from([list, np.array, torch.tensor])
    return st.builds(lambda form, rows: data.Subset(dataset, form(rows)), forms, indices)


@st.composite
def any_dataset(draw):
    first = draw(
        datasets(
            draw(
                st.sampled_from(
                    [table, Arrays, lambda n: data.StackDataset(table(n), torch.arange(n))]
                )
            )
        )
    )
    second = draw(subsets(draw(datasets(table)), len(first)))
    return draw(
        st.sampled_from(
            [first, data.StackDataset(first, second), data.StackDataset(b=first, a=second)]
        )
    )


class Drawing(data.Sampler):
    """A user's sampler, which draws from the global generator as it goes."""

    def __init__(self, rows):
        self.rows = rows

    def __iter__(self):
        shift = int(torch.randint(self.rows, ()))
        return (
            (int(torch.randint(self.rows, ())) + shift) % self.rows - self.rows
            for _ in range(self.rows)
        )

    def __len__(self):
        return self.rows


class Permuting(Drawing):
    def __iter__(self):
        return iter(torch.randperm(self.rows).tolist())


SAMPLERS = {
    "permuting": lambda n, g: {"sampler": Permuting(n)},
    "in order": lambda n, g: {},
    "shuffle": lambda n, g: {"shuffle": True},
    "replacement": lambda n, g: {"sampler": data.RandomSampler(range(n), True, 70, generator=g)},
    "oversampled": lambda n, g: {
        "sampler": data.RandomSampler(range(n), False, 2 * n + 1, generator=g)
    },
    "subset": lambda n, g: {"sampler": data.SubsetRandomSampler(range(-1, n, 2), generator=g)},
    "weighted": lambda n, g: {
        "sampler": data.WeightedRandomSampler(range(1, n + 1), 30, generator=g)
    },
    "distributed": lambda n, g: {"sampler": data.DistributedSampler(range(n), 2, 1)},
    "user": lambda n, g: {"sampler": Drawing(n)},
    "list": lambda n, g: {"sampler": list(np.arange(n)[::-1])},
}


def history(kind, dataset, sampler, own_generator, stops, **options):
    """The batches of several passes, with the generators' next draws all along the way."""
    torch.manual_seed(1)
    generator = torch.Generator().manual_seed(2) if own_generator else None
    loader = kind(
        dataset, generator=generator, **SAMPLERS[sampler](len(dataset), generator), **options
    )
    events = [len(loader)]

    def draw():
        events.append((torch.rand(1).item(), torch.rand(1, generator=generator).item()))

    for stop in stops:
        batches = iter(loader)
        draw()
        for batch in islice(batches, stop):
            events.append(batch)
            draw()
        draw()
    return loader, events


stops = st.lists(st.none() | st.integers(0, 5), min_size=2, max_size=3)


@pytest.mark.parametrize("sampler", SAMPLERS)
@settings(max_examples=40)
@given(any_dataset(), st.booleans(), stops, st.integers(1, 12), st.booleans())
def test_the_same_batches_and_draws(sampler, dataset, own_generator, stops, batch_size, drop_last):
    arguments = (dataset, sampler, own_generator, stops)
    loader, ours = history(DataLoader, *arguments, batch_size=batch_size, drop_last=drop_last)
    assert loader.explain().startswith("C++ gather")
    assert_identical(
        ours, history(data.DataLoader, *arguments, batch_size=batch_size, drop_last=drop_last)[1]
    )


@pytest.mark.parametrize("sampler", ["shuffle", "replacement", "oversampled", "user"])
@pytest.mark.parametrize("own_generator", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {"num_workers": 2, "batch_size": 4},
        {
            "num_workers": 1,
            "batch_size": 5,
            "drop_last": True,
            "persistent_workers": True,
            "prefetch_factor": 3,
        },
    ],
    ids=["workers", "persistent"],
)
def test_the_same_with_workers(sampler, own_generator, options):
    arguments = (table(32), sampler, own_generator, [None, 0, 5, 6, None])
    assert_same(
        history(DataLoader, *arguments, **options)[1],
        history(data.DataLoader, *arguments, **options)[1],
    )


@pytest.mark.parametrize(
    "options", [{"batch_size": 2}, {"batch_sampler": [[0, 1], [2], [3, -1], [4]]}]
)
@pytest.mark.parametrize(
    "change",
    [
        lambda dataset: dataset.tensors[0].add_(1),
        lambda dataset: dataset.tensors[0].share_memory_().add_(1),
        lambda dataset: setattr(dataset.tensors[0], "data", dataset.tensors[0] + 1),
        lambda dataset: setattr(dataset, "tensors", (dataset.tensors[0].double() + 1,) * 2),
        lambda dataset: setattr(dataset, "tensors", (torch.ones(8).as_subclass(Other),)),
    ],
)
def test_without_workers_a_change_between_batches_is_seen(change, options):
    def run(kind):
        dataset = data.TensorDataset(torch.arange(8.0))
        return [(batch, change(dataset))[0] for batch in kind(dataset, **options)]

    assert_same(run(DataLoader), run(data.DataLoader))


@pytest.mark.parametrize(
    "change", [torch.Tensor.t_, torch.Tensor.requires_grad_, lambda t: t.resize_(1, 2)]
)
def test_a_change_of_layout_between_passes_is_seen(change):
    tensor = torch.arange(4.0).reshape(2, 2).clone()
    loaders = [kind(data.TensorDataset(tensor), 2) for kind in (DataLoader, data.DataLoader)]
    list(loaders[0])
    change(tensor)
    ours, theirs = ([(x.tolist(), x.requires_grad) for (x,) in loader] for loader in loaders)
    assert ours == theirs


def test_the_callers_tensors_stay_resizable():
    tensor = torch.arange(4)
    loader = DataLoader(data.TensorDataset(tensor), 8)
    list(loader)
    tensor.resize_(1000).fill_(3)
    assert sum(batch[0].sum() for batch in loader) == 3000


@pytest.mark.parametrize("index", [5, -6, 2**70])
@pytest.mark.parametrize("bulk", [False, True])
def test_an_index_out_of_range_raises_torchs_error_and_the_pass_goes_on(index, bulk):
    def outcomes(kind):
        torch.manual_seed(0)
        rows = [0, index, -5]
        batches = iter(kind(table(5), sampler=data.SubsetRandomSampler(rows) if bulk else rows))
        return [next_or_error(batches) for _ in rows]

    theirs = outcomes(data.DataLoader)
    assert sum(isinstance(each, tuple) for each in theirs) == 1
    assert_same(outcomes(DataLoader), theirs)


@pytest.mark.parametrize(
    "sampler",
    [
        data.BatchSampler(range(6), 3, False),
        [slice(0, 2), slice(2, 4)],
        torch.tensor([[1], [2]]),
        data.SubsetRandomSampler(torch.tensor([[4]])),
    ],
)
def test_indices_that_are_not_row_numbers(sampler):
    assert_same(
        *(list(kind(table(6), 2, sampler=sampler)) for kind in (DataLoader, data.DataLoader))
    )


def test_a_stock_loader_follows_its_dataset():
    dataset = data.TensorDataset(torch.zeros(4))
    stock = DataLoader(dataset, 4, num_workers=1).as_stock()
    list(stock)
    dataset.tensors = (torch.ones(4),)
    assert_same(list(stock), [[torch.ones(4)]])


class Clamping(data.TensorDataset):
    def __getitem__(self, row):
        return torch.clamp(self.tensors[0][row], -1, 99)


class Negating(Arrays):
    def __getitem__(self, row):
        return -self.y[row]


class Counting(data.IterableDataset):
    def __iter__(self):
        return iter(range(7))


@pytest.mark.parametrize("num_workers", [0, 1])
@pytest.mark.parametrize(
    ("dataset", "options", "reason"),
    [
        (Clamping(torch.arange(7)), {}, "calls clamp"),
        (data.Subset(Negating(7), range(7)), {}, "Negating overrides __getitem__"),
        (table(7), {"collate_fn": len}, "collate_fn"),
        (table(7), {"batch_size": None}, "batch_size is None"),
        (Counting(), {"shuffle": None}, "iterable"),
        (list("abcdefg"), {}, "list has no __batchloom_columns__"),
        (
            data.ConcatDataset([torch.ones(3), torch.ones(4).double()]),
            {},
            "differ in structure, dtype",
        ),
    ],
)
def test_anything_else_takes_torchs_path(dataset, options, reason, num_workers):
    def run(kind):
        torch.manual_seed(0)
        loader = kind(
            dataset, **{"batch_size": 3, "shuffle": True, "num_workers": num_workers, **options}
        )
        return loader, [list(loader), list(islice(loader, 1)), torch.rand(1)]

    loader, ours = run(DataLoader)
    assert loader.explain().startswith("torch's own path")
    assert reason in loader.explain()
    assert_same(ours, run(data.DataLoader)[1])


def test_gradients_flow_and_other_devices_work():
    weights = torch.ones(4, requires_grad=True)
    sum(batch[0].sum() for batch in DataLoader(data.TensorDataset(weights), 2)).backward()
    assert weights.grad.tolist() == [1] * 4
    assert next(iter(DataLoader(data.TensorDataset(torch.ones(4, device="meta")), 2)))[0].is_meta


def test_it_is_a_data_loader_that_can_be_copied():
    assert inspect.signature(DataLoader.__init__) == inspect.signature(data.DataLoader.__init__)
    loader = DataLoader(table(9), 4)
    expected = list(loader)
    assert_same(list(copy.deepcopy(loader)), expected)
    assert_same(list(pickle.loads(pickle.dumps(loader))), expected)
    assert_same(list(loader.as_stock()), expected)
    assert type(loader.as_stock()) is data.DataLoader


@pytest.mark.parametrize(
    "sampler",
    ["in order", "shuffle", "oversampled", "weighted", "distributed", "permuting", "ours"],
)
@pytest.mark.parametrize("own_generator", [False, True])
@pytest.mark.parametrize(
    ("dataset", "workers"), [(table(14), 0), (table(14), 2), (Clamping(torch.arange(14)), 0)]
)
def test_resume_at_every_step(sampler, own_generator, dataset, workers):
    def make(seed):
        torch.manual_seed(seed)
        generator = torch.Generator().manual_seed(seed) if own_generator else None
        if sampler == "ours":
            return DataLoader(
                dataset,
                batch_sampler=bl.torch.BatchSampler(bl.Shuffled(4), 14),
                num_workers=workers,
            )
        return DataLoader(
            dataset, 4, generator=generator, num_workers=workers, **SAMPLERS[sampler](14, generator)
        )

    loader = make(0)
    list(islice(loader, 1))
    getattr(loader.sampler, "set_epoch", int)(3)
    batches, states = zip(
        *[(batch, json.dumps(loader.state_dict())) for batch in loader], strict=True
    )
    for done, state in enumerate(states[:-1], start=1):
        resumed = make(done)
        resumed.load_state_dict(json.loads(state))
        iter(resumed)
        assert json.dumps(resumed.state_dict()) == state
        assert_same(tuple(resumed), batches[done:])
        assert len(list(resumed)) == len(batches)
    resumed = make(9)
    resumed.load_state_dict(json.loads(states[-1]))
    assert len(list(resumed)) == len(batches)


def test_a_resume_that_cannot_be_right_is_refused():
    loader = DataLoader(table(14), 4, sampler=list(range(14)))
    next(iter(loader))
    with pytest.raises(ValueError, match="batches 4, which is now 7"):
        DataLoader(table(14), 2).load_state_dict(loader.state_dict())
    other = DataLoader(table(14), 4, sampler=list(range(13, -1, -1)))
    other.load_state_dict(loader.state_dict())
    with pytest.raises(ValueError, match="drawn another order"):
        list(other)


@pytest.mark.parametrize("sampler", ["shuffle", "replacement", "oversampled"])
@pytest.mark.parametrize("installed", [False, True])
@settings(max_examples=15)
@given(st.integers(1, 40), st.booleans(), stops, st.integers(1, 12), st.booleans())
def test_a_dataset_that_is_not_proven_has_the_same_draws(
    sampler, installed, rows, own_generator, stops, batch_size, drop_last
):
    samples = [(f"row {row}", row) for row in range(rows)]
    arguments = (samples, sampler, own_generator, stops)
    options = {"batch_size": batch_size, "drop_last": drop_last}
    expected = history(data.DataLoader, *arguments, **options)[1]
    try:
        if installed:
            install()
        ours = history(data.DataLoader if installed else DataLoader, *arguments, **options)[1]
    finally:
        uninstall()
    assert_identical(ours, expected)
