import mxnet as mx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from batchloom.compat import speech
from originals import load_original
from speech_streams import ListStream, stream_of
from support import assert_same, numpy_random_state

lengths = st.lists(st.integers(1, 30), min_size=4, max_size=25)
lanes, delays = st.integers(1, 4), st.integers(1, 8)


@pytest.fixture(scope="module")
def original():
    return load_original("speech_io_util")


def history(build, batch_fields, iterator_fields):
    """Two epochs in which a trainer writes to the states, as it would."""
    np.random.seed(3)
    iterator = build()
    assert isinstance(iterator, mx.io.DataIter)
    events = [[np.array(getattr(iterator, name), object).tolist() for name in iterator_fields]]
    for _ in range(2):
        for step, batch in enumerate(iterator):
            events.append([array.asnumpy() for array in (*batch.data, *batch.label)])
            events.append(
                [
                    np.array(getattr(batch, name)).tolist()
                    for name in ("bucket_key", "utt_id", "utt_len", "pad", *batch_fields)
                ]
            )
            events.append([batch.provide_data, batch.provide_label, np.random.rand()])
            for state in iterator.init_state_arrays:
                mx.nd.full(state.shape, step + 2).copyto(state)
        events.append([state.asnumpy() for state in iterator.init_state_arrays])
        iterator.reset()
    return [events, numpy_random_state()]


@settings(max_examples=60)
@given(
    lengths,
    lanes,
    delays,
    st.integers(1, 9),
    st.booleans(),
    st.sampled_from(["", "pad_zeros", "time_major"]),
)
def test_truncated(original, lengths, lanes, delay, window, shuffle, mode):
    states = [(name, (2, lanes, 3) if mode == "time_major" else (lanes, 3)) for name in "ch"]
    options = {"do_shuffling": shuffle, **({mode: True} if mode else {})}

    def run(module):
        def build():
            iterator = module.TruncatedSentenceIter(
                stream_of(lengths), lanes, states, window, delay, 3, **options
            )
            iterator.labels = [labels.tolist() for labels in iterator.labels]
            iterator.provide_data = [
                tuple(each) for each in iterator.provide_data + iterator.provide_label
            ]
            return iterator

        return history(
            build, ["is_pad", "effective_sample_count"], ["labels", "provide_data", "truncate_len"]
        )

    assert_same(run(speech), run(original))


FIELDS = [
    "default_bucket_key",
    "provide_data",
    "provide_label",
    "buckets",
    "bucket_sizes",
    "batch_size",
]


@settings(max_examples=60)
@given(lengths, lanes, delays, st.lists(st.integers(2, 25), min_size=1, max_size=4), st.booleans())
def test_buckets(original, lengths, lanes, delay, buckets, has_label):
    def run(module):
        arguments = (list(buckets), lanes, [("h", (lanes, 2))], delay, 3)
        return history(
            lambda: module.BucketSentenceIter(stream_of(lengths), *arguments, has_label=has_label),
            [],
            FIELDS,
        )

    assert_same(run(speech), run(original))


@settings(max_examples=40)
@given(lengths, lanes, delays, st.booleans())
def test_simple(original, lengths, lanes, delay, has_label):
    def run(module):
        counts = ListStream([(np.float32([0, 1, 7, 30]), None, "counts")])
        options = {"label_mean_sets": counts, "has_label": has_label}
        return history(
            lambda: module.SimpleIter(stream_of(lengths), lanes, [], delay, 3, **options),
            [],
            [*FIELDS, "label_mean"],
        )

    assert_same(run(speech), run(original))


def test_read_content(original, tmp_path):
    (tmp_path / "text").write_text("One. Two.\nThree\n")
    assert speech.read_content(tmp_path / "text") == original.read_content(tmp_path / "text")


def test_time_major_layouts_are_declared():
    iterator = speech.TruncatedSentenceIter(
        stream_of([5]), 2, [("h", (1, 2, 4))], feat_dim=3, time_major=True
    )
    assert [each.layout for each in iterator.provide_data + iterator.provide_label] == [
        "TNC",
        "LNC",
        "TN",
    ]


@pytest.mark.parametrize("replaced", [False, True])
def test_batches_and_resets_stay_right_while_the_engine_lags(replaced):
    def run(to, late):
        np.random.seed(0)
        iterator = speech.TruncatedSentenceIter(
            stream_of(range(1, 40)), 4, [("h", (4, 2))], 5, feat_dim=3, to=to
        )
        if replaced:
            iterator.init_state_arrays[0] = iterator.init_state_arrays[0].copy()
        (state,), seen = iterator.init_state_arrays, []
        for batch in iterator:
            zero = late()
            seen.append([array + zero for array in (*batch.data, *batch.label)])
            state[:] = state + 1 + zero
        return seen

    slow = mx.nd.zeros((500, 500))
    lagging = run("mxnet", lambda: mx.nd.dot(slow, slow).sum())
    assert_same([[array.asnumpy() for array in step] for step in lagging], run("numpy", int))
