"""Chunks. A token here is its own number in the data, from 1, which shows where it is from."""

from collections import Counter
from itertools import islice, pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import batchloom as bl
from support import snapshots

LENGTHS = np.random.RandomState(0).randint(0, 25, 300)


def corpus(lengths, first=1):
    offsets = np.concatenate([[0], np.cumsum(lengths, dtype=int)])
    return bl.Ragged(np.arange(first, first + offsets[-1]), offsets)


def with_shift(tokens, shift=1):
    return {"x": tokens, "y": tokens.replace(shift=shift, pad_value=-1, mask=True)}


def lines(batches, key="x"):
    return [line for batch in batches for line in batch[key].tolist()]


def stream_of(batches):
    """The tokens in the order in which the labels link them."""
    x, y = (np.array(lines(batches, key)).ravel() for key in "xy")
    following = dict(zip(x[x > 0].tolist(), y[x > 0].tolist(), strict=True))
    (token,) = following.keys() - following.values()
    stream = []
    while token != -1:
        stream.append(token)
        token = following.pop(token)
    assert not following
    return stream


def order_of(stream, lengths):
    """The sequences that a stream consists of, each of which must be whole."""
    ends = np.cumsum(lengths)
    rows = np.searchsorted(ends, stream)
    order = rows[np.flatnonzero(np.diff(rows, prepend=-1))].tolist()
    assert stream == [t for r in order for t in range(ends[r] - lengths[r] + 1, ends[r] + 1)]
    return order


@given(
    lengths=st.lists(st.integers(0, 12), min_size=1, max_size=150).filter(any),
    length=st.integers(1, 40),
    shift=st.integers(-50, 50),
    block=st.none() | st.integers(1, 5),
    shuffle=st.booleans(),
)
def test_an_epoch_is_one_stream_of_whole_sequences(lengths, length, shift, block, shuffle):
    tokens = corpus(lengths)
    shifted = tokens.replace(shift=shift, pad_value=-1, mask=True)
    plan = bl.Chunks(3, length, block=block, shuffle=shuffle)
    batches = list(bl.Loader({**with_shift(tokens), "z": shifted}, plan))
    stream = stream_of(batches)
    assert sorted(order_of(stream, lengths)) == np.flatnonzero(lengths).tolist()

    padded = stream + [0] * (-len(stream) % length)
    cuts = [padded[at : at + length] for at in range(0, len(padded), length)]
    assert sorted(lines(batches)) == sorted(cuts)
    assert all(all(line) for line in lines(batches)[:-1])
    assert shuffle or (lines(batches), stream) == (cuts, sorted(stream))

    target = {t: stream[i + shift] for i, t in enumerate(stream) if 0 <= i + shift < len(stream)}
    assert lines(batches, "z") == [[target.get(t, -1) for t in line] for line in lines(batches)]
    assert all((batch["z_mask"] == (batch["z"] > 0)).all() for batch in batches)


@pytest.mark.parametrize("block", [None, 3])
@pytest.mark.parametrize("cuts", [[], [256], [255, 768, 769, 2500]])
def test_a_corpus_of_many_sequences_is_one_stream(block, cuts):
    """Lengths are read 256 blocks at a time, in another way where a chunk ends among them."""
    lengths = np.random.RandomState(1).randint(0, 6, 4000)
    firsts = np.cumsum([1, *lengths])[[0, *cuts]]
    tokens = bl.Concat(list(map(corpus, np.split(lengths, cuts), firsts)))
    stream = stream_of(list(bl.Loader(with_shift(tokens), bl.Chunks(8, 16, block=block))))
    assert sorted(order_of(stream, lengths)) == np.flatnonzero(lengths).tolist()


def test_the_shifts_of_other_columns_change_no_line():
    tokens, plan = corpus(LENGTHS), bl.Chunks(4, 32)
    assert lines(bl.Loader({"x": tokens}, plan)) == lines(bl.Loader(with_shift(tokens, -9), plan))


def test_each_epoch_has_new_neighbours_and_shuffled_cuts():
    loader = bl.Loader(with_shift(corpus(LENGTHS)), bl.Chunks(4, 32))
    epochs = [list(loader), list(loader)]
    first, second = (set(pairwise(order_of(stream_of(each), LENGTHS))) for each in epochs)
    assert len(first & second) < 6
    place = {token: at for at, token in enumerate(stream_of(epochs[0]))}
    starts = [place[line[0]] for line in lines(epochs[0])]
    assert abs(np.corrcoef(starts, range(len(starts)))[0, 1]) < 0.3


