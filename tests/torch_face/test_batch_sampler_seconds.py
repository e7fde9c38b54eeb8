"""`BatchSampler` with lengths in seconds, and its `report` and `seek`."""

import pickle
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import batchloom as bl

torch = pytest.importorskip("torch")
from batchloom.torch import BatchSampler, DataLoader

SECONDS = np.random.default_rng(0).uniform(0.3, 15, 2000).round(2)


@given(
    st.lists(st.floats(0, 20) | st.sampled_from([0.1, 3.2, 7.7]), min_size=1, max_size=60),
    st.sampled_from([1, 1.5, 3, 10]),
    st.none() | st.floats(1, 30),
)
def test_no_batch_is_over_its_budget(seconds, times, quadratic):
    def cost(length):
        return length + (length * length / Fraction(quadratic) if quadratic else 0)

    budget = max(float(cost(Fraction(max(seconds)))) * times, 0.001) + 0.1 * bool(quadratic)
    batches = list(BatchSampler(bl.Buckets(max_tokens=budget, quadratic_length=quadratic), seconds))
    assert sorted(row for rows in batches for row in rows) == list(range(len(seconds)))
    for rows in batches:
        assert len(rows) * cost(Fraction(max(seconds[row] for row in rows))) <= Fraction(budget)


@pytest.mark.parametrize("convert", [list, np.float32, torch.tensor])
def test_seconds_batch_as_tightly_as_frames(convert):
    ours = BatchSampler(bl.Buckets(max_tokens=200), convert(SECONDS))
    frames = BatchSampler(bl.Buckets(max_tokens=20_000), (SECONDS * 100).round().astype(int))
    assert len(ours) == pytest.approx(len(frames), rel=0.02)


def test_a_row_at_a_limit_fits_and_one_just_past_it_does_not():
    seconds = [3.2, 3.2001, 7.7, 7.7001]
    plan = bl.Buckets(4, boundaries=[3.2, 7.7], overlong="skip")
    assert sorted(map(sorted, BatchSampler(plan, seconds))) == [[0], [1, 2]]
    assert sorted(BatchSampler(bl.Buckets(max_tokens=7.7, overlong="skip"), seconds[2:])) == [[0]]
    with pytest.raises(
        ValueError, match=r"row 3 of 'lengths' has 7.7001 seconds, but at most 7.70"
    ):
        BatchSampler(bl.Buckets(max_tokens=7.7), seconds)


def test_each_column_has_its_budget_in_its_own_unit():
    tokens = (SECONDS * np.random.default_rng(1).uniform(2, 6, len(SECONDS))).astype(int)
    plan = bl.Buckets(max_tokens={"audio": 100.5, "text": 450}, by="audio")
    batches = list(BatchSampler(plan, {"audio": SECONDS, "text": tokens}))
    assert 90 < max(len(rows) * SECONDS[rows].max() for rows in batches) <= 100.5
    assert 400 < max(len(rows) * tokens[rows].max() for rows in batches) <= 450


def test_the_report_is_in_seconds():
    sampler = BatchSampler(bl.Buckets(max_tokens=200, boundaries=[2.5, 15]), SECONDS)
    report, batches = sampler.report(), list(sampler)
    counted, costs = report.frames["lengths"], [len(b) * SECONDS[b].max() for b in batches]
    assert (report.steps, report.max_batch_size) == (len(batches), max(map(len, batches)))
    assert (counted.real, counted.padded, counted.largest_batch) == pytest.approx(
        (SECONDS.sum(), sum(costs), max(costs)), rel=1e-3
    )
    assert [bucket.boundary for bucket in report.buckets] == [2.5, 15]
    assert f"{counted.largest_batch:.2f} seconds" in str(report)


def test_the_report_of_a_mix_by_seconds():
    plan = bl.Buckets(max_tokens=200, mix=[1, 1], mix_by="frames")
    report = BatchSampler(plan, np.sort(SECONDS), parts=[1000, 1000]).report()
    short, long = (part.frames["lengths"] for part in report.parts)
    assert short == pytest.approx(long, rel=0.15)
    assert short + long == pytest.approx(report.frames["lengths"].real)


def test_the_report_is_a_loaders():
    lengths = np.arange(1, 40)
    column = bl.Ragged(np.zeros(lengths.sum()), np.cumsum([0, *lengths]))
    plan, ranks = bl.Buckets(max_tokens=99), {"rank": 1, "world_size": 3}
    expected = bl.Loader({"x": column}, plan, **ranks).report()
    assert BatchSampler(plan, {"x": lengths}, **ranks).report() == expected


def test_a_state_and_a_pickle_keep_the_seconds():
    first, second = (BatchSampler(bl.Buckets(max_tokens=99.5), SECONDS) for _ in range(2))
    batches = iter(first)
    next(batches)
    second.load_state_dict(first.state_dict())
    assert list(pickle.loads(pickle.dumps(second))) == list(batches)
    with pytest.raises(ValueError, match="fingerprint differs"):
        BatchSampler(bl.Buckets(max_tokens=99.5), SECONDS / 2).load_state_dict(second.state_dict())


@pytest.mark.parametrize("kind", [torch.utils.data.DataLoader, DataLoader])
@pytest.mark.parametrize("workers", [0, 1])
def test_seek(kind, workers):
    def loader():
        sampler = BatchSampler(bl.Shuffled(2), 14, rank=1, world_size=2)
        return kind(torch.arange(14), batch_sampler=sampler, num_workers=workers)

    def passes(batches, count):
        return [rows.tolist() for _ in range(count) for rows in batches]

    resumed = loader()
    resumed.batch_sampler.seek(*divmod(6, len(resumed)))
    assert passes(resumed, 2) == passes(loader(), 3)[6:]
    with pytest.raises(ValueError, match="step must be at most 4"):
        resumed.batch_sampler.seek(0, 5)


@pytest.mark.parametrize(
    ("options", "lengths", "message"),
    [
        ({}, [1.5, np.nan], r"lengths\[1\] is nan"),
        ({}, [-0.5], r"lengths\[0\] is -0.5"),
        ({"boundaries": [15.6]}, np.float32([15.6]), "has 15.6000004 seconds"),
        ({}, [np.inf], "from 0 to 1,073,741,824 seconds"),
        ({"max_tokens": 9.5}, [1, 2], "max_tokens must be an integer, not 9.5"),
        ({"boundaries": [1.5]}, [1], "a boundary must be an integer, not 1.5"),
        ({"max_tokens": np.inf}, [1.5], "must be finite"),
        ({"max_tokens": 1e-4}, [1e-5], "at least 0.001"),
        ({"by": ("a", "b")}, {"a": [1.5], "b": [2]}, "all be in seconds, or none"),
    ],
)
def test_bad_input(options, lengths, message):
    with pytest.raises((TypeError, ValueError), match=message):
        BatchSampler(bl.Buckets(**{"max_tokens": 10, **options}), lengths)
