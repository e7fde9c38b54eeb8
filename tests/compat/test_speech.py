"""What the speech iterators mend. with_mxnet/ compares them with the originals."""

import numpy as np
import pytest

from batchloom.compat.speech import BucketSentenceIter, SimpleIter, TruncatedSentenceIter
from speech_streams import ListStream, stream_of
from support import assert_same

LENGTHS = [5, 9, 2, 14, 7]
KINDS = ["simple", "bucket", "truncated"]


def make(kind, stream=None, lanes=2, state=None, **options):
    np.random.seed(0)
    stream, states = stream or stream_of(LENGTHS), [("h", state or (lanes, 4))]
    options = {"feat_dim": 3, "to": "numpy", **options}
    if kind == "bucket":
        return BucketSentenceIter(stream, options.pop("buckets", [10, 4]), lanes, states, **options)
    if kind == "simple":
        return SimpleIter(stream, lanes, states, **options)
    return TruncatedSentenceIter(stream, lanes, states, 4, **options)


def arrays(batches):
    return [
        [np.array(np.asarray(array)) for array in (*batch.data, *batch.label)] for batch in batches
    ]


@pytest.mark.parametrize("kind", KINDS)
def test_no_delay(kind):
    stream = stream_of([4])
    (batch,) = make(kind, stream, lanes=1, delay=0)
    assert batch.label[0][0].tolist() == (stream.utterances[0][1] + 1).tolist()


@pytest.mark.parametrize("kind", KINDS)
def test_next_a_second_pass_and_torch_give_the_same_batches(kind):
    iterator = make(kind)
    first = arrays(iterator)
    assert_same(arrays(iterator), first)
    assert_same(arrays(iter(iterator.next, None)), first)
    with pytest.raises(StopIteration):
        next(iterator)
    iterator.reset()
    assert next(iterator).data[0].dtype == np.float32
    pytest.importorskip("torch")
    assert_same(arrays(make(kind, to="torch")), first)


@pytest.mark.parametrize("reshuffle", [False, True])
def test_reset_keeps_the_order_unless_asked(reshuffle):
    iterator = make("bucket", stream_of(range(1, 30)), reshuffle=reshuffle)
    first = [batch.utt_id.tolist() for batch in iterator]
    iterator.reset()
    assert ([batch.utt_id.tolist() for batch in iterator] != first) == reshuffle


@pytest.mark.parametrize("kind", KINDS)
def test_the_callers_labels_and_buckets_stay_untouched(kind):
    labels, buckets = np.arange(9), [10, 4]
    stream = ListStream([])
    records = iter([(np.ones((9, 3)), labels, "u"), (None, None, None)])
    stream.load_next_seq = records.__next__
    list(make(kind, stream, **({"buckets": buckets} if kind == "bucket" else {})))
    assert (labels.tolist(), buckets) == (list(range(9)), [10, 4])


def test_truncated_without_labels():
    iterator = make("truncated", has_label=False)
    assert {(batch.label, batch.provide_label) for batch in iterator} == {(None, None)}
    assert iterator.provide_label is None


def test_time_major_with_zero_padding():
    batches = make("truncated", state=(1, 2, 4), time_major=True, pad_zeros=True)
    for ours, plain in zip(batches, make("truncated", pad_zeros=True), strict=True):
        assert_same(ours.data[0], plain.data[0].swapaxes(0, 1))
        assert_same(ours.label[0], plain.label[0].T)


def test_is_pad_and_ids_belong_to_their_batch_with_fewer_utterances_than_lanes():
    batches = list(make("truncated", stream_of([5, 1]), lanes=3, do_shuffling=False))
    assert [batch.is_pad for batch in batches] == [[False, False, True], [False, True, True]]
    assert [batch.utt_id for batch in batches] == [["u0", "u1", "GAP_UTT"]] * 2
    assert not batches[0].data[0][2].any()


@pytest.mark.parametrize("kind", ["simple", "bucket"])
def test_the_sample_count_is_the_number_of_real_frames(kind):
    assert sum(batch.effective_sample_count for batch in make(kind, stream_of([5, 9, 2]))) == 16


@pytest.mark.parametrize("kind", KINDS)
def test_skipped_and_bad_utterances_are_named(kind):
    good, labels = np.ones((2, 3)), np.ones(2, int)
    with pytest.warns(UserWarning, match="2 with no labels and 1 with no frames"):
        make(
            kind,
            ListStream(
                [
                    (good, labels, "a"),
                    (good, None, "b"),
                    (good, None, "c"),
                    (good[:0], labels[:0], "d"),
                ]
            ),
        )
    with pytest.raises(ValueError, match=r"'a' has the shape \(2, 2\), but feat_dim is 3"):
        make(kind, ListStream([(good[:, :2], labels, "a")]))
    with pytest.raises(ValueError, match=r"'a' has 2 frames, but labels of shape \(1,\)"):
        make(kind, ListStream([(good, labels[:1], "a")]))
    with pytest.raises(ValueError, match="no usable utterance"):
        make(kind, ListStream([]))
