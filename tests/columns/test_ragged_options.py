"""`dtype`, `pad_side`, `mask` and `replace`."""

import itertools
import pickle

import numpy as np
import pytest

import batchloom as bl
from support import numbered, snapshots

LENGTHS = [3, 0, 7, 1, 40, 5, 2]


def first_batch(column, plan=None, **options):
    return next(iter(bl.Loader({"x": column}, plan or bl.Sequential(len(column)), **options)))


@pytest.mark.parametrize("frame", [(), (3,), (600,)])
@pytest.mark.parametrize("stored", ["<u2", ">u2", "<i8"])
def test_all_options_together(frame, stored):
    random = np.random.default_rng(0)
    sequences = [random.integers(0, 2**16, (length, *frame)) for length in LENGTHS]
    values, offsets = np.concatenate(sequences).astype(stored), np.cumsum([0, *LENGTHS])
    settings = itertools.product(["right", "left"], [False, True], [0, 1, -2], [1, 16])
    for side, time_major, shift, multiple in settings:
        options = {"pad_side": side, "time_major": time_major, "shift": shift}
        column = bl.Ragged(
            values,
            offsets,
            dtype="int64",
            pad_value=-100,
            mask=True,
            pad_multiple=multiple,
            **options,
        )
        batch = first_batch(column)

        width = 40 if multiple == 1 else 48
        expected = np.full((len(LENGTHS), width, *frame), -100)
        for line, sequence in zip(expected, sequences, strict=True):
            start = width - len(sequence) if side == "left" else 0
            for t in range(len(sequence)):
                if 0 <= t + shift < len(sequence):
                    line[start + t] = sequence[t + shift]
        expected = expected.swapaxes(0, 1) if time_major else expected
        assert list(batch) == ["x", "x_lengths", "x_mask"]
        assert (batch["x"].dtype, batch["x_mask"].dtype) == (np.int64, bool)
        assert np.array_equal(batch["x"], expected)
        assert np.array_equal(
            batch["x_mask"], expected.reshape(*expected.shape[:2], -1)[..., 0] >= 0
        )
        assert batch["x_lengths"].tolist() == LENGTHS


PLANS = [
    bl.Shuffled(3),
    bl.Buckets(max_tokens=16, overlong="split"),
    bl.Buckets(max_tokens=16, overlong="truncate", pad_to="boundary"),
    bl.Packed(2, 16, overlong="split"),
    bl.Lanes(3, 4),
]


@pytest.mark.parametrize("plan", PLANS, ids=repr)
@pytest.mark.parametrize("ranks", [{}, {"rank": 2, "world_size": 3}])
def test_under_each_plan_a_cast_and_a_mask_are_as_if_made_afterwards(plan, ranks):
    plain = numbered(LENGTHS, shift=1, pad_value=-100)
    column = bl.Ragged(plain.values.astype("u2"), plain.offsets, shift=1)
    column = column.replace(dtype="int64", pad_value=-100, mask=True)
    expected = [{**b, "x_mask": b["x"] >= 0} for b in bl.Loader({"x": plain}, plan, **ranks)]
    assert snapshots(bl.Loader({"x": column}, plan, **ranks)) == snapshots(expected) != []


@pytest.mark.parametrize("plan", PLANS[:3], ids=repr)
def test_left_padding_is_right_padding_turned_round(plan):
    right = numbered(LENGTHS)
    loaders = [bl.Loader({"x": each}, plan) for each in (right, right.replace(pad_side="left"))]
    for batch, left in zip(*loaders, strict=True):
        for x, y, length in zip(batch["x"], left["x"], batch["x_lengths"], strict=True):
            assert y.tolist() == np.roll(x, -length).tolist()


@pytest.mark.parametrize("plan", PLANS[3:], ids=repr)
def test_left_padding_is_refused_where_it_has_no_meaning(plan):
    with pytest.raises(ValueError, match=r"column 'x'.*pad_side='left'.*replace"):
        first_batch(numbered(LENGTHS, pad_side="left"), plan)


def test_batches_that_threads_share():
    plain = numbered(np.random.default_rng(0).integers(0, 999, 1500), pad_value=-1)
    column = plain.replace(dtype="float64", mask=True)
    plan = bl.Shuffled(700)
    for batch in bl.Loader({"x": column, "y": plain}, plan, threads=3):
        assert np.array_equal(batch["x"], batch["y"])
        assert np.array_equal(batch["x_mask"], batch["y"] >= 0)


