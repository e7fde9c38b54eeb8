"""FLAC files with the durations of the AMI corpus, bucketed and padded."""

from functools import partial

import numpy as np
import pytest
import torch

soundfile = pytest.importorskip("soundfile")
import batchloom as bl
from harness.race import OURS, Target
from harness.usage import private_memory

RATE, SECONDS_A_BATCH, BUCKETS = 16_000, 100, 10
PLAN = bl.Buckets(max_tokens=SECONDS_A_BATCH * RATE, num_buckets=BUCKETS)
_ONE_THREAD, _BARE = f"{OURS}, threads=1", "soundfile.read, with no batches"


@pytest.fixture(scope="module")
def corpus(ami_lengths, tmp_path_factory):
    """Paths, and durations as a manifest rounds them. The noise compresses about as speech does."""
    random, folder = np.random.default_rng(0), tmp_path_factory.mktemp("flac")
    frames = random.choice(ami_lengths, 800) * (RATE // 100) + random.integers(0, 160, 800)
    noise = np.convolve(random.normal(0, 0.01, 2 * frames.max()), np.hanning(6), "same")
    paths = [str(folder / f"{row}.flac") for row in range(len(frames))]
    for path, count in zip(paths, frames, strict=True):
        soundfile.write(path, noise[random.integers(frames.max()) :][:count], RATE)
    return paths, frames, (frames / RATE).round(2)


def ours(paths, durations, **options):
    loader = bl.Loader({"audio": bl.Audio(paths, durations=durations)}, PLAN, to="torch", **options)
    return lambda: ((batch["audio"], batch["audio_lengths"]) for batch in loader)


def lhotse(paths, workers):
    from lhotse import CutSet, Recording
    from lhotse.dataset import DynamicBucketingSampler, UnsupervisedWaveformDataset

    cuts = CutSet.from_cuts(Recording.from_file(path).to_cut() for path in paths)
    options = {"max_duration": SECONDS_A_BATCH, "num_buckets": BUCKETS, "shuffle": True}
    loader = torch.utils.data.DataLoader(
        UnsupervisedWaveformDataset(),
        batch_size=None,
        sampler=DynamicBucketingSampler(cuts, **options),
        num_workers=workers,
        persistent_workers=workers > 0,
    )
    return lambda: ((batch["audio"], batch["audio_lens"]) for batch in loader)


def bare_reads(paths, batches):
    def read(share):
        clips = [soundfile.read(paths[row], dtype="float32")[0] for row in share]
        return clips, list(map(len, clips))

    return lambda: map(read, np.array_split(np.arange(len(paths)), batches))


def test_flac(race, corpus):
    paths, frames, durations = corpus
    batches = len(bl.Loader({"audio": bl.Audio(paths, durations=durations)}, PLAN))

    def check(name, batches):
        found = []
        for clips, lengths in batches:
            assert all(clip[:n].any() and not clip[n:].any() for clip, n in zip(clips, lengths))  # noqa: B905
            found += map(int, lengths)
        assert set(found) <= set(frames.tolist()), name
        assert not batches.whole or sorted(found) == sorted(frames), name

    workers = bl.build_config()["threads"]
    race.run(
        {
            OURS: partial(ours, paths, durations),
            _ONE_THREAD: partial(ours, paths, durations, threads=1),
            "Lhotse": partial(lhotse, paths, 0),
            f"Lhotse, {workers} workers": partial(lhotse, paths, workers),
            _BARE: partial(bare_reads, paths, batches),
        },
        batches=batches,
        check=check,
        targets=[Target(1.5, "Lhotse"), Target(1 / 1.15, _BARE, _ONE_THREAD)],
        limits=[_BARE],
        rounds=3,
    )


@pytest.mark.unscaled
def test_flac_memory(race, corpus):
    """What an epoch leaves in use, over the corpus and over one that is five times as long."""
    paths, frames, durations = corpus

    def bytes_for(times):
        before = private_memory()
        epoch = ours(paths * times, np.tile(durations, times))
        assert sum(int(lengths.sum()) for _, lengths in epoch()) == times * frames.sum()
        return private_memory() - before

    bytes_for(1)  # which imports the libraries
    small, large = race.measure(lambda: (bytes_for(1), bytes_for(5)))
    decoded = 4 * frames.sum() * np.dtype(np.float32).itemsize
    race.note(bytes_in_use={"corpus": small, "five times": large}, added_samples=int(decoded))
    race.record(
        "memory gained for each MB of samples", (large - small) / decoded, at_most=0.02, unit=" MB"
    )
