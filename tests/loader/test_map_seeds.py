"""A row's augmentation depends on the seed, the epoch, the row and its turn, and no more."""

import copy
import random
from functools import partial
from itertools import chain, islice

import numpy as np
import pytest

import batchloom as bl
from map_rows import by_item, draws
from support import numpy_random_state, run_script

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("ignore:.*fork")

ROWS = 23
DRAWS = bl.Map(range(ROWS), draws)
PARTS = bl.Concat([bl.Map(range(3), draws), bl.Map(range(3, ROWS), draws)])


def on_ranks(data, plan, world_size, state=None, **options):
    loaders = [
        bl.Loader(data, plan, rank=rank, world_size=world_size, **options)
        for rank in range(world_size)
    ]
    for loader in loaders if state else ():
        loader.load_state_dict(state)
    return loaders


def all_values(found):
    return [value for rows in found.values() for row in rows for value in row]


def test_a_row_draws_alike_under_any_plan_subset_or_count_of_workers():
    expected = by_item(bl.Loader(DRAWS, bl.Sequential(ROWS)))
    assert len(set(all_values(expected))) == 4 * ROWS
    assert by_item(bl.Loader(PARTS, bl.Shuffled(1))) == expected
    assert by_item(bl.Loader(DRAWS, bl.Shuffled(4), workers=3)) == expected
    assert by_item(bl.Loader(DRAWS, bl.Shuffled(4), static=True)) == expected
    assert by_item(bl.Loader(DRAWS, bl.Shuffled(4), rows=[20])) == {20: expected[20]}


def test_a_seeds_draws_never_change():
    (batch,) = bl.Loader(DRAWS, bl.Sequential(1), rows=[3], seed=5)
    drawn = [round(float(batch[key][0]), 6) for key in ("rng", "python", "numpy", "torch")]
    assert drawn == [0.178176, -1.163298, 1.016416, 0.59287]


@pytest.mark.parametrize("items", [DRAWS, torch.utils.data.Subset(DRAWS, range(ROWS))])
def test_a_map_among_the_items_of_another_is_seeded_as_that_one_is(items):
    plain, nested = (bl.Loader(each, bl.Shuffled(4)) for each in (DRAWS, bl.Map(items)))
    looked_at = DRAWS[0]["rng"]
    assert [by_item(nested), by_item(nested)] == [by_item(plain), by_item(plain)]
    assert DRAWS[0]["rng"] == looked_at


def test_each_seed_and_epoch_draws_anew():
    loaders = [bl.Loader(DRAWS, bl.Sequential(8), seed=seed) for seed in (0, 1)]
    values = [all_values(by_item(loader)) for loader in loaders * 2]
    assert len(set(chain(*values))) == 4 * 4 * ROWS


@pytest.mark.parametrize(
    ("plan", "options"),
    [
        (bl.Shuffled(4), {}),
        (bl.Shuffled(4), {"rows": [5, 5, 5, 2, 2, *range(ROWS)]}),
        (bl.Weighted(4, np.arange(ROWS) ** 4, num_samples=41), {}),
        (bl.Mixture(4, [9, 1], num_samples=41), {}),
        (bl.Grouped(np.arange(ROWS) % 3, 2, 2), {}),
        (bl.Batches(lambda epoch, rng: [[0, 0, 1]] * 9), {}),
    ],
    ids=["once", "rows", "weighted", "mixture", "grouped", "batches"],
)
def test_each_turn_has_its_own_draws_on_any_ranks_and_after_a_resume(plan, options):
    expected = by_item(bl.Loader(PARTS, plan, **options))
    values = all_values(expected)
    assert len(set(values)) == len(values)
    assert by_item(chain(*on_ranks(PARTS, plan, 4, **options))) == expected
    before = on_ranks(PARTS, plan, 2, **options)
    taken = [batch for loader in before for batch in islice(loader, 2)]
    after = on_ranks(PARTS, plan, 3, before[0].state_dict(), workers=1, **options)
    assert by_item(chain(taken, *after)) == expected


