"""Buckets, packing and lanes, on the lengths of the AMI corpus."""

from functools import partial
from itertools import islice

import numpy as np
import pytest
import torch
from torch.nn.utils.rnn import pad_sequence

import batchloom as bl
from batchloom.torch import BatchSampler
from harness.race import OURS, Target
from support import lengths_only

BUDGET = 20_000


def lhotse_sampler(lengths):
    from lhotse import CutSet, MonoCut
    from lhotse.dataset import DynamicBucketingSampler

    cuts = CutSet.from_cuts(
        MonoCut(str(row), 0, frames / 100, 0) for row, frames in enumerate(lengths.tolist())
    )
    sampler = DynamicBucketingSampler(cuts, max_duration=BUDGET / 100, num_buckets=30, shuffle=True)
    return lambda: ([int(cut.id) for cut in batch] for batch in sampler)


@pytest.mark.gate
def test_plan_buckets(race, ami_lengths):
    """Our time includes fitting the boundaries in each epoch. Lhotse's are fitted beforehand."""
    lengths = np.tile(ami_lengths, race.scale)
    plan = bl.Buckets(max_tokens=BUDGET, num_buckets=30)

    def check(name, batches):
        rows = np.concatenate(list(batches))
        assert len(np.unique(rows)) == len(rows), name
        assert not batches.whole or len(rows) == len(lengths), name

    builders = {
        OURS: lambda: partial(BatchSampler, plan, lengths),
        "Lhotse": partial(lhotse_sampler, lengths),
    }
    race.run(
        builders,
        batches=len(BatchSampler(plan, lengths)),
        check=check,
        targets=[Target(100, "Lhotse")],
    )
    for count, most in ((10, 19.5), (30, 7), (None, 3)):
        report = bl.Loader(
            {"x": lengths_only(ami_lengths)}, bl.Buckets(max_tokens=BUDGET, num_buckets=count)
        ).report()
        race.record(
            f"padding with {count or 'default'} buckets",
            100 * report.padding,
            at_most=most,
            unit="%",
        )
    race.record("steps with default buckets", report.steps, at_most=1520)
    race.record("largest batch", report.frames["x"].largest_batch, at_most=BUDGET, unit=" frames")


