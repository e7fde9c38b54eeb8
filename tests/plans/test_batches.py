import pickle
import random
from itertools import count, islice

import numpy as np
import pytest

import batchloom as bl
from running import python


def loader_of(function, *, plan=None, **options):
    return bl.Loader({"row": np.arange(20)}, bl.Batches(function, **plan or {}), **options)


def rows_of(batches):
    return [batch["row"].tolist() for batch in batches]


def in_fours(epoch, rng):
    return rng.permutation(20).reshape(5, 4)


def test_it_gives_what_the_function_lists_and_asks_once_an_epoch():
    asked = []

    def function(epoch, rng):
        asked.append(epoch)
        return [[epoch, 7, 7], range(3), np.array([19], np.uint8)]

    loader = loader_of(function)
    for epoch in range(3):
        assert (len(loader), loader.report().max_batch_size) == (3, 3)
        assert rows_of(loader) == [[epoch, 7, 7], [0, 1, 2], [19]]
    assert asked == [0, 1, 2]


def test_a_list_that_is_filled_again_is_copied():
    def function(epoch, rng):
        batch = [0]
        for batch[0] in range(3):
            yield batch

    assert rows_of(loader_of(function)) == [[0], [1], [2]]


def test_the_global_generators_are_seeded_for_the_call_and_put_back():
    torch = pytest.importorskip("torch")

    def function(epoch, rng):
        return [random.sample(range(20), 9), np.random.permutation(20), torch.randperm(20)]

    def run(own_seed, **options):
        for seed in (random.seed, np.random.seed, torch.manual_seed):
            seed(own_seed)
        loader = loader_of(function, **options)
        epochs = [rows_of(loader) for _ in range(2)]
        return epochs, (random.random(), np.random.rand(), torch.rand(1).item())

    (first, second), after = run(1, seed=5)
    assert run(2, seed=5)[0] == [first, second]
    other_seed = run(1, seed=6)[0][0]
    assert all(a != b != c != a for a, b, c in zip(first, second, other_seed, strict=True))
    assert after == (
        random.Random(1).random(),
        np.random.RandomState(1).rand(),
        torch.rand(1, generator=torch.Generator().manual_seed(1)).item(),
    )


def test_a_function_that_imports_torch_draws_from_it_under_the_seed():
    pytest.importorskip("torch")
    program = """
import numpy as np, batchloom as bl
def function(epoch, rng):
    import torch
    return [torch.randperm(20)]
for _ in range(2):
    print(next(iter(bl.Loader({"row": np.arange(20)}, bl.Batches(function))))["row"].tolist())
"""
    before_the_import, after = python("-c", program).stdout.splitlines()
    assert before_the_import == after


def test_drop_last_keeps_every_batch_whole():
    def ranks(size, **plan):
        return [loader_of(in_fours, plan=plan, rank=rank, world_size=size) for rank in range(size)]

    (listed,) = map(rows_of, ranks(1, drop_last=True))
    assert list(map(rows_of, ranks(2, drop_last=True))) == [listed[0:4:2], listed[1:4:2]]
    assert [rows_of(each)[-1] for each in ranks(2)] == [listed[4][:2], listed[4][2:]]

    first, later = ranks(2, drop_last=True)[0], ranks(4, drop_last=True)[0]
    next(iter(first))
    later.load_state_dict(first.state_dict())  # with three batches left, which fill no step
    assert len(rows_of(later)) == 1
    assert later.state_dict()["epoch"] == 2


def test_a_sampler_of_torchs_is_sharded_and_resumed():
    data = pytest.importorskip("torch").utils.data
    sampler = data.BatchSampler(data.RandomSampler(range(20)), 3, drop_last=False)

    def ranks(size):
        return [loader_of(lambda *_: sampler, rank=rank, world_size=size) for rank in range(size)]

    first, later = ranks(2), ranks(3)
    seen = [rows for loader in first for rows in rows_of(islice(loader, 2))]
    for loader in later:
        loader.load_state_dict(first[0].state_dict())
        seen += rows_of(loader)
    assert sorted(row for rows in seen for row in rows) == list(range(20))


