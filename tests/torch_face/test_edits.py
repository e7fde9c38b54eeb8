"""Datasets that change while a loader runs, and samples of any layout, side by side with torch."""

import tracemalloc
from contextlib import ExitStack
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

torch = pytest.importorskip("torch")
from torch.utils import data

from batchloom.torch import DataLoader
from getitem_core import make_dataset
from torch_passes import assert_as_torch, next_or_error, numbers

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create", "ignore:.*fork")


class Halves(data.Dataset):
    def __init__(self, x):
        self.tensors = (x,)

    def __len__(self):
        return len(self.tensors[0])

    def __getitem__(self, row):
        return (self.tensors[0][row] / 2,)


class World:
    """A split of a concatenation of splits, and the ways in which a program may change it."""

    def __init__(self, leaf, form, undo):
        self.leaves = [leaf(torch.arange(24).view(6, 2, 2) + 100 * part) for part in range(3)]
        self.inner = data.Subset(self.leaves[0], form([5, 0, 2, 3]))
        self.concat = data.ConcatDataset([self.inner, *self.leaves[1:]])
        self.dataset = data.Subset(self.concat, form(list(range(15, -1, -1))))
        self.chosen, self.undo = form([3, 1, 4, 15, 9, 2, 6, 5]), undo

    def write(self):
        self.leaves[1].tensors[0].add_(1)

    def replace_a_tensor(self):
        self.leaves[0].tensors = (-self.leaves[0].tensors[0],)

    def move_a_tensor(self):
        self.leaves[2].tensors[0].share_memory_().mul_(2)

    def transpose_in_place(self):
        self.leaves[1].tensors[0].transpose_(1, 2)

    def change_a_dtype(self):
        self.leaves[2].tensors[0].data = self.leaves[2].tensors[0].double()

    def edit_outer_indices(self):
        self.dataset.indices[:8] = self.dataset.indices[8:16]

    def edit_inner_indices(self):
        self.inner.indices[1] = -2

    def edit_the_samplers_indices(self):
        self.chosen[:4] = self.chosen[4:]

    def point_outside(self):
        self.inner.indices[2] = 6

    def grow(self):
        self.dataset.indices = [*map(int, self.dataset.indices), 0, 1, 2]

    def shrink(self):
        self.dataset.indices = self.dataset.indices[:-2]

    def swap_parts(self):
        self.concat.datasets[1:] = self.concat.datasets[:0:-1]

    def move_a_boundary(self):
        self.concat.cumulative_sizes[1] -= 1

    def add_a_part(self):
        self.concat.datasets.insert(0, self.leaves[2])
        self.concat.cumulative_sizes = self.concat.cumsum(self.concat.datasets)

    def replace_a_method(self):
        kind, original = type(self.leaves[0]), type(self.leaves[0]).__getitem__
        negated = lambda self, row: (-original(self, row)[0],)  # noqa: E731
        self.undo.enter_context(mock.patch.object(kind, "__getitem__", negated))

    def replace_a_method_of_concat(self):
        first = lambda self, row: self.datasets[1][0]  # noqa: E731
        self.undo.enter_context(mock.patch.object(data.ConcatDataset, "__getitem__", first))

    def give_an_instance_getitems(self):
        self.concat.__getitems__ = lambda rows: [self.concat[0] for _ in rows]

    def change_the_default_dtype(self):
        self.undo.callback(torch.set_default_dtype, torch.get_default_dtype())
        torch.set_default_dtype(torch.float64)

    def register_a_collate_function(self):
        functions = data._utils.collate.default_collate_fn_map
        self.undo.enter_context(mock.patch.dict(functions, {torch.Tensor: lambda b, **_: sum(b)}))


EDITS = [name for name in vars(World) if not name.startswith("_")]


class Editing(data.Sampler):
    """It makes the edits, from inside."""

    def __init__(self, edit):
        self.edit = edit

    def __iter__(self):
        for row in torch.randperm(14).tolist():
            if row % 4 == 0:
                self.edit()
            yield row


