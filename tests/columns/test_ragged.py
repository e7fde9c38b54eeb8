import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import batchloom as bl
from layouts import laid_out
from support import numbered, real_frames


def padded(sequences, pad_value, pad_multiple, time_major, shift):
    width = -(-max(map(len, sequences)) // pad_multiple) * pad_multiple
    out = np.full((len(sequences), width, *sequences[0].shape[1:]), pad_value, np.int32)
    for row, sequence in enumerate(sequences):
        for frame in range(len(sequence)):
            if 0 <= frame + shift < len(sequence):
                out[row, frame] = sequence[frame + shift]
    return out.swapaxes(0, 1) if time_major else out


@given(
    st.lists(st.lists(st.integers(0, 9), max_size=6), min_size=1, max_size=3),
    st.lists(st.integers(0, 3), max_size=2),
    st.fixed_dictionaries(
        {
            "pad_value": st.sampled_from([0, -1, 77]),
            "pad_multiple": st.integers(1, 5),
            "time_major": st.booleans(),
            "shift": st.integers(-11, 11),
        }
    ),
    st.data(),
)
def test_padding_matches_the_model(part_lengths, trailing, options, data):
    parts = []
    for lengths in part_lengths:
        offsets = np.cumsum([data.draw(st.integers(0, 2)), *lengths])
        values = data.draw(laid_out((offsets[-1] + 1, *trailing), "i4"))
        parts.append(bl.Ragged(values, offsets, **options))
    sequences = [part[row] for part in parts for row in range(len(part))]
    for batch in bl.Loader({"x": bl.Concat(parts)}, bl.Shuffled(4), index=True):
        chosen = [sequences[row] for row in batch["index"]]
        np.testing.assert_array_equal(batch["x"], padded(chosen, **options), strict=True)
        assert batch["x_lengths"].tolist() == list(map(len, chosen))


@pytest.mark.parametrize("time_major", [False, True])
def test_batches_large_enough_to_split(time_major):
    random = np.random.default_rng(0)
    sequences = [
        random.integers(99, size=(n, 300), dtype="i4") for n in random.integers(99, size=80)
    ]
    column = bl.Ragged.from_list(sequences, pad_value=7, time_major=time_major)
    for batch in bl.Loader({"x": column}, bl.Shuffled(30), index=True, threads=3):
        chosen = [sequences[row] for row in batch["index"]]
        np.testing.assert_array_equal(batch["x"], padded(chosen, 7, 1, time_major, 0))


def test_from_list_takes_its_dtype_from_the_sequences_that_have_frames():
    column = bl.Ragged.from_list([[], [1, 2], (3,)])
    assert (column.values.dtype, column.lengths.tolist()) == (np.int64, [0, 2, 1])
    assert column[-1].tolist() == [3]
    assert len(bl.Ragged.from_list([])) == 0


def test_bfloat16_tensors_with_a_pad_value():
    torch = pytest.importorskip("torch")
    sequences = [torch.ones(n, dtype=torch.bfloat16) for n in (1, 2)]
    column = bl.Ragged.from_list(sequences, pad_value=-float("inf"))
    (batch,) = bl.Loader({"x": column}, bl.Sequential(2), to="torch")
    assert batch["x"].dtype == torch.bfloat16
    assert batch["x"].tolist() == [[1, -float("inf")], [1, 1]]


def test_offsets_cannot_be_changed_afterwards():
    offsets = np.array([0, 1, 3])
    column = bl.Ragged([5, 6, 7], offsets)
    offsets[:] = 10**12
    for array in (column.offsets, column.lengths):
        with pytest.raises(ValueError, match="WRITEABLE"):
            array.flags.writeable = True
    assert real_frames(next(iter(bl.Loader({"x": column}, bl.Sequential(2))))) == [[5], [6, 7]]


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: bl.Ragged([1, 2], [0, 2, 1]), ValueError, r"offsets\[2\] is 1 after 2"),
        (lambda: bl.Ragged([1, 2], [0, 1, 3]), ValueError, r"offsets\[2\] is 3, which overruns"),
        (lambda: bl.Ragged([1, 2], [-1, 1]), ValueError, r"offsets\[0\] is -1"),
        (lambda: bl.Ragged([1, 2], []), ValueError, "one entry more"),
        (lambda: bl.Ragged([1, 2], [0.0, 2.0]), TypeError, "offsets must be integers"),
        (lambda: bl.Ragged([1], [0, 1], pad_value=0.5), ValueError, "0.5 is not a value"),
        (lambda: bl.Ragged([1.0], [0, 1], pad_value=None), ValueError, "None is not a value"),
        (lambda: bl.Ragged(np.ones(1, "u1"), [0, 1], pad_value=-1), ValueError, "of dtype uint8"),
        (lambda: bl.Ragged(np.ones(1, "f2"), [0, 1], pad_value=1e9), ValueError, "dtype float16"),
        (lambda: bl.Ragged.from_list([[1], ["a"]]), TypeError, "no one dtype holds"),
        (lambda: bl.Ragged.from_list([[-1], [2**63]]), TypeError, "no one dtype holds"),
        (lambda: bl.Ragged.from_list([[1], 2]), TypeError, "sequence 1 must be an array"),
        (
            lambda: bl.Ragged.from_list([np.ones((1, 2)), np.ones((1, 3))]),
            ValueError,
            r"sequence 1 has the trailing shape \(3,\), but sequence 0 has \(2,\)",
        ),
        (lambda: bl.Concat([numbered([1]), numbered([1], shift=1)]), ValueError, "shift is 1"),
        (lambda: bl.Concat([numbered([1]), [1]]), TypeError, "another kind of column"),
        (
            lambda: bl.Loader({"x": numbered([1]), "x_lengths": [1]}, bl.Shuffled(1)),
            ValueError,
            "'x_lengths': the loader adds a key",
        ),
    ],
)
def test_bad_input(make, error, message):
    with pytest.raises(error, match=message):
        make()
