"""`ByShard` on simulated hosts. test_every_plan.py holds it to what all plans promise."""

import json
import tarfile
from collections import Counter
from io import BytesIO
from itertools import islice, pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import batchloom as bl
from batchloom._sampler.position import Position
from batchloom._sampler.ranks import Ranks
from batchloom._sampler.report import make_report
from batchloom._sampler.sampler import Sampler
from batchloom._schema.shards import Shard, Shards
from batchloom._schema.sizes import DataSizes, Sequences
from support import snapshots


def corpus(sizes, longest=9, first=0):
    """Shards of sequences whose frames count up from 1 through all of them."""
    lengths = np.random.default_rng(0).integers(1, longest + 1, sum(sizes))
    offsets, ends = np.r_[0, lengths.cumsum()], np.cumsum([0, *sizes])
    frames = np.arange(offsets[-1]) + 1 + first
    return {
        "x": bl.Concat([bl.Ragged(frames, offsets[a : b + 1]) for a, b in pairwise(ends)]),
        "shard": np.repeat(np.arange(len(sizes)), sizes),
    }


def job(data, plan, world_size, state=None, **options):
    options = {"index": True, "world_size": world_size, **options}
    loaders = [bl.Loader(data, plan, rank=rank, **options) for rank in range(world_size)]
    for loader in loaders if state else ():
        loader.load_state_dict(json.loads(json.dumps(state)))
    return loaders


def real_frames(batch):
    """Filler is a whole batch, unless it is static and so has no frames."""
    return batch["x"][batch["x"] > 0].tolist() if batch["valid"].any() else []


def needs(loader):
    """What the epoch reads from the latest batch on, and that batch's step."""
    run = loader._sampler.latest
    return run.epoch.needs(run.rank, run.cursor.step - 1), run.cursor.step - 1


PLANS = {
    "sequential": bl.Sequential(4),
    "shuffled": bl.Shuffled(4),
    "chunks": bl.Chunks(3, 7),
    "chunks-blocks": bl.Chunks(2, 30, block=3),
    "packed": bl.Packed(3, 12),
    "buckets": bl.Buckets(max_tokens=24, num_buckets=3),
}
STAGES = st.tuples(st.integers(1, 4), st.integers(1, 3), st.integers(1, 5))


@pytest.mark.parametrize("name", PLANS)
@settings(max_examples=25)
@given(
    sizes=st.lists(st.integers(0, 25), min_size=1, max_size=12).filter(any),
    stages=st.lists(STAGES, min_size=1, max_size=4),
    window=st.integers(1, 4),
    static=st.booleans(),
)
def test_each_frame_comes_once_on_any_hosts_and_from_a_shard_that_was_foretold(
    name, sizes, stages, window, static
):
    data, plan = corpus(sizes), bl.ByShard(PLANS[name], window=window)
    state, seen = None, []
    for number, (hosts, each, steps) in enumerate(stages, 1):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("GROUP_WORLD_SIZE", str(hosts))
            loaders, counts = job(data, plan, hosts * each, state, static=static), set()
            for loader in loaders:
                step = -1
                for step, batch in enumerate(
                    islice(loader, steps if number < len(stages) else None)
                ):
                    if step == 0:
                        listed, first = needs(loader)
                    assert set(batch["shard"]) <= {s for s, a, b in listed if a <= first + step < b}
                    seen += real_frames({"valid": np.ones(1), **batch})
                counts.add(step + 1)
            state = loaders[0].state_dict()
            assert all(loader.state_dict() == state for loader in loaders)
            assert len(counts) == 1
            assert number > 1 or not state["epoch"] or counts == {len(loaders[0])}
        if state["epoch"]:
            break
    assert sorted(seen) == list(range(1, data["x"].lengths.sum() + 1))