def test_plan_ten_million(race, ami_lengths):
    """Fitting the buckets and selecting every batch's rows."""

    def planner(count):
        lengths = np.random.default_rng(0).choice(ami_lengths, count)
        return lambda: [
            (count, sum(map(len, BatchSampler(bl.Buckets(max_tokens=BUDGET), lengths))))
        ]

    def check(name, results):
        assert all(count == planned for count, planned in results), name

    count, tenth = 10**7 * race.scale, "a tenth of the lengths"
    builders = {OURS: partial(planner, count), tenth: partial(planner, count // 10)}
    race.run(builders, batches=1, check=check, targets=[Target(1 / 12, tenth)], limits=[tenth])


def uneven_parts(lengths):
    """Of 90, 9 and 1%."""
    return np.split(lengths, [len(lengths) * 90 // 100, len(lengths) * 99 // 100])


def lhotse_mux(parts, batches):
    from lhotse import CutSet, MonoCut
    from lhotse.dataset import DynamicBucketingSampler

    rows = iter(range(sum(map(len, parts))))
    endless = [
        CutSet.from_cuts(
            MonoCut(str(next(rows)), 0, frames / 100, 0) for frames in part.tolist()
        ).repeat(preserve_id=True)
        for part in parts
    ]
    cuts = CutSet.mux(*endless, weights=[1] * len(parts))
    sampler = DynamicBucketingSampler(cuts, max_duration=BUDGET / 100, num_buckets=30, shuffle=True)
    return lambda: ([int(cut.id) for cut in batch] for batch in islice(sampler, batches))


def record_shares(race, what, amounts):
    error = abs(np.divide(amounts, sum(amounts)) - 1 / len(amounts)).max()
    race.record(f"a share of {what}, off by", 100 * error, at_most=1, unit=" points")


def test_plan_mixed_buckets(race, ami_lengths):
    """Our time includes fitting the boundaries in each epoch. Lhotse's are fitted beforehand."""
    lengths = np.tile(ami_lengths, race.scale)
    parts = uneven_parts(lengths)
    sizes = list(map(len, parts))
    ours = partial(BatchSampler, bl.Buckets(max_tokens=BUDGET, mix=[1, 1, 1]), lengths, parts=sizes)
    batches = len(ours())

    def check(name, planned):
        part_of = np.searchsorted(np.cumsum(sizes), np.concatenate(list(planned)), "right")
        assert abs(np.bincount(part_of) / len(part_of) - 1 / 3).max() < 0.05, name

    race.run(
        {OURS: lambda: ours, "Lhotse": partial(lhotse_mux, parts, batches)},
        batches=batches,
        check=check,
        targets=[Target(100, "Lhotse")],
    )
    data = {"x": bl.Concat(list(map(lengths_only, parts)))}
    for unit in ("rows", "frames"):
        report = bl.Loader(data, bl.Buckets(max_tokens=BUDGET, mix=[1, 1, 1], mix_by=unit)).report()
        amounts = [part.rows if unit == "rows" else part.frames["x"] for part in report.parts]
        record_shares(race, unit, amounts)
        race.record(f"padding by {unit}", 100 * report.padding, at_most=4, unit="%")


def test_mixed_packing(race, ami_lengths):
    data = {"x": bl.Concat(list(map(lengths_only, uneven_parts(np.tile(ami_lengths, race.scale)))))}
    plan = bl.Packed(8, 4096, mix=[1, 1, 1], overlong="split")
    report = race.measure(lambda: bl.Loader(data, plan)).report()
    record_shares(race, "frames", [part.frames["x"] for part in report.parts])
    race.record("fill", 100 * (1 - report.padding), at_least=99, unit="%")


def neighbours(loader):
    """Each pair of sequences that lie side by side, or anywhere, in one row."""
    pairs = []
    for batch in loader:
        rows, ids = batch["index"], batch["segment_ids"]
        line = np.repeat(np.arange(len(ids)), ids.max(axis=1))
        for gap in range(1, ids.max()):
            together = line[gap:] == line[:-gap]
            low, high = np.sort([rows[gap:][together], rows[:-gap][together]], axis=0)
            pairs.append(low << 32 | high)
    return np.concatenate(pairs)


@pytest.mark.parametrize("sigma", [0.5, 1.0])
def test_packing(race, sigma):
    lengths = (
        np.random.default_rng(0)
        .lognormal(np.log(200), sigma, 10**6 * race.scale)
        .clip(1, 2048)
        .astype(int)
    )
    loader = race.measure(
        lambda: bl.Loader({"x": lengths_only(lengths)}, bl.Packed(512, 2048), index=True)
    )
    race.record("fill", 100 * (1 - loader.report().padding), at_least=99.5, unit="%")
    recurring = np.isin(neighbours(loader), neighbours(loader), assume_unique=True).mean()
    race.record("pairs in a row that recur", 100 * recurring, at_most=5, unit="%")


@pytest.fixture
def speech(race, ami_lengths):
    """Each value is its utterance's number, from 1."""
    lengths = ami_lengths[: 4000 * race.scale]
    frames = np.repeat(np.arange(1, len(lengths) + 1, dtype=np.float32), lengths)
    return bl.Ragged(frames[:, None].repeat(40, axis=1), np.r_[0, lengths.cumsum()])


def frames_checker(speech):
    def check(name, batches):
        counts = np.zeros(len(speech) + 1, np.int64)
        for batch in batches:
            frames = np.asarray(batch["x"])
            assert (frames[..., 0] == frames[..., -1]).all(), name
            counts += np.bincount(frames[..., 0].astype(int).ravel(), minlength=len(counts))
        assert (
            counts[1:] == speech.lengths if batches.whole else counts[1:] <= speech.lengths
        ).all(), name

    return check


@pytest.mark.gate
def test_buckets(race, speech):
    ours = partial(bl.Loader, {"x": speech}, bl.Buckets(40), to="torch")
    loader = ours()
    tensors = [torch.from_numpy(sequence) for sequence in speech]
    planned = list(BatchSampler(bl.Buckets(40), speech.lengths))

    def padded():
        return (
            {"x": pad_sequence([tensors[row] for row in rows], batch_first=True)}
            for rows in planned
        )

    def by_hand():
        arrays = [tensor.numpy() for tensor in tensors]

        def pad(rows):
            frames = np.empty((len(rows), speech.lengths[rows].max(), 40), np.float32)
            for line, row in zip(frames, rows, strict=True):
                length = len(arrays[row])
                line[:length], line[length:] = arrays[row], 0
            return {"x": torch.from_numpy(frames)}

        return lambda: map(pad, planned)

    race.run(
        {OURS: lambda: ours().__iter__, "pad_sequence": lambda: padded, "by hand": by_hand},
        batches=len(loader),
        batch_bytes=speech.values.nbytes // len(loader),
        check=frames_checker(speech),
        targets=[Target(3, "pad_sequence")],
    )


def lane_loop(sequences, zeros, finish, lanes=40, window=20):
    waiting = (sequences[row] for row in np.random.permutation(len(sequences)))
    walking = [(next(waiting), 0) for _ in range(lanes)]
    while True:
        frames, lengths, resets = zeros((lanes, window, 40)), [0] * lanes, [False] * lanes
        for lane, (sequence, start) in enumerate(walking):
            if sequence is not None and start >= len(sequence):
                sequence, start = next(waiting, None), 0
            if sequence is not None:
                taken = sequence[start : start + window]
                frames[lane, : len(taken)] = taken
                lengths[lane], resets[lane] = len(taken), start == 0
            walking[lane] = sequence, start + window
        if not any(lengths):
            return
        yield {
            "x": finish(frames),
            "x_lengths": torch.tensor(lengths),
            "reset": torch.tensor(resets),
        }


@pytest.mark.gate
def test_lanes(race, speech):
    ours = partial(bl.Loader, {"x": speech}, bl.Lanes(40, 20), to="torch")
    loader = ours()
    arrays = list(speech)
    tensors = [torch.from_numpy(array) for array in arrays]
    race.run(
        {
            OURS: lambda: ours().__iter__,
            "per-lane loop in torch": lambda: partial(
                lane_loop, tensors, torch.zeros, lambda frames: frames
            ),
            "per-lane loop in NumPy": lambda: partial(
                lane_loop, arrays, partial(np.zeros, dtype="f4"), torch.from_numpy
            ),
        },
        batches=len(loader),
        batch_bytes=speech.values.nbytes // len(loader),
        check=frames_checker(speech),
        targets=[Target(25, "per-lane loop in torch")],
    )
    race.record(
        "idle lane steps", 100 * loader.report().filler / (40 * len(loader)), at_most=1, unit="%"
    )
