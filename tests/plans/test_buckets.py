from collections import defaultdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import batchloom as bl
from batchloom.plans._overlong import split_into_windows
from support import lengths_only, numbered, real_frames

length_lists = st.lists(st.integers(0, 60), max_size=80)


@pytest.fixture(scope="module")
def ami(reference):
    return lengths_only(np.loadtxt(reference / "data/speech/ami.utt2num_frames", int, usecols=1))


def load(column, *arguments, **options):
    return bl.Loader({"x": column}, bl.Buckets(*arguments, **options), index=True)


def least_padded_frames(lengths, buckets):
    """The textbook dynamic programme."""
    lengths = sorted(lengths)
    best = [0] + [np.inf] * len(lengths)
    for _ in range(buckets):
        best = [0] + [
            min(best[cut] + (end - cut) * lengths[end - 1] for cut in range(end))
            for end in range(1, len(best))
        ]
    return best[-1]


@given(
    st.lists(st.integers(1, 12) | st.integers(1, 10**7), min_size=1, max_size=40),
    st.integers(1, 12),
)
def test_fitted_boundaries_are_optimal(lengths, count):
    report = load(lengths_only(lengths), 4, num_buckets=count, pad_to="boundary").report()
    assert len(report.buckets) == min(count, len(set(lengths)))
    assert report.frames["x"].padded == least_padded_frames(lengths, count)


@pytest.mark.parametrize("count", range(1, 25))
def test_every_bucket_count_is_reached_when_costs_tie(count):
    report = load(lengths_only(range(1, 25)), 4, num_buckets=count, pad_to="boundary").report()
    assert len(report.buckets) == count
    assert report.frames["x"].padded == least_padded_frames(range(1, 25), count)


@pytest.mark.parametrize(
    ("count", "frames", "padding"), [(10, 35_555_298, 0.195), (30, 29_624_526, 0.07)]
)
def test_the_ami_lengths(ami, count, frames, padding):
    options = {"max_tokens": 20_000, "num_buckets": count}
    assert load(ami, pad_to="boundary", **options).report().frames["x"].padded == frames
    assert load(ami, **options).report().padding <= padding


def test_the_default_on_the_ami_lengths(ami):
    report = load(ami, max_tokens=20_000).report()
    assert report.padding <= 0.03
    assert report.steps <= 1520
    assert report.frames["x"].largest_batch <= 20_000


