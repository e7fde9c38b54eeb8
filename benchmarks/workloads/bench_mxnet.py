"""The MXNet iterators, beside the originals. They run in the environment that has MXNet."""

import tracemalloc
from functools import partial

import numpy as np
import pytest

from harness.race import OURS, Target
from originals import load_original
from speech_streams import stream_of
from workloads.data import SMALL, make_table, rows_checker

mx = pytest.importorskip("mxnet")
from batchloom.compat import speech
from batchloom.mxnet import NDArrayIter

STATES = [
    (f"l{layer}_{name}", (40, width))
    for layer in range(3)
    for name, width in (("c", 1024), ("h", 512))
]


@pytest.fixture
def stream(race, ami_lengths):
    return stream_of(ami_lengths[: 4000 * race.scale], width=40)


def finished(batches):
    """So that work left in MXNet's queue is timed too."""
    yield from batches
    mx.nd.waitall()


def epochs_of(make):
    iterator = make()

    def epoch():
        np.random.seed(0)
        iterator.reset()
        return finished(iterator)

    np.random.seed(0)
    return epoch


def sums(batches):
    for batch in batches:
        arrays = [
            a.asnumpy() if hasattr(a, "asnumpy") else np.asarray(a)
            for a in (batch.data[0], batch.label[0])
        ]
        yield [array.sum() for array in arrays]


def run(race, makers, targets):
    def build(make):
        np.random.seed(0)
        return epochs_of(make)

    expected = list(sums(build(makers["original"])()))

    def check(name, batches):
        assert all(
            found == wanted for found, wanted in zip(sums(batches), expected, strict=False)
        ), name

    race.run(
        {name: partial(build, make) for name, make in makers.items()},
        batches=len(expected),
        check=check,
        targets=targets,
    )


@pytest.mark.gate
def test_truncated(race, stream):
    makers = {
        OURS: partial(speech.TruncatedSentenceIter, stream, 40, STATES),
        "original": partial(
            load_original("speech_io_util").TruncatedSentenceIter, stream, 40, STATES
        ),
        "batchloom, to torch": partial(
            speech.TruncatedSentenceIter, stream, 40, STATES, to="torch"
        ),
    }
    run(race, makers, [Target(8, "original"), Target(30, "original", "batchloom, to torch")])


def bucket_makers(stream):
    modules = {OURS: speech, "original": load_original("speech_io_util")}
    buckets = list(range(100, 900, 100))
    return {
        name: partial(m.BucketSentenceIter, stream, buckets, 40, STATES)
        for name, m in modules.items()
    }


@pytest.mark.gate
def test_bucket_sentences(race, stream):
    run(race, bucket_makers(stream), [Target(3, "original")])


def test_bucket_sentences_build(race, stream):
    makers = bucket_makers(stream)
    sizes = makers["original"]().bucket_sizes

    def check(name, iterators):
        assert [iterator.bucket_sizes for iterator in iterators] == [sizes], name

    builders = {name: lambda make=make: lambda: [make()] for name, make in makers.items()}
    race.run(builders, batches=1, check=check, targets=[Target(4, "original")], rounds=3)
    tracemalloc.start()
    _held = makers[OURS]()
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    raw = sum(features.nbytes + labels.nbytes for features, labels, _ in stream.utterances)
    race.record("memory held, over the raw data", held / raw, at_most=1.1, unit="x")


@pytest.mark.gate
def test_ndarray_iter(race):
    rows, widths, batch_size = SMALL
    columns = make_table(rows * race.scale, widths)

    def build(kind):
        iterator = kind(dict(columns), None, batch_size, shuffle=True)
        return lambda: (iterator.reset(), finished(batch.data for batch in iterator))[1]

    race.run(
        {OURS: partial(build, NDArrayIter), "MXNet": partial(build, mx.io.NDArrayIter)},
        batches=rows * race.scale // batch_size,
        check=rows_checker(rows * race.scale, widths, mx.nd.NDArray.asnumpy),
        targets=[Target(3, "MXNet")],
    )
