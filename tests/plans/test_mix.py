"""`mix=`, `num_batches=` and `weights=` on the plans for sequences."""

from collections import Counter, defaultdict
from itertools import islice

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import batchloom as bl
from support import chi_square_score, lengths_only, numbered

parts_and_weights = st.lists(
    st.tuples(st.lists(st.integers(1, 40), min_size=1, max_size=25), st.sampled_from([0, 1, 2, 7])),
    min_size=1,
    max_size=4,
).filter(lambda parts: any(weight for _, weight in parts))


def joined(parts, make=lengths_only):
    return {"x": bl.Concat([make(part) for part in parts])}


def load(data, plan, **options):
    return bl.Loader(data, plan, index=True, threads=1, **options)


def in_step_order(data, plan, world_size, epochs):
    loaders = [load(data, plan, rank=rank, world_size=world_size) for rank in range(world_size)]
    batches = []
    for _ in range(epochs):
        steps = list(zip(*loaders, strict=True))
        assert len(steps) == len(loaders[0]) == -(-plan.num_batches // world_size)
        batches += [batch for step in steps for batch in step]
    return batches


def assert_passes(drawn, members):
    """Nothing comes again before all the others have come."""
    for first in range(0, len(drawn), len(members)):
        one_pass = drawn[first : first + len(members)]
        assert len(set(one_pass)) == len(one_pass)
        assert set(one_pass) <= set(members)


@given(
    parts_and_weights,
    st.integers(1, 12),
    st.sampled_from([1, 1, 2, 5]),
    st.sampled_from(["longest", "boundary"]),
    st.sampled_from(["rows", "frames"]),
    st.booleans(),
)
def test_buckets_keep_their_budgets_and_each_cell_its_queue(
    parts, num_batches, world_size, pad_to, mix_by, shuffle
):
    lengths, mix = zip(*parts, strict=True)
    flat = np.concatenate(lengths)
    data = {**joined(lengths), "text": lengths_only(flat % 7)}
    options = {"pad_to": pad_to, "mix_by": mix_by, "shuffle": shuffle, "num_batches": num_batches}
    budgets = {"x": 120, "text": 30}
    plan = bl.Buckets(9, max_tokens=budgets, by="x", boundaries=[9, 20, 40], mix=mix, **options)
    part_of = np.repeat(range(len(mix)), list(map(len, lengths)))
    cell_of = list(zip(part_of, np.searchsorted([9, 20, 40], flat), strict=True))

    drawn = defaultdict(list)
    for batch in in_step_order(data, plan, world_size, 4):
        assert len(batch["x"]) <= 9
        assert all(np.prod(batch[name].shape[:2]) <= most for name, most in budgets.items())
        rows = batch["index"][batch["index"] >= 0]
        assert len({cell_of[row][1] for row in rows}) <= 1
        for row in rows:
            drawn[cell_of[row]].append(row)
    for cell, rows in drawn.items():
        assert mix[cell[0]] > 0
        assert_passes(rows, [row for row, own in enumerate(cell_of) if own == cell])


@given(parts_and_weights, st.integers(1, 6), st.integers(1, 9), st.booleans())
def test_packed_lines_are_whole_and_each_part_has_its_queue(parts, size, num_batches, shuffle):
    lengths, mix = zip(*parts, strict=True)
    data = joined(lengths, numbered)
    sequences = [numbered(part)[row].tolist() for part in lengths for row in range(len(part))]
    part_of = np.repeat(range(len(mix)), list(map(len, lengths)))
    plan = bl.Packed(size, 50, mix=mix, num_batches=num_batches, shuffle=shuffle)
    drawn = defaultdict(list)
    for batch in in_step_order(data, plan, 1, 4):
        assert batch["x"].shape == (size, 50)
        rows = iter(batch["index"].tolist())
        for line, ids in zip(batch["x"], batch["segment_ids"], strict=True):
            own = list(islice(rows, ids.max()))
            assert line[ids > 0].tolist() == [frame for row in own for frame in sequences[row]]
            (part,) = set(part_of[own])
            drawn[part] += own
    for part, rows in drawn.items():
        assert mix[part] > 0
        assert_passes(rows, np.flatnonzero(part_of == part))


@pytest.mark.parametrize("shuffle", [True, False])
def test_windows_share_out_lines_and_each_part_has_its_queue(shuffle):
    plan = bl.Windows(8, 4, mix=[1, 0, 3], num_batches=5, shuffle=shuffle, short="drop")
    batches = in_step_order(joined([[9, 3, 5], [2], [30]]), plan, 1, 6)
    drawn = [pair for b in batches for pair in zip(b["index"], b["start"], strict=True)]
    first, last = ([pair for pair in drawn if (pair[0] == 4) == side] for side in (False, True))
    assert (len(first), len(last)) == (60, 180)
    assert_passes(first, [(0, start) for start in range(6)] + [(2, 0), (2, 1)])
    assert_passes(last, [(4, start) for start in range(27)])
    assert (last[:27] == sorted(last[:27])) != shuffle


UNLIKE = [np.random.RandomState(n).randint(10, most, n) for n, most in [(4000, 90), (300, 900)]]


@pytest.mark.parametrize("mix_by", ["rows", "frames"])
@pytest.mark.parametrize("overlong", ["skip", "truncate", "split", "crop"])
def test_shares_hold_when_the_parts_differ_in_length(mix_by, overlong):
    options = {"mix_by": mix_by, "overlong": overlong, "num_batches": 2000}
    report = load(joined(UNLIKE), bl.Buckets(max_tokens=700, mix=[1, 3], **options)).report()
    amounts = [part.rows if mix_by == "rows" else part.frames["x"] for part in report.parts]
    assert amounts[0] / sum(amounts) == pytest.approx(0.25, abs=0.01)


@pytest.fixture(scope="module")
def ami(reference):
    lengths = np.loadtxt(reference / "data/speech/ami.utt2num_frames", int, usecols=1)
    return joined(np.split(lengths, [len(lengths) * 90 // 100, len(lengths) * 99 // 100]))


def test_the_ami_lengths_in_buckets(ami):
    loader = load(ami, bl.Buckets(max_tokens=20_000, mix=[1, 1, 1]))
    report = loader.report()
    assert len(loader) == len(load(ami, bl.Buckets(max_tokens=20_000)))
    assert report.padding <= 0.04
    rows = np.array([part.rows for part in report.parts])
    assert abs(rows / rows.sum() - 1 / 3).max() <= 0.01


def test_the_ami_lengths_packed(ami):
    report = load(ami, bl.Packed(8, 4096, mix=[1, 1, 1], overlong="split")).report()
    frames = np.array([part.frames["x"] for part in report.parts])
    assert report.padding <= 0.01
    assert abs(frames / frames.sum() - 1 / 3).max() <= 0.01


def test_batches_mix_the_parts():
    data = joined([np.arange(900) % 50 + 1, np.arange(100) % 50 + 1])
    for batch in load(data, bl.Buckets(40, mix=[1, 1])):
        assert 0.25 < (batch["index"] >= 900).mean() < 0.75


def test_a_small_part_gets_new_neighbours_in_each_pass():
    data = joined([np.arange(300) % 30 + 1])
    lines = [tuple(sorted(b["index"])) for b in load(data, bl.Packed(1, 90, num_batches=500))]
    assert len(set(lines)) > 450


MIXED = {
    "Buckets": lambda **options: bl.Buckets(6, num_buckets=3, **options),
    "Packed": lambda **options: bl.Packed(3, 100, **options),
    "Windows": lambda **options: bl.Windows(6, 5, **options),
}
SMALL = [range(10, 50), range(20, 27), range(5, 90, 4)]


@pytest.mark.parametrize(
    "plan", [bl.Mixture(6, [1, 4, 0]), *(make(mix=[1, 4, 0]) for make in MIXED.values())], ids=repr
)
@pytest.mark.parametrize("world_size", [1, 4])
def test_the_report_gives_each_part(plan, world_size):
    loaders = [load(joined(SMALL), plan, rank=r, world_size=world_size) for r in range(world_size)]
    report = loaders[0].report()
    batches = [batch for loader in loaders for batch in loader]
    rows, frames = (np.concatenate([b[key] for b in batches]) for key in ("index", "x_lengths"))
    sizes = [
        sum(n - 4 for n in part) if isinstance(plan, bl.Windows) else len(part) for part in SMALL
    ]
    for part, first, end, size in zip(report.parts, [0, 40, 47], [40, 47, 99], sizes, strict=True):
        own = (first <= rows) & (rows < end)
        assert (part.rows, part.frames) == (own.sum(), {"x": frames[own].sum()})
        assert part.passes == own.sum() / size
        assert f"{part.passes:.2f}" in str(report)
    if isinstance(plan, bl.Buckets):
        assert sum(bucket.batches for bucket in report.buckets) == len(batches)
        assert sum(bucket.rows for bucket in report.buckets) == len(rows)


@pytest.mark.parametrize("make", MIXED.values(), ids=MIXED)
def test_any_step_of_any_epoch_is_reached_at_once(make):
    loader = load(joined(SMALL), make(mix=[1, 2, 3], num_batches=10**12))
    loader.load_state_dict({**loader.state_dict(), "epoch": 10**5, "step": 10**12 - 2})
    assert sum(1 for _ in loader) == 2
    loader.set_epoch(10**7)
    with pytest.raises(ValueError, match=r"past 2\^63"):
        next(iter(loader))


@pytest.mark.parametrize("make", MIXED.values(), ids=MIXED)
def test_state_from_other_parts_or_weights_is_refused(make):
    state = load(joined([[9, 9], [9]]), make(mix=[1, 2])).state_dict()
    for parts, mix in [([[9], [9, 9]], [1, 2]), ([[9, 9], [9]], [2, 1])]:
        with pytest.raises(ValueError, match="cannot load this state"):
            load(joined(parts), make(mix=mix)).load_state_dict(state)


def test_two_shapes_a_bucket_on_ranks():
    plan = bl.Buckets(
        max_tokens=630, num_buckets=3, pad_to="boundary", mix=[1, 1, 1], num_batches=20
    )
    shapes = {batch["x"].shape[:2] for batch in in_step_order(joined(SMALL), plan, 7, 1)}
    assert max(Counter(width for _, width in shapes).values()) <= 2


@pytest.mark.parametrize("mix", [None, [1, 3]])
def test_rows_come_in_proportion_to_their_weights(mix):
    random = np.random.default_rng(0)
    weights = random.lognormal(0, 1, 120) * (np.arange(120) % 10 > 0)
    data = joined(np.split(random.integers(1, 99, 120), [80]))
    plan = bl.Buckets(max_tokens=600, weights=weights, mix=mix, num_batches=4000)
    counts = np.bincount(np.concatenate([b["index"] for b in load(data, plan)]), minlength=120)
    if mix:
        weights = np.r_[weights[:80] / weights[:80].sum(), 3 * weights[80:] / weights[80:].sum()]
    expected = weights / weights.sum() * counts.sum()
    assert not counts[weights == 0].any()
    assert abs(chi_square_score(counts[weights > 0], expected[weights > 0])) < 4


def test_weights_at_the_ends_of_the_float_range():
    plan = bl.Buckets(2, weights=[1.7e308, 1.7e308, 5e-324, 0], mix=[1.7e308] * 2, num_batches=50)
    rows = np.concatenate([batch["index"] for batch in load(joined([[5, 5], [5, 5]]), plan)])
    assert set(rows) == {0, 1, 2}
    assert 46 <= (rows == 2).sum() <= 54


def test_a_batch_sampler_lists_the_rows_of_a_loader():
    pytest.importorskip("torch")
    from batchloom.torch import BatchSampler

    plan = bl.Buckets(max_tokens=300, mix=[1, 2, 3])
    sampler = BatchSampler(plan, np.concatenate(SMALL), parts=list(map(len, SMALL)))
    loader = load(joined(SMALL), plan)
    for _ in range(2):
        assert list(sampler) == [batch["index"].tolist() for batch in loader]


@pytest.mark.parametrize("make", MIXED.values(), ids=MIXED)
@pytest.mark.parametrize(
    ("parts", "options", "message"),
    [
        ([[9], [9]], {"mix": [1, 2, 3]}, "mix needs one weight a part, but has 3 weights for 2"),
        ([[9], []], {"mix": [1, 2]}, "part 1 has no rows, so its weight must be 0, not 2"),
        ([[9]], {"mix": [-1]}, r"mix\[0\] is -1"),
        ([[9]], {"mix": [0]}, "the weights in mix are all zero"),
        ([[]], {"num_batches": 1}, "there are no sequences .* to draw from"),
        ([[9]], {"num_batches": -1}, "num_batches must be at least 0"),
        ([[9] * 6], {"num_batches": 2**63 - 1}, "num_batches"),
    ],
)
def test_bad_mix(make, parts, options, message):
    with pytest.raises(ValueError, match=message):
        load(joined(parts), make(**options))


@pytest.mark.parametrize("make", MIXED.values(), ids=MIXED)
def test_mix_needs_parts_but_not_rows(make):
    with pytest.raises(TypeError, match="no column is a Concat"):
        load({"x": lengths_only([9])}, make(mix=[1]))
    for world_size in (1, 3):
        assert list(load(joined([[], []]), make(mix=[1, 1]), rank=0, world_size=world_size)) == []


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: bl.Buckets(max_tokens=20, overlong="skip", mix=[1, 1]), "part 1 has no .* fit"),
        (lambda: bl.Packed(1, 20, overlong="skip", mix=[1, 1]), "part 1 has no sequences that fit"),
        (
            lambda: bl.Windows(1, 20, mix=[1, 1], short="drop"),
            "part 0 has no sequences as long as a window",
        ),
        (lambda: bl.Buckets(2, weights=[0, 1], mix=[1, 1]), "part 0 has no .* have a weight"),
        (lambda: bl.Buckets(2, weights=[1, 1, 1]), "one weight a row, but has 3 weights for 2"),
        (lambda: bl.Buckets(2, weights=[1, 1], shuffle=False), "needs shuffle=True"),
        (lambda: bl.Buckets(2, mix_by="frames"), "needs mix"),
    ],
)
def test_other_bad_input(make, message):
    with pytest.raises(ValueError, match=message):
        load(joined([[9], [30]]), make())
