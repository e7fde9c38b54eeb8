"""load_state_dict(strict=False): another batch_size, num_batches or mix."""

import json
import pickle
from functools import partial
from itertools import chain, islice

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import batchloom as bl

_LENGTHS = np.random.RandomState(0).randint(2, 12, 40)
_PARTS = [
    bl.Ragged(1000 * part + np.arange(1, sum(lengths) + 1), np.cumsum([0, *lengths]))
    for part, lengths in enumerate([_LENGTHS, _LENGTHS[:9], _LENGTHS[:3]])
]
DATA = {"x": bl.Concat(_PARTS)}
kinds = pytest.mark.parametrize(
    "kind",
    [partial(bl.Chunks, length=7), partial(bl.Windows, length=4, stride=3, short="drop")],
    ids=["chunks", "windows"],
)


def ranks(plan, world_size=1, state=None, **options):
    loaders = [
        bl.Loader(DATA, plan, seed=3, rank=rank, world_size=world_size, **options)
        for rank in range(world_size)
    ]
    for loader in loaders if state else ():
        loader.load_state_dict(json.loads(json.dumps(state)), strict=False)
    return loaders


def take(loaders, steps):
    """The real lines of so many steps, across epochs."""
    passes = [islice(chain.from_iterable([loader] * 999), steps) for loader in loaders]
    batches = chain.from_iterable(zip(*passes, strict=True))
    return [
        tuple(line) for b in batches if np.any(b.get("valid", True)) for line in b["x"].tolist()
    ]