@pytest.mark.parametrize("name", PLANS)
@pytest.mark.parametrize("ranks_a_host", [1, 2])
def test_a_host_reads_little_more_than_its_share(name, ranks_a_host, monkeypatch):
    monkeypatch.setenv("GROUP_WORLD_SIZE", "4")
    sizes = np.random.default_rng(1).integers(10, 70, 256).tolist()
    data = corpus(sizes)
    size_of = np.bincount(data["shard"], 8 + 8 * data["x"].lengths)
    loaders = job(data, bl.ByShard(PLANS[name]), 4 * ranks_a_host)
    for _ in range(2):
        reported = loaders[0].report().host_bytes
        read = [set() for _ in range(4)]
        for rank, loader in enumerate(loaders):
            read[rank // ranks_a_host].update(*(batch["shard"].tolist() for batch in loader))
        assert reported == tuple(size_of[list(shards)].sum() for shards in read)
        assert max(reported) <= 1.15 * size_of.sum() / 4
        assert sum(map(len, read)) <= 256 + 3
    assert "bytes a host" in str(loaders[0].report())


@pytest.mark.parametrize("name", PLANS)
def test_a_step_needs_one_window_and_one_more_shard(name):
    for loader in job(corpus([40, 90, 55] * 12), bl.ByShard(PLANS[name], window=4), 2):
        next(iter(loader))
        listed, _ = needs(loader)
        at_once = Counter(step for _, first, end in listed for step in range(first, end))
        assert len(at_once) == len(loader)
        assert max(at_once.values()) <= 5
        assert len(listed) == len({shard for shard, _, _ in listed})  # so none is fetched twice


@pytest.mark.parametrize("later", [1, 3, 8])
@pytest.mark.parametrize("name", ["shuffled", "chunks", "packed", "buckets"])
def test_a_resumed_run_leaves_finished_shards_alone(name, later):
    data, plan = corpus([60] * 64), bl.ByShard(PLANS[name], window=2)
    loaders = job(data, plan, 4)
    passes = [iter(loader) for loader in loaders]
    for batches in passes:
        list(islice(batches, len(loaders[0]) * 3 // 4))
    resumed = job(data, plan, later, loaders[0].state_dict())
    unfinished = {shard for batches in passes for batch in batches for shard in batch["shard"]}
    wanted = set()
    for loader in resumed:
        next(iter(loader))
        wanted.update(shard for shard, _, _ in needs(loader)[0])
    assert unfinished <= wanted
    # Buckets finish a window's shards together, though its last batches may lack one.
    assert len(wanted) <= len(unfinished) + 4 * (name == "buckets") < 32


@pytest.mark.parametrize(
    ("environment", "hosts"),
    [
        ({}, 8),
        ({"GROUP_WORLD_SIZE": "2", "SLURM_STEP_NUM_NODES": "1", "SLURM_STEP_NUM_TASKS": "8"}, 2),
        ({"GROUP_WORLD_SIZE": "3"}, 8),
        ({"CROSS_SIZE": "4"}, 4),
        ({"SLURM_STEP_NUM_NODES": "2", "SLURM_STEP_NUM_TASKS": "8"}, 2),
        ({"SLURM_STEP_NUM_NODES": "1", "SLURM_STEP_NUM_TASKS": "1"}, 8),  # mpirun's second node
    ],
)
def test_the_launcher_tells_the_hosts(environment, hosts, monkeypatch):
    monkeypatch.setattr("os.environ", environment)
    loader = bl.Loader(corpus([5] * 8), bl.ByShard(bl.Shuffled(2)), rank=0, world_size=8)
    assert len(loader.report().host_bytes) == hosts


def test_sorted_labels_are_as_varied_as_the_windows_allow():
    data = {"label": bl.Concat([np.full(256, label) for label in range(128)])}
    loaders = job(data, bl.ByShard(bl.Shuffled(64)), 4)
    steps = [np.concatenate([b["label"] for b in step]) for step in zip(*loaders, strict=True)]
    assert np.mean([len(set(labels)) for labels in steps]) > 0.99 * 4 * 8
    assert {*steps[0]} != {label for loader in loaders for label in next(iter(loader))["label"]}


@pytest.mark.parametrize(
    "plan", [bl.Packed(16, 12), bl.Buckets(32, num_buckets=2), bl.Chunks(16, 9)]
)
def test_a_batch_of_sequences_mixes_the_shards_of_a_window(plan):
    loader = bl.Loader(corpus([200] * 16), bl.ByShard(plan, window=4))
    assert 3.7 < np.mean([len(set(batch["shard"])) for batch in loader]) <= 5


@pytest.mark.parametrize("mix", [None, [1]])
def test_shifts_run_on_across_shards(mix):
    frames = bl.Concat([corpus([3, 1, 0, 8, 2])["x"]])
    data = {"x": frames, "next": frames.replace(shift=2), "last": frames.replace(shift=-3)}
    plan = bl.Chunks(2, 5, shuffle=False, mix=mix)
    assert snapshots(bl.Loader(data, bl.ByShard(plan))) == snapshots(bl.Loader(data, plan))


@pytest.mark.parametrize(
    "plan",
    [
        bl.Mixture(8, [1, 3, 0], num_samples=400),
        bl.Chunks(8, 5, mix=[1, 3, 0], num_batches=50),
        bl.Packed(8, 12, mix=[1, 3, 0], num_batches=50),
        bl.Buckets(8, num_buckets=2, mix=[1, 3, 0], num_batches=50),
        bl.Buckets(8, num_buckets=2, mix=[1, 3, 0], num_batches=50, mix_by="frames"),
    ],
)
def test_a_mix_keeps_its_shares_and_goes_through_each_part_in_passes(plan):
    parts = [corpus([70] * 20), corpus([9, 30, 11], 4, first=10**6), corpus([5], first=2 * 10**6)]
    loaders, counts = job(parts, bl.ByShard(plan, window=2), 3), Counter()
    for _ in range(3):
        batches = [batch for loader in loaders for batch in loader]
        counts.update(frame for batch in batches for frame in real_frames(batch))
        for part in parts[:2]:
            own = [counts[frame] for row in part["x"] for frame in row]
            assert max(own) - min(own) <= 1
    if getattr(plan, "mix_by", "") == "frames":
        firsts = np.concatenate([real_frames(batch) for batch in batches])
    else:
        firsts = np.concatenate([batch["x"][:, 0] for batch in batches])
    assert np.bincount(firsts // 10**6) / len(firsts) == pytest.approx([0.25, 0.75], abs=0.05)


@pytest.mark.parametrize("weights", [[1, 2, 3, 10], [1, 1, 500, 70]])
@pytest.mark.parametrize("batch_size", [5, 200])
def test_a_mixtures_parts_take_the_turns_that_they_take_without_shards(weights, batch_size):
    data = [{"part": bl.Concat([np.full(30, part)] * 8)} for part in range(4)]
    plan = bl.Mixture(batch_size, weights)
    ours, plain = bl.Loader(data, bl.ByShard(plan, window=2)), bl.Loader(data, plan)
    for _ in range(2):
        assert snapshots(ours) == snapshots(plain)


def test_drop_last_drops_other_rows_each_epoch():
    loaders, dropped = job(corpus([13] * 9), bl.ByShard(bl.Shuffled(5, drop_last=True)), 3), set()
    for _ in range(4):
        batches = [batch["index"] for loader in loaders for batch in loader]
        assert np.shape(batches) == (21, 5)
        assert len(np.unique(batches)) == 105
        dropped.add(frozenset(range(117)) - frozenset(np.ravel(batches)))
    assert len(dropped) == 4


def shards_by_rank(data, key, **options):
    loaders = job(data, bl.ByShard(bl.Shuffled(5), window=1), 4, **options)
    return sorted(sorted({int(v) for batch in loader for v in batch[key]}) for loader in loaders)


def test_chosen_and_taken_rows_go_by_their_shards():
    data, rows = corpus([20] * 4), np.random.default_rng(0).permutation(80)
    rows = rows[rows % 2 == 0]
    taken = {name: bl.Take(column, rows) for name, column in data.items()}
    assert shards_by_rank(data, "shard", rows=rows) == [[0], [1], [2], [3]]
    assert shards_by_rank(taken, "shard") == [[0], [1], [2], [3]]
    for batch in bl.Loader(taken, bl.ByShard(bl.Shuffled(5)), index=True):
        np.testing.assert_array_equal(batch["shard"], rows[batch["index"]] // 20)


def test_parquet_files_are_shards(tmp_path):
    pa, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    for shard in range(4):
        table = pa.table({"shard": [shard] * 10, "text": ["a"] * 10, "ids": [[1, 2]] * 10})
        parquet.write_table(table, tmp_path / f"{shard}.parquet", row_group_size=3)
    assert shards_by_rank(bl.io.read(tmp_path), "shard") == [[0], [1], [2], [3]]


def test_tars_are_shards(tmp_path):
    image = pytest.importorskip("PIL.Image")
    image.new("RGB", (4, 4)).save(png := BytesIO(), "PNG")
    for shard in range(4):
        with tarfile.open(tmp_path / f"{shard}.tar", "w") as tar:
            for row in range(10):
                for suffix, content in [("png", png.getvalue()), ("cls", b"%d" % shard)]:
                    member = tarfile.TarInfo(f"{shard}-{row}.{suffix}")
                    member.size = len(content)
                    tar.addfile(member, BytesIO(content))
    assert shards_by_rank(bl.io.read(tmp_path), "cls") == [[0], [1], [2], [3]]


class Fetched(Sequences):
    """Shards of 100 rows with 7 frames each, whose lengths cost a fetch."""

    at_hand = False

    def __init__(self, frames=7):
        super().__init__(lambda: pytest.fail("it listed all lengths"))
        self.read, self.frames = [], frames

    def frames_between(self, first, end):
        return 7 * (end - first)

    def lengths_between(self, first, end):
        self.read.append(first // 100)
        return np.full(end - first, self.frames)


def sampler_over(column, shards, plan, world_size):
    sizes = DataSizes(100 * shards, {"x": column})
    sources = [(shard,) for shard in range(shards)]
    found = np.full(shards, 100), np.zeros(shards, int), sources, dict.fromkeys(range(shards), 1000)
    sizes.find_shards = lambda: Shards(*found)
    return Sampler(bl.ByShard(plan), sizes, 0, Ranks(0, world_size))


@pytest.mark.parametrize("plan", [bl.Shuffled(10), bl.Chunks(10, 7)])
def test_planning_fetches_nothing(plan):
    sampler = sampler_over(column := Fetched(), 64, plan, 4)
    report = make_report(sampler)
    assert (report.steps, report.left_out, report.host_bytes) == (160, 0, (16_000,) * 4)
    assert sampler.key(4).fingerprint
    assert column.read == []


def test_a_hundred_thousand_shards_on_512_hosts(monkeypatch):
    monkeypatch.setenv("GROUP_WORLD_SIZE", "512")
    sampler = sampler_over(column := Fetched(), 100_000, bl.Chunks(2, 16), 4096)
    epoch = sampler.epoch(Position(), 3000, 4096)
    assert 196 <= len(epoch.needs(3000, 0)) <= 197
    epoch.rows(epoch.steps * 9 // 10, 3000)
    assert len(column.read) <= 9


def test_a_resumed_window_reads_the_lengths_of_unfinished_shards_alone():
    sampler = sampler_over(column := Fetched(), 8, bl.Chunks(2, 7), 1)
    epoch = sampler.epoch(Position(), 0, 1)
    rows, _ = epoch.rows(epoch.steps - 1, 0)
    wanted = {shard for shard, _, _ in epoch.needs(0, epoch.steps - 1)}
    assert set(column.read) == wanted == {row // 100 for row in rows}


def test_lengths_that_differ_from_the_listing_are_refused():
    epoch = sampler_over(Fetched(frames=6), 1, bl.Chunks(2, 16), 1).epoch(Position(), 0, 1)
    with pytest.raises(ValueError, match="listed with 700 frames, but now has 600"):
        epoch.rows(0, 0)


def test_columns_that_share_a_source_count_it_once():
    class Stored(bl.Objects):
        def _describe(self):
            shards = [Shard(4, 100, "first"), Shard(4, 50, "second")]
            return super()._describe()._replace(shards=shards)

    local = bl.Ragged(np.zeros(8, np.uint8), np.arange(9))
    data = {"a": Stored(range(8)), "b": Stored(range(8)), "c": local, "d": local.replace(shift=1)}
    (loader, _) = job(data, bl.ByShard(bl.Sequential(2)), 2)
    assert loader.report().host_bytes == (104, 54)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: bl.ByShard(bl.Lanes(2, 2)), "takes Sequential, .* or Buckets, not Lanes"),
        (lambda: bl.ByShard(bl.ByShard(bl.Shuffled(2))), "not ByShard"),
        (lambda: bl.ByShard(32), "must be a plan"),
        (lambda: bl.ByShard(bl.Shuffled(2), window=0), "window must be at least 1"),
        (lambda: bl.ByShard(bl.Shuffled(2, block=4)), "Shuffled's block; leave it out"),
        (lambda: bl.ByShard(bl.Buckets(2, weights=[1])), "Buckets's weights"),
        (lambda: bl.ByShard(bl.Mixture(2, [1], mixed=False)), "Mixture's mixed"),
    ],
)
def test_bad_arguments(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()


@pytest.mark.parametrize("hosts", [[3], [], [0], 2, ["2"]])
def test_a_state_with_other_shards_or_damaged_hosts_is_refused(hosts):
    plan = bl.ByShard(bl.Shuffled(2))
    loader = job(corpus([10, 10]), plan, 2)[0]
    next(iter(loader))
    with pytest.raises((TypeError, ValueError), match="hosts must"):
        loader.load_state_dict({**loader.state_dict(), "hosts": hosts})
    with pytest.raises(ValueError, match="fingerprint differs"):
        job(corpus([5, 15]), plan, 2, loader.state_dict())


@pytest.mark.parametrize("sizes", [[0], [0, 0], [1]])
@pytest.mark.parametrize("name", PLANS)
def test_next_to_no_rows(name, sizes):
    loaders = job(corpus(sizes, 3), bl.ByShard(PLANS[name]), 3)
    assert [len(list(loader)) for loader in loaders] == [sum(sizes)] * 3
    assert loaders[0].report().steps == sum(sizes)


def test_a_batch_samplers_parts_are_its_shards():
    pytest.importorskip("torch")
    from batchloom.torch import BatchSampler

    plan, options = bl.ByShard(bl.Shuffled(5)), {"parts": [10] * 4, "world_size": 4}
    samplers = [BatchSampler(plan, 40, rank=rank, **options) for rank in range(4)]
    shards = [{row // 10 for batch in sampler for row in batch} for sampler in samplers]
    assert sorted(map(list, shards)) == [[0], [1], [2], [3]]