def events(kind, leaf, form, sampler, edits, workers=0):
    """Of two passes. Each moment before, between and after the batches may have an edit."""
    with ExitStack() as undo:
        world, names, seen = World(leaf, form, undo), iter(edits), []

        def edit():
            if name := next(names, None):
                getattr(world, name)()

        options = {
            "in order": {},
            "shuffled": {"shuffle": True},
            "replacement": {"sampler": data.RandomSampler(world.dataset, replacement=True)},
            "subset": {"sampler": data.SubsetRandomSampler(world.chosen)},
            "editing": {"sampler": Editing(edit)},
        }[sampler]
        loader = kind(world.dataset, 5, num_workers=workers, **options)
        for _ in range(2):
            batches = iter(loader)
            edit()
            for batch in iter(lambda: next_or_error(batches), None):  # noqa: B023
                seen.append(batch[:1] if workers else batch)  # a worker's error has its traceback
                edit()
        return seen


leaves = st.sampled_from([data.TensorDataset, Halves])
forms = st.sampled_from([list, np.array, torch.tensor, lambda rows: np.array(rows, np.int32)])
samplers = st.sampled_from(["in order", "shuffled", "replacement", "subset", "editing"])
edits = st.lists(st.none() | st.sampled_from(EDITS), min_size=3, max_size=9)
edits = edits.filter(lambda names: names.count("shrink") < 1 or "edit_outer_indices" not in names)


@settings(max_examples=150)
@given(leaves, forms, samplers, edits)
def test_generated_edits(leaf, form, sampler, edits):
    assert_as_torch(lambda kind: events(kind, leaf, form, sampler, edits))


@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.parametrize("leaf", [data.TensorDataset, Halves])
@pytest.mark.parametrize(("sampler", "moment"), [("shuffled", 1), ("subset", 0), ("editing", 2)])
def test_each_edit(edit, leaf, sampler, moment):
    assert_as_torch(lambda kind: events(kind, leaf, list, sampler, [None] * moment + [edit]))


def test_edits_reach_workers_in_the_next_pass():
    names = ["write", "edit_inner_indices", "replace_a_method", "change_the_default_dtype", "grow"]
    assert_as_torch(lambda kind: events(kind, Halves, list, "shuffled", names, workers=1))


def test_the_world_is_gathered():
    for leaf in (data.TensorDataset, Halves):
        assert DataLoader(World(leaf, list, None).dataset).explain().startswith("C++ gather")


def test_a_stock_loader_sees_edits_of_the_indices():
    subset = data.Subset(numbers(9), [0, 1, 2, 3])
    batches = iter(DataLoader(subset, 2).as_stock())
    next(batches)
    subset.indices[2:] = 8, 7
    assert next(batches)[0].tolist() == [8, 7]


def test_one_of_many_tensors_is_replaced():
    def program(kind):
        dataset = data.TensorDataset(*torch.zeros(200, 4))
        dataset.tensors = list(dataset.tensors)
        batches = iter(kind(dataset, 2))
        next(batches)
        dataset.tensors[150] = torch.ones(4)
        return next(batches)

    assert assert_as_torch(program)[150].tolist() == [1, 1]


@pytest.mark.parametrize("kind", [data.TensorDataset, data.Subset, data.StackDataset])
def test_a_method_that_was_replaced_before_the_loader_was_made_runs(kind, monkeypatch):
    dataset = data.StackDataset(data.Subset(numbers(4), range(4)))
    whole = hasattr(kind, "__getitems__") and hasattr(dataset, "__getitems__")
    name = "__getitems__" if whole else "__getitem__"
    monkeypatch.setattr(kind, name, lambda self, rows: [7] * 2)
    assert "7" in str(assert_as_torch(lambda kind: list(kind(dataset, 2))))


def test_a_samplers_method_that_was_replaced_runs(monkeypatch):
    monkeypatch.setattr(data.SequentialSampler, "__iter__", lambda self: iter([3, 1]))
    assert assert_as_torch(lambda kind: list(kind(numbers(4), 2)))[0][0].tolist() == [3, 1]


