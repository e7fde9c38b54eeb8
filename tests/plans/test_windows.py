import pickle

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import batchloom as bl
from support import lengths_only, numbered

shapes = st.tuples(st.integers(1, 6), st.integers(-7, 7))  # a length and a shift


@given(
    st.lists(st.integers(0, 25), min_size=1, max_size=8),
    shapes,
    shapes,
    st.integers(1, 4),
    st.integers(1, 9),
    st.booleans(),
)
def test_windows_match_the_model(lengths, first, second, stride, batch_size, shuffle):
    columns = {"x": first, "y": second}
    expected = [
        (row, start)
        for row, total in enumerate(lengths)
        for start in range(max(0, -first[1], -second[1]), total, stride)
        if all(start + shift + length <= total for length, shift in columns.values())
    ]
    assume(expected)
    data = {name: numbered(lengths, shift=shift) for name, (_, shift) in columns.items()}
    sizes = {"y": second[0], "x": first[0]}
    plan = bl.Windows(batch_size, sizes, stride=stride, shuffle=shuffle, short="drop")
    loader = bl.Loader({**data, "row": np.arange(len(lengths))}, plan)
    found = []
    for batch in loader:
        found += zip(batch["row"].tolist(), batch["start"].tolist(), strict=True)
        for name, (length, shift) in columns.items():
            firsts = 1000 * (batch["row"] + 1) + batch["start"] + shift
            np.testing.assert_array_equal(batch[name], firsts[:, None] + np.arange(length))
            assert (batch[f"{name}_lengths"] == length).all()
    assert (sorted(found) if shuffle else found) == expected
    assert len(loader) == -(-len(expected) // batch_size)


def test_each_column_bounds_the_windows_by_its_own_length():
    data = {"load": numbered([5]), "calendar": numbered([9], shift=3, time_major=True)}
    (batch,) = bl.Loader(data, bl.Windows(9, {"load": 3, "calendar": 4}, shuffle=False))
    assert batch["start"].tolist() == [0, 1, 2]
    assert batch["calendar"][:, -1].tolist() == [1005, 1006, 1007, 1008]


def test_a_short_series_is_an_error_by_default():
    data = {"x": lengths_only([5] * 40 + [30] + [0] * 59)}
    plan = pickle.loads(pickle.dumps(bl.Windows(8, 24)))
    with pytest.raises(ValueError, match=r"99 of the 100 .* 'x', such as row 0 with 5; .* short="):
        bl.Loader(data, plan)
    assert len(bl.Loader(data, plan, rows=[40])) == 1
    assert bl.Loader(data, bl.Windows(8, 24, short="drop")).report().left_out == 99


@given(
    st.lists(st.integers(0, 15), min_size=1, max_size=8),
    shapes,
    shapes,
    st.integers(1, 4),
    st.sampled_from(["left", "right"]),
    st.booleans(),
)
def test_padded_windows_match_the_model(lengths, first, second, stride, side, static):
    columns = {"x": first, "y": second}
    earliest = max(0, -first[1], -second[1])
    reach = max(1, *(length + shift for length, shift in columns.values()))
    expected = [
        (row, start)
        for row, total in enumerate(lengths)
        for start in range(earliest, total - reach + 1, stride)
        or [total - reach if side == "left" else earliest]
    ]
    options = {"pad_side": side, "pad_value": -1, "mask": True, "dtype": "int64"}
    data = {name: numbered(lengths, shift=shift, **options) for name, (_, shift) in columns.items()}
    plan = bl.Windows(3, {"x": first[0], "y": second[0]}, stride=stride, short="pad")
    loader = bl.Loader(data, plan, index=True, static=static)
    found, real = [], dict.fromkeys(columns, 0)
    for batch in loader:
        for line in np.flatnonzero(batch["index"] >= 0):
            row, start = batch["index"][line], batch["start"][line]
            found.append((row, start))
            for name, (length, shift) in columns.items():
                frames = start + shift + np.arange(length)
                inside = (frames >= 0) & (frames < lengths[row])
                values = np.where(inside, 1000 * (row + 1) + frames, -1)
                assert batch[name][line].tolist() == values.tolist()
                assert batch[f"{name}_mask"][line].tolist() == inside.tolist()
                assert batch[f"{name}_lengths"][line] == inside.sum()
                real[name] += inside.sum()
    assert sorted(found) == expected
    report = loader.report()
    assert (report.left_out, {name: each.real for name, each in report.frames.items()}) == (0, real)


def test_a_state_does_not_cross_from_one_way_with_short_series_to_another():
    def loader(short, side="right"):
        return bl.Loader({"x": numbered([9, 2], pad_side=side)}, bl.Windows(2, 3, short=short))

    for other in loader("drop"), loader("pad", "left"):
        with pytest.raises(ValueError, match="cannot load this state"):
            loader("pad").load_state_dict(other.state_dict())


def test_drop_last():
    loader = bl.Loader({"x": numbered([12])}, bl.Windows(4, 2, drop_last=True))
    assert [len(batch["x"]) for batch in loader] == [4, 4]


def test_ten_billion_windows_and_the_last_of_them():
    tokens = np.broadcast_to(np.uint16(7), 10**10 + 1024)
    data = {name: bl.Ragged(tokens, [0, len(tokens)], shift=n) for n, name in enumerate("xy")}
    loader = bl.Loader(data, bl.Windows(8, 1024), seed=3)
    assert len(loader) == 10**10 // 8
    loader.load_state_dict({**loader.state_dict(), "step": len(loader) - 1})
    (batch,) = loader
    assert batch["start"].tolist() == bl.Permutation(10**10, seed=3)[-8:].tolist()
    assert (batch["y"] == 7).all()


def test_state_from_another_shift_is_refused():
    one, other = (bl.Loader({"x": numbered([9], shift=n)}, bl.Windows(2, 3)) for n in (1, -1))
    with pytest.raises(ValueError, match="fingerprint"):
        one.load_state_dict(other.state_dict())


PAIR = {"x": lengths_only([9, 2]), "y": lengths_only([2, 9])}


@pytest.mark.parametrize(
    ("data", "length", "message"),
    [
        (PAIR, 10, "10 frames is longer than every sequence of column 'x', .* has 9; lower"),
        ({"x": numbered([9], shift=1)}, 9, "9 frames, or 10 with the shifts, is longer"),
        (PAIR, 3, r"no row is long enough for a window in each of \['x', 'y'\]"),
        (PAIR, {"x": 1}, "lacks 'y'"),
        (PAIR, {"x": 1, "y": 1, "z": 1}, "one of 'x', 'y', not 'z'"),
        (PAIR, {"x": 0, "y": 1}, r"length\['x'\] must be at least 1"),
        ({**PAIR, "start": [0, 0]}, 1, "the loader adds a key"),
    ],
)
def test_bad_input(data, length, message):
    with pytest.raises(ValueError, match=message):
        bl.Loader(data, bl.Windows(2, length, short="drop"))


def test_windows_need_sequences_but_not_rows():
    with pytest.raises(TypeError, match="no column is a Ragged"):
        bl.Loader({"x": [1]}, bl.Windows(2, 3))
    assert list(bl.Loader({"x": numbered([])}, bl.Windows(2, 3))) == []
