from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import batchloom as bl
from support import lengths_only, numbered


def best_fit_rows(lengths, room):
    rooms = []
    for length in sorted(lengths, reverse=True):
        tightest = min((each for each in rooms if each >= length), default=None)
        if tightest is not None:
            rooms.remove(tightest)
        rooms.append((room if tightest is None else tightest) - length)
    return len(rooms)


def check_layout(batch, room):
    """Rebuilds every array from the sequences' lengths, and returns the sequences."""
    flat = {name: batch[name].ravel() for name in ("x", "segment_ids", "position_ids")}
    bounds = batch["cu_seqlens"]
    assert (bounds.dtype, bounds[0], bounds[-1]) == (np.int32, 0, len(batch["x"]) * room)
    assert type(batch["max_seqlen"]) is int
    assert batch["max_seqlen"] == np.diff(bounds).max()
    sequences = []
    for start, end in pairwise(bounds):
        assert start == end or start // room == (end - 1) // room
        ids = set(flat["segment_ids"][start:end])
        if ids == {0}:
            assert end % room == 0
            assert set(flat["x"][start:end]) == {-1}
            assert not flat["position_ids"][start:end].any()
            continue
        assert len(ids) <= 1
        assert flat["position_ids"][start:end].tolist() == list(range(end - start))
        sequences.append(flat["x"][start:end].tolist())
    assert list(map(len, sequences)) == batch["x_lengths"].tolist()
    if batch["x_lengths"].all():
        counted = (batch["position_ids"] == 0).cumsum(axis=1) * (batch["x"] != -1)
        np.testing.assert_array_equal(batch["segment_ids"], counted)
    return sequences


@given(
    st.lists(st.integers(0, 40), max_size=60),
    st.integers(1, 5),
    st.integers(1, 45),
    st.sampled_from(["skip", "truncate", "split"]),
    st.booleans(),
)
def test_packing_matches_the_model(lengths, batch_size, room, overlong, shuffle):
    column = numbered(lengths, pad_value=-1)
    expected = [
        (row, column[row][start : start + room].tolist())
        for row, length in enumerate(lengths)
        for start in (range(0, max(length, 1), room) if overlong == "split" else [0])
        if length <= room or overlong != "skip"
    ]
    plan = bl.Packed(batch_size, room, overlong=overlong, shuffle=shuffle)
    loader = bl.Loader({"x": column, "row": np.arange(len(lengths))}, plan)
    for _ in range(2):
        batches = list(loader)
        found = [
            pair
            for batch in batches
            for pair in zip(batch["row"].tolist(), check_layout(batch, room), strict=True)
        ]
        assert sorted(found) == sorted(expected)
        rows = sum(len(batch["x"]) for batch in batches)
        assert rows == best_fit_rows([len(frames) for _, frames in expected], room)


def test_batches_large_enough_to_split():
    column = numbered(np.random.default_rng(0).integers(1, 900, 900), pad_value=-1)
    for batch in bl.Loader({"x": column}, bl.Packed(64, 2048), index=True, threads=3):
        assert check_layout(batch, 2048) == [column[row].tolist() for row in batch["index"]]


def test_a_shifted_target_stays_inside_its_sequence():
    data = {"x": numbered([3, 2]), "y": numbered([3, 2], shift=1, pad_value=-100)}
    (batch,) = bl.Loader(data, bl.Packed(1, 6, shuffle=False))
    assert batch["y"].tolist() == [[1001, 1002, -100, 2001, -100, -100]]


def companions(loader):
    pairs = set()
    for batch in loader:
        rows = batch["index"].tolist()
        pairs |= {(a, b) for a in rows for b in rows if a < b}
    return pairs


@pytest.mark.parametrize(("count", "room", "most"), [(100_000, 2048, 0.05), (500, 10**5, 0.9)])
def test_companions_change_even_when_no_two_lengths_are_equal(count, room, most):
    lengths = (
        np.random.default_rng(0).lognormal(np.log(room / 10), 0.5, count).clip(1, room).astype(int)
    )
    loader = bl.Loader({"x": lengths_only(lengths)}, bl.Packed(1, room), index=True)
    first, second = companions(loader), companions(loader)
    assert len(first & second) <= most * len(first)


def test_attention_within_segments_equals_attention_on_each_sequence():
    torch = pytest.importorskip("torch")
    attend = torch.nn.functional.scaled_dot_product_attention
    sequences = [torch.randn(length, 4) for length in (5, 3, 7, 2, 4)]
    column = bl.Ragged.from_list(sequences)
    (batch,) = bl.Loader({"x": column}, bl.Packed(4, 8), to="torch", index=True)
    ids, x = batch["segment_ids"], batch["x"]
    packed = attend(x, x, x, attn_mask=ids[:, :, None] == ids[:, None, :])[ids > 0]
    alone = [attend(*[sequences[row][None]] * 3)[0] for row in batch["index"]]
    torch.testing.assert_close(packed, torch.cat(alone))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"x": numbered([2, 9])}, "sequence 1 of column 'x' has 9 frames, but at most 8"),
        ({"x": numbered([2]), "y": numbered([3])}, "sequence 0 has 2 frames in 'x' and 3 in 'y'"),
        ({"x": numbered([2], time_major=True)}, "time-major"),
        ({"x": numbered([2], pad_multiple=3)}, "not a multiple"),
        ({"x": numbered([2]), "segment_ids": [0]}, "the loader adds a key"),
    ],
)
def test_bad_input(data, message):
    with pytest.raises(ValueError, match=message):
        bl.Loader(data, bl.Packed(2, 8))


@pytest.mark.parametrize("plan", [bl.Packed(2, 8), bl.Lanes(2, 8)], ids=repr)
def test_left_padding_is_refused_as_the_loader_is_made(plan):
    with pytest.raises(ValueError, match="column 'x' has pad_side='left'"):
        bl.Loader({"x": numbered([2], pad_side="left")}, plan)