@pytest.mark.parametrize(
    "make",
    [
        lambda: make_dataset("return self.x[i % 7], i", rows=10**9, x=np.arange(7.0)),
        lambda: data.Subset(data.TensorDataset(torch.ones(1).expand(10**10)), range(5, 10**10, 3)),
        lambda: data.TensorDataset(torch.ones(1, requires_grad=True).expand(10**9)),
        lambda: data.ConcatDataset(
            [data.Subset(make_dataset("return 2 * i", rows=10**9), range(10**9))] * 2
        ),
    ],
)
def test_a_vast_space_of_indices_costs_nothing(make):
    dataset = make()
    sampler = data.RandomSampler(dataset, replacement=True, num_samples=64)
    tracemalloc.start()
    try:
        assert DataLoader(dataset).explain().startswith("C++ gather")
        assert_as_torch(
            lambda kind: [x.tolist() for batch in kind(dataset, 8, sampler=sampler) for x in batch]
        )
        assert tracemalloc.get_traced_memory()[1] < 10**7
    finally:
        tracemalloc.stop()


@st.composite
def laid_out(draw):
    """Five rows of samples with up to five axes, which lie in memory in any order."""
    shape = draw(st.lists(st.integers(1, 3), min_size=3, max_size=5))
    axes = len(shape)
    order = draw(st.just((0, axes - 1, *range(1, axes - 1))) | st.permutations(range(axes)))
    return torch.arange(5.0 * np.prod(shape)).view(5, *shape), tuple(order)


BODIES = [
    "return self.x[i].permute(*self.order)",
    "return self.x[i].permute(*self.order).double() / 255, i",
    "return self.x[i].permute(*self.order).contiguous()",
    "return self.x[i].permute(*self.order).long()",
    "return self.x[i].numpy().transpose(self.order)",
    "return torch.cat([self.x[i].permute(*self.order)] * 2)",
]


@settings(max_examples=60)
@given(laid_out(), st.sampled_from(BODIES), st.integers(1, 3))
def test_a_batch_has_torchs_strides(laid_out, body, batch_size):
    x, order = laid_out
    rows = x.permute(0, *(axis + 1 for axis in order))
    written = make_dataset(body, rows=5, scope={"torch": torch}, x=x, order=order)
    for dataset in (written, data.TensorDataset(rows), rows.numpy()):
        assert DataLoader(dataset).explain().startswith("C++ gather")
        assert_as_torch(lambda kind, dataset=dataset: list(kind(dataset, batch_size)))
    learned = data.TensorDataset(rows.detach().requires_grad_())
    ours, theirs = (next(iter(k(learned, batch_size)))[0] for k in (DataLoader, data.DataLoader))
    assert (ours.stride(), ours.tolist()) == (theirs.stride(), theirs.tolist())


@pytest.mark.parametrize("workers", [0, 1])
def test_clips_are_channels_last_without_workers(workers):
    clips = make_dataset(
        "return self.x[i].permute(0, 3, 1, 2)", rows=2, x=torch.rand(2, 4, 5, 6, 3)
    )
    (batch,) = assert_as_torch(lambda kind: list(kind(clips, 2, num_workers=workers)))
    assert batch.stride()[2] == (30 if workers else 1)


@pytest.mark.parametrize(
    "body",
    ["return self.x[i], torch.Tensor()", "return self.x[i] if self.x.ndim else self.it.__next__()"],
)
def test_harmless_code_is_recognised(body):
    dataset = make_dataset(body, rows=4, scope={"torch": torch}, x=torch.arange(4))
    assert DataLoader(dataset).explain().startswith("C++ gather")
    assert_as_torch(lambda kind: list(kind(dataset, 3)))


def test_a_method_of_tensor_that_is_replaced_in_mid_pass_runs():
    def program(kind):
        batches = iter(kind(make_dataset("return self.x[i].float()", rows=4, x=torch.arange(4)), 2))
        next(batches)
        with mock.patch.object(torch.Tensor, "float", torch.Tensor.neg, create=True):
            return next(batches)

    assert assert_as_torch(program).tolist() == [-2, -3]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_tensors_on_a_gpu_are_gathered_without_waiting_for_it():
    x = torch.arange(600, device="cuda").view(200, 3)
    loader = DataLoader(
        data.ConcatDataset([data.TensorDataset(x, -x), data.TensorDataset(-x, x)]), 64
    )
    torch.cuda.set_sync_debug_mode("error")
    try:
        batches = list(loader)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert loader.explain().startswith("C++ gather")
    assert torch.equal(torch.cat([first for first, _ in batches]), torch.cat([x, -x]))