def by_part(lines):
    return [[line for line in lines if line[0] // 1000 == part] for part in range(3)]


@kinds
@pytest.mark.parametrize(
    "options", [{}, {"num_batches": 10}, {"mix": [3, 2, 1], "num_batches": 10}]
)
@given(stages=st.lists(st.tuples(*[st.integers(1, 5)] * 2, st.integers(0, 14)), max_size=4))
def test_any_batch_size_and_world_size_give_the_same_stream(kind, options, stages):
    first = ranks(kind(4, **options), 2)
    seen, state = take(first, 3), first[0].state_dict()
    for batch_size, world_size, steps in stages:
        loaders = ranks(kind(batch_size, **options), world_size, state)
        seen += take(loaders, steps)
        state = loaders[-1].state_dict()
    assert seen == take(ranks(kind(4, **options)), len(seen))[: len(seen)]


@kinds
@pytest.mark.parametrize("steps", [7, 20])
def test_a_run_can_be_lengthened(kind, steps):
    (short,) = ranks(kind(2, mix=[3, 2, 1], num_batches=20))
    seen = take([short], steps)
    (long,) = ranks(kind(2, mix=[3, 2, 1], num_batches=50), state=short.state_dict())
    assert long.epoch == short.epoch
    rest = [tuple(line) for batch in long for line in batch["x"].tolist()]
    assert len(rest) == 2 * (50 - steps % 20)
    assert seen + rest == take(ranks(short._sampler.plan), steps + len(rest) // 2)


@kinds
@pytest.mark.parametrize("epoch", [0, 2])
def test_a_run_without_num_batches_can_be_given_some(kind, epoch):
    (plain,) = ranks(kind(2))
    plain.set_epoch(epoch)
    batches = iter(plain)
    list(islice(batches, 5))
    (endless,) = ranks(kind(3, num_batches=999), state=plain.state_dict())
    rest = [tuple(line) for batch in batches for line in batch["x"].tolist() if all(line)]
    seen = take([endless], 2)
    seen += take(ranks(kind(1, num_batches=50), state=endless.state_dict()), len(rest) - 6)
    assert seen == rest


@kinds
@given(
    stages=st.lists(
        st.tuples(
            st.lists(st.integers(0, 4), min_size=3, max_size=3).filter(any),
            *[st.integers(1, 9)] * 3,
        ),
        min_size=2,
        max_size=4,
    )
)
def test_under_new_weights_no_part_repeats_or_skips_a_line(kind, stages):
    seen, state = [], None
    for mix, batch_size, num_batches, steps in stages:
        loaders = ranks(kind(batch_size, mix=mix, num_batches=num_batches), 2, state)
        own = take(loaders, steps)
        assert all(weight or not lines for weight, lines in zip(mix, by_part(own), strict=True))
        seen, state = seen + own, loaders[0].state_dict()
    for part, lines in enumerate(by_part(seen)):
        assert lines == take(ranks(kind(1, mix=np.eye(3)[part], num_batches=999)), len(lines))


@kinds
def test_new_weights_take_effect_at_once(kind):
    before = ranks(kind(5, mix=[8, 1, 1], num_batches=999))
    take(before, 100)
    after = take(ranks(kind(5, mix=[1, 1, 8], num_batches=999), state=before[0].state_dict()), 60)
    assert np.abs(np.subtract(list(map(len, by_part(after))), [30, 30, 240])).max() <= 9


@kinds
@pytest.mark.parametrize(("old", "new"), [({}, {}), ({"mix": [1, 1, 1]}, {"mix": [1, 5, 0]})])
def test_the_changed_run_saves_pickles_and_reports_as_any_other(kind, old, new):
    first = ranks(kind(2, **old))
    take(first, 5)
    (loader,) = ranks(kind(3, **new), state=first[0].state_dict(), static=True)
    assert loader.report().steps == len(loader)
    for steps in (0, 2):
        take([loader], steps)
        (resumed,), (copy,) = (
            ranks(kind(3, **new)),
            ranks(kind(3, **new), state=loader.state_dict()),
        )
        resumed.load_state_dict(json.loads(json.dumps(loader.state_dict())))
        resumed.set_epoch(resumed.epoch)
        assert take([resumed], 40) == take([pickle.loads(pickle.dumps(copy))], 40)
    expected = take(ranks(kind(3, **new), state=first[0].state_dict()), 12)
    assert take(ranks(kind(3, **new), state=loader.state_dict()), 10) == expected[6:]


@kinds
def test_an_epoch_that_is_begun_again_is_whole(kind):
    first = ranks(kind(2))
    take(first, 1)
    (loader,) = ranks(kind(3), state=first[0].state_dict())
    take([loader], 1)
    loader.set_epoch(0)
    assert take([loader], len(loader)) == take(ranks(kind(3)), len(loader))


def test_a_state_without_lines_loads_into_its_own_plan():
    plan = bl.Windows(2, 4, short="drop")
    (first,) = ranks(plan)
    take([first], 3)
    state = {key: value for key, value in first.state_dict().items() if key != "lines"}
    assert (state["version"], take(ranks(plan, state=state), 2)) == (3, take(ranks(plan), 5)[6:])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (bl.Chunks(2, 7), bl.Chunks(2, 8), "only batch_size, num_batches and mix may change"),
        (bl.Chunks(2, 7), bl.Chunks(2, 7, block=2), "only batch_size, num_batches and mix"),
        (bl.Chunks(2, 7), bl.Windows(2, 7, short="drop"), "only batch_size, num_batches and mix"),
        (bl.Chunks(2, 7), bl.Chunks(2, 7, mix=[1, 1, 1]), "saved without mix"),
        (bl.Chunks(2, 7, mix=[1, 1, 1]), bl.Chunks(2, 7), "a mix of 3 parts"),
        (
            bl.Windows(2, 7, num_batches=3, short="drop"),
            bl.Windows(2, 7, short="drop"),
            "give num_batches",
        ),
        (bl.Shuffled(2), bl.Shuffled(3), "but the plan is now Shuffled"),
    ],
)
def test_other_changes_are_refused(old, new, message):
    with pytest.raises(ValueError, match=message):
        ranks(new, state=ranks(old)[0].state_dict())


def test_strict_loading_names_the_remedy_and_the_seed_must_stay():
    state = ranks(bl.Chunks(2, 7))[0].state_dict()
    with pytest.raises(ValueError, match="pass strict=False"):
        ranks(bl.Chunks(4, 7))[0].load_state_dict(state)
    with pytest.raises(ValueError, match="saved with seed 3"):
        bl.Loader(DATA, bl.Chunks(4, 7)).load_state_dict(state, strict=False)


@kinds
def test_damaged_lines_are_refused_or_harmless(kind):
    first = ranks(kind(2, mix=[1, 1, 1]))
    take(first, 3)
    state = ranks(kind(3, mix=[1, 2, 3]), state=first[0].state_dict())[0].state_dict()
    lines, refused = state["lines"], 0
    for bad in (None, -1, 0, 2**63 - 1, "x", [], [0, 0], [2**63 - 1] * 2, [2**63 - 1] * 3, {}):
        damaged = [{**lines, key: bad} for key in lines]
        damaged += [{**lines, "origin": {**lines["origin"], key: bad}} for key in lines["origin"]]
        for each in [bad, *damaged]:
            try:
                seen = take(ranks(kind(4, mix=[1, 0, 1]), state={**state, "lines": each}), 3)
                assert len(seen) == 12
            except (TypeError, ValueError):
                refused += 1
    assert refused > 100