@pytest.mark.parametrize("time_major", [False, True])
def test_a_value_that_does_not_fit_names_its_sequence(time_major):
    column = bl.Ragged([1, 2, 3, 70_000], [0, 1, 1, 4], dtype="uint16", time_major=time_major)
    with pytest.raises(
        ValueError, match="column 'x': row 2 holds 70000, which does not fit uint16"
    ):
        first_batch(column)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dtype": "uint8", "pad_value": -100}, "pad_value -100 is not a value of dtype uint8"),
        ({"dtype": "int32", "pad_value": 0.5}, "pad_value 0.5"),
        ({"dtype": "bool", "pad_value": 2}, "pad_value 2"),
        ({"dtype": "float16", "pad_value": -1e9}, "dtype float16"),
        ({"dtype": "bfloat16", "pad_value": 1e39}, "bfloat16"),
        ({"dtype": "U3"}, "dtype must be one of"),
        ({"pad_side": "both"}, "pad_side must be one of 'right', 'left'"),
        ({"mask": "yes"}, "mask must be True or False"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        numbered([1], **options)
    with pytest.raises((TypeError, ValueError), match=message):
        numbered([1]).replace(**options)


def test_a_mask_may_not_take_another_columns_name():
    with pytest.raises(ValueError, match="x_mask"):
        bl.Loader({"x": numbered([1], mask=True), "x_mask": [1]}, bl.Sequential(1))


def test_replace_shares_memory_and_keeps_the_other_options():
    old = numbered([1, 2], pad_value=-100, time_major=True)
    old.note = "kept"
    new = old.replace(dtype="float16")
    assert np.shares_memory(new.values, old.values)
    assert np.shares_memory(new.offsets, old.offsets)
    assert new.note == "kept"
    assert first_batch(new)["x"].tolist() == [[1000, 2000], [-100, 2001]]
    assert [first_batch(c)["x"].dtype for c in (old, new, new.replace(dtype=None))] == [
        "i8",
        "f2",
        "i8",
    ]
    with pytest.raises(ValueError, match="pad_value -100 is not a value of dtype uint16"):
        old.replace(dtype="uint16")
    with pytest.raises(TypeError, match="no option 'values' to replace; it has pad_value, "):
        old.replace(values=[1])


def test_parts_of_different_dtypes_pickled_saved_and_replaced(tmp_path):
    options = {"dtype": "int64", "pad_value": -100, "pad_side": "left", "mask": True}
    plain = numbered(LENGTHS)
    parts = [
        bl.Ragged(plain.values.astype(d), plain.offsets, **options) for d in ("i8", "u2", "i8")
    ]
    column, plan = bl.Concat(parts), bl.Mixture(4, [1, 2, 1])
    bl.save(tmp_path, {"x": column})
    copies = [column, pickle.loads(pickle.dumps(column)), bl.load(tmp_path)["x"]]
    for changes in ({}, {"shift": 1, "mask": False}):
        expected = bl.Concat([numbered(LENGTHS, **options | changes)] * 3)
        wanted = snapshots(bl.Loader({"x": expected}, plan))
        for each in copies:
            assert snapshots(bl.Loader({"x": each.replace(**changes)}, plan)) == wanted
    with pytest.raises(ValueError, match="part 1 of Concat: its dtype is uint16"):
        column.replace(dtype=None, pad_value=0)


def test_replace_on_images_and_graphs(tmp_path):
    pixels = np.arange(72, dtype=np.uint8).reshape(2, 6, 6)
    training = bl.Images(pixels, size=4, crop="random", flip=True, mean=0.5)
    bl.save(tmp_path, {"x": bl.Concat([training])})
    copies = [training, bl.load(tmp_path)["x"]]
    copies = [each.replace(size=2, crop="center", flip=False) for each in copies]
    pixels_then = first_batch(bl.Images(pixels, size=2, mean=0.5))["x"]
    assert all(np.array_equal(first_batch(each)["x"], pixels_then) for each in copies)
    pixels[:] = 0
    assert (first_batch(copies[0])["x"] == -0.5).all()

    graphs = bl.Graphs(n_node=[2, 1], n_edge=[1, 0], senders=[0], receivers=[1])
    assert first_batch(graphs.replace(graph_index=True))["x_graph_index"].tolist() == [0, 0, 1]
    with pytest.raises(TypeError, match="no option 'mask' to replace; it has none"):
        bl.Concat([[1]]).replace(mask=True)
