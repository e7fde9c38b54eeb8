"""Pre-training: Chunks beside megatron-core, and the memory and the pauses of the other plans."""

import sys
import time
import timeit
from functools import partial
from importlib.util import find_spec
from itertools import islice
from pathlib import Path

import numpy as np
import pytest

import batchloom as bl
from batchloom.io import read_megatron
from harness.race import OURS, Target
from harness.usage import Usage, private_memory
from megatron_files import write_megatron
from peers import megatron_gpt
from support import lengths_only

pytestmark = [
    pytest.mark.unscaled,
    pytest.mark.skipif(sys.platform != "linux", reason="measures memory as Linux does it"),
]

LINES, LENGTH = 8, 2048


def document_lengths(count):
    """Log-normal, with a mean of 665 tokens."""
    return np.random.default_rng(0).lognormal(6, 1, count).astype(np.int64) + 1


def labelled(*prefixes):
    tokens = [read_megatron(prefix)["tokens"].replace(dtype="int64") for prefix in prefixes]
    return [{"tokens": each, "labels": each.replace(shift=1)} for each in tokens]


def counting_corpus(prefix, documents):
    lengths = document_lengths(documents)
    return write_megatron(prefix, lengths, np.resize(np.arange(50_000, dtype="u2"), lengths.sum()))