def test_another_count_of_batches_is_refused_unless_num_batches_cuts_them():
    def function(epoch, rng):
        return [[0]] * (3 - epoch)

    loader, cut = loader_of(function), loader_of(function, plan={"num_batches": 2})
    list(loader)
    for _ in range(2):  # the epoch is not used up
        with pytest.raises(ValueError, match=r"epoch 1: .* 2 batches, but 3 .* set num_batches"):
            list(loader)
    assert [len(list(cut)) for _ in range(2)] == [2, 2]
    with pytest.raises(ValueError, match="only 1 batches; lower num_batches"):
        list(cut)


def test_an_endless_function():
    loader = loader_of(lambda epoch, rng: ([n] for n in count()), plan={"num_batches": 3})
    assert rows_of(loader) == [[0], [1], [2]]


def test_no_batches():
    assert list(loader_of(lambda epoch, rng: [])) == []


def test_a_function_that_lists_other_batches_on_resuming_is_refused():
    first = loader_of(in_fours)
    next(iter(first))
    changed = loader_of(lambda epoch, rng: in_fours(epoch, rng)[::-1])
    changed.load_state_dict(first.state_dict())
    assert changed.state_dict()["listing"] == first.state_dict()["listing"]
    with pytest.raises(ValueError, match=r"now gives other batches .* set_epoch"):
        next(iter(changed))
    changed.seek(0, 1)  # as Trainer does after loading a state
    with pytest.raises(ValueError, match="now gives other batches"):
        next(iter(changed))
    changed.set_epoch(1)
    assert rows_of(changed) == rows_of(first)[::-1]


def test_the_state_names_the_function_alike_in_every_process():
    assert loader_of(in_fours).state_dict()["plan"] == "Batches(function=in_fours)"
    assert pickle.loads(pickle.dumps(bl.Batches(in_fours))).function is in_fours


def test_shapes_need_a_batch_size():
    for refused in (lambda: loader_of(in_fours, static=True), loader_of(in_fours).spec):
        with pytest.raises(ValueError, match="give it batch_size"):
            refused()
    loader = loader_of(in_fours, plan={"batch_size": 6}, static=True)
    assert loader.spec()["row"].shape == (6,)
    assert [batch["valid"].tolist() for batch in loader] == [[True] * 4 + [False] * 2] * 5
    with pytest.raises(ValueError, match="batch 0 has 4 rows, but batch_size is 3"):
        loader_of(in_fours, plan={"batch_size": 3})


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ([[0], [1, 20]], "batch 1 has row 20, but there are 20 rows"),
        ([[-1]], "batch 0 has row -1"),
        ([np.array([2**63], np.uint64)], "row 9,223,372,036,854,775,808"),
        ([[0], []], r"batch 1 is \[\]"),
        ([0, 1], "batch 0 is 0"),
        ([[0.5]], r"batch 0 is \[0.5\]"),
        ([[True, False]], r"batch 0 is \[True, False\]"),
        ([[[0], [1, 2]]], r"batch 0 is \[\[0\], \[1, 2\]\]"),
        (None, "must give lists of rows, not None"),
    ],
)
def test_bad_batches(given, message):
    with pytest.raises((TypeError, ValueError), match=message):
        loader_of(lambda epoch, rng: given)


def test_a_list_in_place_of_the_function():
    with pytest.raises(TypeError, match="pass lambda epoch, rng: batches"):
        bl.Batches([[0, 1]])


def test_stop_iteration_from_the_function_does_not_end_a_loop_in_silence():
    loader = loader_of(lambda epoch, rng: next(iter([[[0]]][epoch:])))
    list(loader)
    with pytest.raises(RuntimeError, match="StopIteration"):
        list(loader)