@pytest.mark.parametrize(
    "plan", [bl.Lanes(2, 3), bl.Chunks(1, 4), bl.Packed(1, 4, overlong="split"), bl.Windows(2, 3)]
)
def test_the_windows_of_a_row_are_cut_from_one_augmentation(plan):
    calls = []

    def constant(item, rng):
        calls.append(item)
        return np.full(12, 1 + rng.random())

    batches = list(bl.Loader(bl.Map(range(4), constant, lengths=[12] * 4), plan))
    assert len({value for batch in batches for value in batch["data"].flat} - {0}) == 4
    assert not isinstance(plan, bl.Lanes) or len(calls) == 4


@pytest.mark.parametrize(
    "kind", [bl.Buckets, partial(bl.Packed, length=3), partial(bl.Windows, length=3)]
)
def test_a_row_that_num_batches_brings_round_again_is_augmented_anew(kind):
    rows = bl.Map(range(4), lambda item, rng: np.full(3, rng.random()), lengths=[3] * 4)
    batches = list(bl.Loader(rows, kind(2, num_batches=5)))
    assert len({value for batch in batches for value in batch["data"].flat}) == 10


@pytest.mark.parametrize("workers", [0, 1])
def test_the_callers_generators_are_left_alone_also_by_a_row_that_raises(workers):
    def after(use):
        for seed in (random.seed, np.random.seed, torch.manual_seed):
            seed(0)
        random.gauss(0, 1), np.random.normal()  # each of which keeps a second number
        use()
        return random.gauss(0, 1), np.random.normal(), numpy_random_state(), torch.rand(()).item()

    def use():
        rows = bl.Map([1, 1, 0], lambda item, rng: draws(1 / item, rng))
        with pytest.raises(ZeroDivisionError):
            list(bl.Loader(rows, bl.Sequential(2), workers=workers))

    assert after(use) == after(lambda: None)


def test_a_row_that_is_the_first_to_import_torch_is_seeded_too():
    script = """
        def row(item, rng):
            import torch
            return torch.rand(()).item()
        print(next(iter(bl.Loader(bl.Map([0], row), bl.Sequential(1))))["data"].item())
    """
    assert float(run_script(script)) == by_item(bl.Loader(DRAWS, bl.Sequential(ROWS)))[0][0][-1]


def test_an_rng_is_a_generator_like_any_other():
    (batch,) = bl.Loader(bl.Map([0, 1], lambda item, rng: rng), bl.Sequential(2))
    first, second = batch["data"]
    assert copy.deepcopy(first).random() == first.random() != second.random()
    if hasattr(first, "spawn"):
        assert (
            len({child.random() for rng in (first, first, second) for child in rng.spawn(2)}) == 6
        )


def test_collate_draws_alike_on_any_workers():
    column = bl.Map(range(6), collate=lambda rows: (random.random(), torch.rand(()).item()))
    alone, shared = (list(bl.Loader(column, bl.Sequential(2), workers=n)) for n in (0, 2))
    assert alone == shared
    assert len(set(chain(*alone))) == 6


@pytest.mark.parametrize("data", [{"x": np.arange(ROWS)}, DRAWS], ids=["native", "map"])
def test_a_transform_gets_an_rng_for_its_batch(data):
    def made(**options):
        return bl.Loader(data, bl.Shuffled(4), transform=lambda _, r: r.random(), **options)

    loader = made()
    first, second = list(loader), list(loader)
    assert len({*first, *second}) == 12
    assert list(made(to="torch", device="cpu", threads=2)) == first
    assert list(made(rank=1, world_size=2)) == first[1::2]
    loader.seek(1, 2)
    assert list(loader) == second[2:]


def test_which_transforms_get_one():
    def given(transform):
        return next(iter(bl.Loader({"x": [0]}, bl.Sequential(1), transform=transform)))

    for transform in (lambda _, *, rng: rng, lambda _, n=1, rng=None: rng, lambda _, r, /: r):
        assert isinstance(given(transform), np.random.Generator)
    for transform in (lambda _, rng=7: rng, partial(lambda _, rng: rng, rng=7), lambda _, n=7: n):
        assert given(transform) == 7
    assert given(lambda *arguments: len(arguments)) == 1