@pytest.fixture
def sparse_corpus(tmp_path):
    def make(documents):
        lengths = document_lengths(min(documents, 10**7))
        return write_megatron(tmp_path / f"{documents}", lengths, repeats=documents // len(lengths))

    yield make
    for path in tmp_path.iterdir():
        path.unlink()


def start(prefix, block=None):
    """The seconds and private bytes from opening the files to the first batch and state."""
    before, begun = private_memory(), time.perf_counter()
    loader = bl.Loader(labelled(prefix), bl.Chunks(LINES, LENGTH, block=block), threads=1)
    batches = iter(loader)
    batch, state = next(batches), loader.state_dict()
    seconds = time.perf_counter() - begun
    assert (batch["labels"].shape, state["step"]) == ((LINES, LENGTH), 1)
    return seconds, private_memory() - before


def best_start(prefix, block=None, tries=3):
    seconds, memory = zip(*(start(prefix, block) for _ in range(tries)), strict=True)
    return min(seconds), max(memory)


def test_pretraining_start(race, sparse_corpus):
    """10^8 documents, whose index is in the page cache."""
    start(sparse_corpus(1000))  # which imports what a state needs
    prefix = sparse_corpus(10**8)
    seconds, memory = race.measure(lambda: best_start(prefix))
    block_seconds, block_memory = best_start(prefix, block=64)
    theirs = None
    if find_spec("megatron"):
        open_corpus, begun = megatron_gpt.importer(), time.perf_counter()
        next(iter(megatron_gpt.batches(open_corpus(prefix, LENGTH), LINES)))
        theirs = time.perf_counter() - begun
    race.note(seconds=seconds, block_seconds=block_seconds, megatron_seconds=theirs)
    race.record("batchloom against Megatron", theirs and theirs / seconds, at_least=6, unit="x")
    race.record("private memory a document", memory / 10**8, at_most=1, unit=" bytes")
    race.record("block=64, of that time", 100 * block_seconds / seconds, at_most=10, unit="%")
    race.record("block=64, of that memory", 100 * block_memory / memory, at_most=10, unit="%")


def test_pretraining_growth(race, sparse_corpus):
    """block=64 at 10^9 documents against 10^8. The index takes 12 GB of disk."""
    start(sparse_corpus(1000))
    small = best_start(sparse_corpus(10**8), block=64)
    prefix = sparse_corpus(10**9)
    large = race.measure(lambda: best_start(prefix, block=64, tries=2))
    race.note(seconds=[small[0], large[0]], private_bytes=[small[1], large[1]])
    race.record("time for ten times the documents", large[0] / small[0], at_most=10, unit="x")
    race.record("memory for ten times the documents", large[1] / small[1], at_most=10, unit="x")


@pytest.mark.gate
def test_pretraining_lines(race, tmp_path):
    """8 lines of 2,048, from uint16 to int64 tokens and labels."""
    prefix = counting_corpus(tmp_path / "corpus", race.sized(200_000))

    def ours():
        loader = bl.Loader(labelled(prefix), bl.Chunks(LINES, LENGTH), to="torch")
        return lambda: loader

    def megatron(workers):
        loader = megatron_gpt.batches(megatron_gpt.importer()(prefix, LENGTH), LINES, workers)
        return lambda: loader

    def check(name, batches):
        for batch in islice(batches, 200):
            tokens, labels = batch["tokens"].numpy(), batch["labels"].numpy()
            assert (tokens.shape, tokens.dtype, labels.dtype) == ((LINES, LENGTH), "i8", "i8"), name
            assert (labels[:, :-1] == tokens[:, 1:]).all(), name
            assert (labels == tokens + 1).mean() > 0.99, name

    race.run(
        {
            OURS: ours,
            "Megatron GPTDataset": partial(megatron, 0),
            "Megatron GPTDataset, 2 workers": partial(megatron, 2),
        },
        batches=Path(f"{prefix}.bin").stat().st_size // (2 * LINES * LENGTH),
        batch_bytes=2 * 8 * LINES * LENGTH,
        check=check,
        targets=[Target(40, "Megatron")],
    )


def step_seconds(*loaders, steps=300):
    """The loaders take turns, so that a noisy machine slows them alike."""
    passes = [iter(loader) for loader in loaders]
    turns = [[timeit.timeit(each.__next__, number=steps) for each in passes] for _ in range(8)]
    return np.min(turns, axis=0) / steps


def test_pretraining_blend(race, tmp_path):
    """300 corpora against one as large as all of them."""
    weights = np.random.default_rng(0).lognormal(0, 1, 300)
    prefixes = [counting_corpus(tmp_path / f"{number}", 700) for number in range(300)]
    plan = bl.Chunks(LINES, LENGTH, mix=weights, num_batches=10**5 // LINES)
    blend = bl.Loader(labelled(*prefixes), plan, threads=1)
    whole = labelled(counting_corpus(tmp_path / "whole", 300 * 700))
    single = bl.Loader(whole, bl.Chunks(LINES, LENGTH), threads=1)
    shares = np.array([part.frames["tokens"] for part in blend.report().parts]) / (10**5 * LENGTH)
    error = np.abs(shares - weights / weights.sum()).max()
    race.record("the largest error in a share", 100 * error, at_most=0.1, unit=" points")
    many, one = race.measure(lambda: step_seconds(blend, single))
    race.note(seconds=[one, many])
    race.record("a step against that of one corpus", many / one, at_most=2, unit="x")


def test_pretraining_ranks_and_resume(race):
    """10^7 documents, whose tokens all lie at one address, so that no page fault hides a cost."""
    offsets = np.cumsum(np.append(0, document_lengths(10**7) * 4))
    tokens = bl.Ragged(np.broadcast_to(np.uint16(1), offsets[-1]), offsets, dtype="int64")
    data = {"tokens": tokens, "labels": tokens.replace(shift=1)}
    plan = bl.Chunks(LINES, LENGTH, num_batches=4096 * 2 * 10**7)

    def costs(step, **ranks):
        saved = bl.Loader(data, plan, **ranks)
        saved.seek(0, step)
        state, begun = saved.state_dict(), time.perf_counter()
        loader = bl.Loader(data, plan, threads=1, **ranks)
        loader.load_state_dict(state)
        next(batches := iter(loader))
        first = time.perf_counter() - begun
        return first, min(timeit.repeat(batches.__next__, number=20, repeat=5))

    def best(step, **ranks):
        return np.min([costs(step, **ranks) for _ in range(3)], axis=0)

    base = race.measure(lambda: best(0))
    others = {"rank 5 of 4,096": best(0, rank=5, world_size=4096), "from step 10^7": best(10**7)}
    for name, found in others.items():
        for what, ratio in zip(("the first batch", "a step"), found / base, strict=True):
            race.record(f"{what}, {name}", ratio, at_most=2, unit="x")


def sequences(rows):
    return {"x": lengths_only(np.minimum(document_lengths(rows), LENGTH))}


def graphs(rows):
    random = np.random.default_rng(0)
    nodes, edges = random.integers(5, 60, rows), random.integers(10, 120, rows)
    ends = np.broadcast_to(np.int32(0), edges.sum())
    return {"g": bl.Graphs(n_node=nodes, n_edge=edges, senders=ends, receivers=ends)}


def wait_until_idle():
    """As a caller that waits for its accelerator. Returns once no thread of ours is at work."""
    while True:
        used = time.process_time()
        time.sleep(0.25)
        if time.process_time() - used < 0.005:
            return


@pytest.mark.parametrize(
    ("make_data", "plan"),
    [
        (sequences, bl.Packed(LINES, LENGTH)),
        (sequences, bl.Lanes(64, 128)),
        (graphs, bl.Budget(max_nodes=2000, max_edges=4000)),
    ],
    ids=["packed", "lanes", "budget"],
)
def test_plan_memory_and_pause(race, make_data, plan):
    """10^7 rows. All that the loader takes counts: lengths, the plan, this epoch and the next."""
    rows = 10**7
    data = make_data(rows)
    before, usage = private_memory(), Usage()
    loader, waits, held = bl.Loader(data, plan, threads=1), [], 0

    def three_epochs():
        nonlocal held
        for _ in range(3):
            begun = time.perf_counter()
            next(iter(loader))
            waits.append(time.perf_counter() - begun)
            loader.state_dict()
            wait_until_idle()
            held = max(held, private_memory() - before)

    race.measure(three_epochs)
    race.note(waits=waits)
    race.record("held for a row", held / rows, at_most=32, unit=" bytes")
    race.record("peak for a row", usage.settle() / rows, at_most=48, unit=" bytes")
    share = max(waits[1:]) / waits[0]
    race.record("a later epoch's wait, of the first's", 100 * share, at_most=5, unit="%")
