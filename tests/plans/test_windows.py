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
    plan = bl.Windows(batch_size, sizes, stride=stride, shuffle=shuffle)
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
        bl.Loader(data, bl.Windows(2, length))


def test_windows_need_sequences_but_not_rows():
    with pytest.raises(TypeError, match="no column is a Ragged"):
        bl.Loader({"x": [1]}, bl.Windows(2, 3))
    assert list(bl.Loader({"x": numbered([])}, bl.Windows(2, 3))) == []