def test_a_block_keeps_neighbours_together():
    lengths = LENGTHS + 1
    loader = bl.Loader(with_shift(corpus(lengths)), bl.Chunks(4, 32, block=4))
    blocks = np.reshape(order_of(stream_of(list(loader)), lengths), (-1, 4))
    assert (blocks % 4 == range(4)).all()
    assert (np.diff(blocks) == 1).all()
    assert (np.diff(blocks[:, 0]) != 4).mean() > 0.9


def test_segments_and_plain_columns_describe_each_stretch():
    data = {"x": bl.Ragged.from_list([[1, 2, 3], [], [4, 5, 6, 7], [8]]), "id": [10, 11, 12, 13]}
    (batch,) = bl.Loader(data, bl.Chunks(2, 5, shuffle=False, segments=True), index=True)
    assert {key: np.asarray(value).tolist() for key, value in batch.items()} == {
        "x": [[1, 2, 3, 4, 5], [6, 7, 8, 0, 0]],
        "x_lengths": [3, 2, 2, 1],
        "id": [10, 12, 12, 13],
        "segment_ids": [[1, 1, 1, 2, 2], [1, 1, 2, 0, 0]],
        "position_ids": [[0, 1, 2, 0, 1], [0, 1, 0, 0, 0]],
        "cu_seqlens": [0, 3, 5, 7, 8, 10],
        "max_seqlen": 3,
        "index": [0, 2, 2, 3],
    }
    assert list(next(iter(bl.Loader(data, bl.Chunks(2, 5))))) == ["x", "x_lengths", "id"]


@pytest.mark.parametrize("block", [None, 7])
def test_how_the_data_is_stored_changes_nothing(block):
    whole, plan = corpus(LENGTHS), bl.Chunks(4, 32, block=block)
    expected = list(bl.Loader(with_shift(whole), plan))
    narrow = whole.offsets.astype(np.int32).tobytes()
    cuts = [
        bl.Ragged(whole.values.astype(">u2"), np.frombuffer(narrow, np.int32)[a : b + 1], dtype=int)
        for a, b in pairwise([0, 0, 45, 46, 46, 300])
    ]
    assert snapshots(bl.Loader(with_shift(bl.Concat(cuts)), plan, threads=3)) == snapshots(expected)
    by_time = bl.Loader(with_shift(whole.replace(time_major=True)), plan)
    for batch, model in zip(by_time, expected, strict=True):
        assert all((model[key] == batch[key].T).all() for key in ("x", "y", "y_mask"))


def test_rows_are_as_a_copy_of_them():
    whole, rows = corpus(LENGTHS), np.random.RandomState(1).randint(0, 300, 200)
    copy, plan = bl.Ragged.from_list([whole[row] for row in rows]), bl.Chunks(4, 32)
    subset = bl.Loader(with_shift(whole, 3), plan, rows=rows)
    assert snapshots(subset) == snapshots(bl.Loader(with_shift(copy, 3), plan))


@pytest.mark.parametrize("static", [False, True])
@pytest.mark.parametrize("world_size", [3, 50])
def test_ranks_share_the_lines_with_their_labels(world_size, static):
    data, plan = with_shift(corpus(LENGTHS)), bl.Chunks(4, 32)
    options = {"world_size": world_size, "static": static}
    batches = [b for rank in range(world_size) for b in bl.Loader(data, plan, rank=rank, **options)]
    real = [batch for batch in batches if batch["valid"].any()]
    assert stream_of(real) == stream_of(list(bl.Loader(data, plan)))
    assert all(((batch["y"] > 0) <= (batch["x"] > 0)).all() for batch in batches)


def blend(*lengths):
    return with_shift(bl.Concat([corpus(each, 1 + 10_000 * n) for n, each in enumerate(lengths)]))