@given(
    length_lists,
    st.none() | st.integers(1, 9),
    st.integers(5, 300),
    st.integers(1, 4),
    st.none() | st.integers(20, 200),
    st.sampled_from(["longest", "boundary"]),
    st.sampled_from(["skip", "truncate", "split"]),
    st.none() | st.lists(st.integers(1, 70), min_size=1, max_size=4, unique=True).map(sorted),
)
def test_every_limit_holds_and_every_frame_is_accounted_for(
    lengths, rows, tokens, multiple, quadratic, pad_to, overlong, boundaries
):
    def cost(length):
        length = -(-length // multiple) * multiple
        return length + (-(-length * length // quadratic) if quadratic else 0)

    limit = max(n for n in range(1, (boundaries or [300])[-1] + 1) if cost(n) <= tokens)
    overlap = limit // 3 if overlong == "split" else 0
    column = numbered(lengths, pad_multiple=multiple)
    options = {"boundaries": boundaries, "pad_to": pad_to, "quadratic_length": quadratic}
    loader = load(column, rows, max_tokens=tokens, overlong=overlong, overlap=overlap, **options)

    expected = []
    for row, length in enumerate(lengths):
        starts = range(0, max(length - overlap, 1), limit - overlap) if overlong == "split" else [0]
        if length <= limit or overlong != "skip":
            expected += [(row, column[row][start : start + limit].tolist()) for start in starts]
    bounds = [bucket.boundary for bucket in loader.report().buckets]
    for _ in range(2):
        found, sizes = [], defaultdict(set)
        for batch in loader:
            count, width = batch["x"].shape
            assert count <= (rows or count)
            assert count * cost(width) <= tokens
            (bucket,) = set(np.searchsorted(bounds, batch["x_lengths"]))
            longest = -(-batch["x_lengths"].max() // multiple) * multiple
            assert width == (bounds[bucket] if pad_to == "boundary" else longest)
            sizes[bucket].add(count)
            found += zip(batch["index"].tolist(), real_frames(batch), strict=True)
        assert sorted(found) == sorted(expected)
        assert all(max(counts) - min(counts) <= 1 for counts in sizes.values())
    report, too_long = loader.report(), sum(length > limit for length in lengths)
    counts = {"skip": report.left_out, "truncate": report.truncated, "split": report.split}
    assert counts == {name: too_long if name == overlong else 0 for name in counts}


@given(
    st.lists(st.tuples(st.integers(0, 50), st.integers(0, 25)), max_size=120),
    st.sampled_from(["longest", "boundary"]),
    st.sampled_from(["skip", "truncate"]),
    st.booleans(),
)
def test_a_second_budget(pairs, pad_to, overlong, aligned):
    audio = [pair[0] for pair in pairs]
    text = audio if aligned else [pair[1] for pair in pairs]
    data = {"text": numbered(text, pad_multiple=4), "audio": numbered(audio, pad_multiple=3)}
    budgets = {"audio": 200, "text": 22}
    plan = bl.Buckets(max_tokens=budgets, by="audio", pad_to=pad_to, overlong=overlong)
    limit = 18 if pad_to == "boundary" and text == audio else 20
    seen = []
    for batch in bl.Loader(data, plan, index=True):
        assert batch["audio"].size <= 200
        assert batch["text"].size <= 22
        assert real_frames(batch, "text") == [
            data["text"][i][:limit].tolist() for i in batch["index"]
        ]
        seen += batch["index"].tolist()
    assert sorted(seen) == [i for i, n in enumerate(text) if n <= limit or overlong == "truncate"]


def test_one_long_transcript_does_not_shrink_the_other_batches():
    data = {"audio": numbered([10] * 101), "text": numbered([1] * 100 + [50])}
    plan = bl.Buckets(max_tokens={"audio": 200, "text": 50}, by="audio")
    assert sorted(len(batch["audio"]) for batch in bl.Loader(data, plan)) == [1] + [20] * 5


def test_labels_are_cut_with_their_frames():
    data = {"x": numbered([9, 3]), "y": numbered([9, 3], shift=1)}
    (batch,) = bl.Loader(
        data, bl.Buckets(2, boundaries=[4], by="x", overlong="truncate", shuffle=False)
    )
    assert batch["x"].tolist() == [[1000, 1001, 1002, 1003], [2000, 2001, 2002, 0]]
    assert batch["y"].tolist() == [[1001, 1002, 1003, 1004], [2001, 2002, 0, 0]]


def test_membership_and_order_change_each_epoch():
    loader = load(lengths_only(np.random.default_rng(0).integers(1, 500, 4000)), 16)
    first, second = ([batch["index"].tolist() for batch in loader] for _ in range(2))
    assert not set(map(frozenset, first)) & set(map(frozenset, second))
    widths = [batch["x"].shape[1] for batch in loader]
    assert abs(np.corrcoef(widths, range(len(widths)))[0, 1]) < 0.25


PAIR = {"a": numbered([1, 2]), "b": numbered([1, 3])}


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (
            lambda: load(numbered([5, 31]), max_tokens=30),
            "sequence 1 of column 'x' has 31 .* 30 fit",
        ),
        (lambda: load(numbered([9]), 2, boundaries=[8]), "sequence 0 .* at most 8 fit"),
        (lambda: load(numbered([1], pad_multiple=8), max_tokens=7), "less than one padded row"),
        (lambda: load(numbered([1]), 2, quadratic_length=9), "needs max_tokens"),
        (lambda: load(numbered([1]), max_tokens=4, overlong="split", overlap=4), "overlap must be"),
        (lambda: load(numbered([1]), max_tokens={"y": 4}), "one of 'x', not 'y'"),
        (lambda: bl.Loader(PAIR, bl.Buckets(2)), "by, .* must be one of 'a', 'b', not None"),
        (lambda: bl.Loader(PAIR, bl.Buckets(2, by="a", overlong="split")), "2 frames in 'a' and 3"),
        (bl.Buckets, "batch_size, max_tokens or both"),
        (lambda: bl.Buckets(2, boundaries=[4, 4]), "positive and rising"),
        (lambda: bl.Buckets(2, boundaries=[4], num_buckets=1), "not both"),
        (lambda: bl.Buckets(2, overlap=1), "needs overlong='split'"),
    ],
)
def test_bad_input(make, message):
    with pytest.raises(ValueError, match=message):
        make()


@pytest.mark.parametrize("plan", [bl.Buckets(2), bl.Packed(2, 8), bl.Lanes(2, 8)], ids=repr)
def test_sequence_plans_need_sequences_but_not_rows(plan):
    with pytest.raises(TypeError, match="no column is a Ragged"):
        bl.Loader({"x": [1]}, plan)
    assert list(bl.Loader({"x": numbered([])}, plan)) == []


def test_state_from_other_lengths_is_refused():
    with pytest.raises(ValueError, match="other weights, lengths"):
        load(numbered([1, 2]), 2).load_state_dict(load(numbered([2, 1]), 2).state_dict())


def test_a_plain_budget_binds_only_the_column_that_decides_the_buckets():
    data = {"chosen": lengths_only([10] * 8), "rejected": lengths_only([99] * 8)}
    frames = bl.Loader(data, bl.Buckets(max_tokens=40, by="chosen")).report().frames
    assert (frames["chosen"].largest_batch, frames["rejected"].largest_batch) == (40, 396)


@given(length_lists, st.integers(1, 20), st.integers(0, 19))
def test_splitting_lengths_into_windows(lengths, limit, overlap):
    overlap %= limit
    rows, starts = split_into_windows(np.array(lengths, np.int64), limit, overlap)
    assert list(zip(rows, starts, strict=True)) == [
        (row, start)
        for row, length in enumerate(lengths)
        for start in range(0, max(length - overlap, 1), limit - overlap)
    ]


@given(
    st.lists(st.tuples(st.integers(0, 50), st.integers(0, 50)), max_size=60),
    st.sampled_from([40, 200, {"chosen": 30, "rejected": 90}, {"rejected": 36}]),
    st.sampled_from(["longest", "boundary"]),
    st.sampled_from(["skip", "truncate"]),
)
def test_buckets_by_the_longer_of_two_columns(pairs, tokens, pad_to, overlong):
    chosen, rejected = np.array(pairs, int).reshape(-1, 2).T
    data = {"labels": numbered(chosen), "chosen": numbered(chosen)}
    data["rejected"] = numbered(rejected, pad_multiple=2)
    by = ("chosen", "rejected")
    budgets = tokens if isinstance(tokens, dict) else dict.fromkeys(by, tokens)
    limits = [budgets.get(name, 99) for name in by]
    if pad_to == "boundary":
        limits = [min(limits)] * 2
    plan = bl.Buckets(9, max_tokens=tokens, by=by, pad_to=pad_to, overlong=overlong, num_buckets=4)
    loader = bl.Loader(data, plan, index=True)
    bounds, seen = [bucket.boundary for bucket in loader.report().buckets], []
    for batch in loader:
        assert all(batch[name].size <= most for name, most in budgets.items())
        assert real_frames(batch, "labels") == real_frames(batch, "chosen")
        for name, limit in zip(by, limits, strict=True):
            assert real_frames(batch, name) == [
                data[name][i][:limit].tolist() for i in batch["index"]
            ]
        if overlong == "skip":
            longer = np.maximum(chosen, rejected)[batch["index"]]
            assert len(set(np.searchsorted(bounds, longer))) == 1
        assert pad_to == "longest" or batch["chosen"].shape == batch["rejected"].shape
        seen += batch["index"].tolist()
    fits = (chosen <= limits[0]) & (rejected <= limits[1]) | (overlong == "truncate")
    assert sorted(seen) == np.flatnonzero(fits).tolist()


def test_bad_columns_in_by():
    with pytest.raises(ValueError, match="one of 'a', 'b', not 'c'"):
        bl.Loader(PAIR, bl.Buckets(2, by=("a", "c")))
    with pytest.raises(ValueError, match="sequence 1 of column 'b' has 3 frames, but at most 2"):
        bl.Loader(PAIR, bl.Buckets(max_tokens=2, by=["a", "b"]))
    with pytest.raises(TypeError, match="a tuple of names, not"):
        bl.Buckets(2, by=())