@pytest.mark.parametrize("shuffle", [False, True])
def test_each_part_of_a_mix_runs_on_without_padding(shuffle):
    parts = LENGTHS, LENGTHS[:9], [2, 0, 3], [5]
    data = blend(*parts)
    data["back"] = data["x"].replace(shift=-2, pad_value=-1)
    loader = bl.Loader(data, bl.Chunks(5, 16, shuffle=shuffle, mix=[6, 3, 1, 0], num_batches=50))
    batches = [batch for _ in range(4) for batch in loader]
    x, y, back = (np.array(lines(batches, key)) for key in ("x", "y", "back"))
    part = x[:, 0] // 10_000
    assert np.abs(np.bincount(part, minlength=4) - [600, 300, 100, 0]).max() <= 8
    assert (x > 0).all()
    assert (np.hstack([x, y]) // 10_000 == part[:, None]).all()
    assert (y[:, :-1] == x[:, 1:]).all()
    assert (back[:, 2:] == x[:, :-2]).all()
    assert (back == -1).sum() == 2 * 3  # at the very start of each part
    for number in range(3):
        own, tokens = x[part == number], sum(parts[number])
        for passes in range(1, own.size // tokens + 1):
            counts = Counter(own[: -(-passes * tokens // 16)].ravel()[: passes * tokens].tolist())
            assert list(counts.values()) == [passes] * tokens
        # A line's last label is the first token of another line, and so for the shift back.
        done = -(-(own.size // tokens * tokens) // 16)
        assert (Counter(y[part == number][:done, -1]) - Counter(own[:done, 0])).total() <= 1
        assert (Counter(back[part == number][:done, 1]) - Counter(own[:done, -1])).total() <= 1


def test_the_stream_of_a_mix_depends_on_neither_batch_size_nor_num_batches():
    data = blend(LENGTHS, LENGTHS[:50], LENGTHS[:5])

    def first_lines(batch_size, num_batches):
        loader = bl.Loader(data, bl.Chunks(batch_size, 8, mix=[1, 2, 3], num_batches=num_batches))
        return lines(islice((batch for _ in range(99) for batch in loader), 420 // batch_size))

    assert first_lines(1, 10**12) == first_lines(7, 11) == first_lines(105, None)


def test_a_blend_of_many_parts_keeps_its_shares():
    weights = np.random.RandomState(0).rand(300)
    loader = bl.Loader(blend(*[[3, 4]] * 300), bl.Chunks(100, 2, mix=weights, num_batches=1000))
    passes = [part.passes for part in loader.report().parts]
    parts = np.concatenate([batch["x"][:, 0] // 10_000 for batch in loader])
    shares = np.bincount(parts, minlength=300) / len(parts)
    assert np.abs(shares - weights / weights.sum()).max() < 2e-4
    np.testing.assert_allclose(passes, shares * len(parts) * 2 / 7)


def test_a_far_step_of_a_large_world_is_found_directly():
    data, plan = blend(LENGTHS, LENGTHS[:50]), bl.Chunks(2, 8, mix=[1, 2], num_batches=10**13)
    many, one = bl.Loader(data, plan, rank=5, world_size=4096), bl.Loader(data, plan)
    many.seek(3, 10**7)
    one.seek(3, 4096 * 10**7 + 5)
    assert lines(islice(many, 1)) == lines(islice(one, 1))
    one.set_epoch(10**5)
    with pytest.raises(ValueError, match=r"past 2\^62 frames"):
        next(iter(one))


@pytest.mark.parametrize("lengths", [[], [0, 0]])
def test_data_without_frames(lengths):
    loader = bl.Loader(with_shift(corpus(lengths)), bl.Chunks(2, 4), static=True)
    assert (len(loader), list(loader), loader.report().left_out) == (0, [], len(lengths))
    with pytest.raises(ValueError, match="no frames to draw from"):
        bl.Loader({"x": corpus(lengths)}, bl.Chunks(2, 4, num_batches=1))


def test_the_spec_allows_for_the_shortest_sequences():
    loader = bl.Loader({"x": corpus([1] * 5 + [0, 9, 30] * 9)}, bl.Chunks(3, 16))
    assert loader.spec()["x_lengths"].shape == (3 * (2 + 5 + 1),)


def test_a_state_tells_other_lengths_apart():
    state = bl.Loader({"x": corpus([3, 5])}, bl.Chunks(1, 4)).state_dict()
    with pytest.raises(ValueError, match="fingerprint differs"):
        bl.Loader({"x": corpus([5, 3])}, bl.Chunks(1, 4)).load_state_dict(state)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ({"x": [1, 2]}, {}, "no column is a Ragged"),
        ({"x": corpus([1, 2]), "y": corpus([1, 3])}, {}, "sequence 1 has 2 frames in 'x' and 3"),
        ({"x": corpus([1]).replace(pad_side="left")}, {}, "pad_side='left'"),
        ({"x": corpus([1]).replace(pad_multiple=3)}, {}, "not a multiple of the pad_multiple"),
        ({"x": corpus([1]).replace(time_major=True)}, {"segments": True}, "time-major"),
        (with_shift(corpus([1]), 10**9), {}, "shift of column 'y' must be at most 65,536"),
        (blend([1], [0]), {"mix": [1, 1]}, "part 1 has no frames, so its weight must be 0"),
        ({"x": corpus([1])}, {"mix": [1]}, "no column is a Concat"),
        ({"x": corpus([1])}, {"block": 0}, "block must be at least 1"),
    ],
)
def test_bad_input(data, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        bl.Loader(data, bl.Chunks(2, 4, **options))
