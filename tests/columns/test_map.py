"""What `Map` makes of its rows, and what it refuses."""

import json
import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import batchloom as bl
from map_rows import noisy_frames
from plan_cases import CASES
from support import assert_same, snapshots

pytestmark = pytest.mark.filterwarnings("ignore:.*fork")
workers = pytest.mark.parametrize("workers", [0, 2])


def batch_of(rows, *, options=(), **arguments):
    loader = bl.Loader(bl.Map(rows, **arguments), bl.Sequential(len(rows)), **dict(options))
    return next(iter(loader))


def as_map(column, name):
    """The same rows and parts, with the column's pad value."""
    if isinstance(column, bl.Concat):
        return bl.Concat([as_map(part, name) for part in column._column.parts])
    return bl.Map(column, lengths=column.lengths if name == "frames" else None)


def with_maps(data):
    mapped = {name: as_map(data[name], name) for name in ("frames", "x") if name in data}
    return {**data, **mapped}


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize(
    "options",
    [{"index": True}, {"rank": 1, "world_size": 3}, {"static": True}],
    ids=["alone", "rank", "static"],
)
def test_every_plan_gives_the_batches_of_the_same_rows_in_native_columns(name, options):
    plan, data = CASES[name][:2]
    data = {key: column for key, column in data.items() if key != "graph" or "budget" in name}
    if "static" in options and "graph" in data:
        options = {}
    native, mapped = (bl.Loader(each, plan, **options) for each in (data, with_maps(data)))
    assert_same(list(mapped), list(native))
    reports = (replace(each.report(), host_bytes=()) for each in (mapped, native))
    assert len(set(map(str, reports))) == 1


@pytest.mark.parametrize("name", ["buckets-two-budgets", "packed-split", "lanes", "chunks-mix"])
def test_workers_lay_sequences_out_alike(name):
    plan, data = CASES[name][:2]
    mapped = bl.Loader(with_maps(data), plan, static=True, workers=2)
    assert_same(list(mapped), list(bl.Loader(data, plan, static=True)))


def test_windows_that_overhang_are_padded():
    series = bl.Ragged.from_list([[1, 2], [3, 4, 5, 6, 7]], pad_value=-1)
    mapped = bl.Map(series, lengths=series.lengths, pad_value=-1)
    plan = bl.Windows(4, 4, short="pad")
    assert_same(list(bl.Loader({"x": mapped}, plan)), list(bl.Loader({"x": series}, plan)))


def test_a_key_with_lengths_counts_among_the_ragged_columns_before_a_native_one():
    a, b = bl.Ragged.from_list([[1] * 9, [2] * 3]), bl.Ragged.from_list([[3] * 2, [4] * 8])
    rows = [{"a": a[row], "free": [5] * (row + 20)} for row in range(2)]
    mapped = bl.Map(rows, lengths={"free": None, "a": a.lengths})
    plan = bl.Windows(2, {"a": 3, "b": 2}, stride=100, shuffle=False)
    (batch,) = bl.Loader({"rows": mapped, "b": bl.Ragged.from_list([[3] * 9, [4] * 3])}, plan)
    assert list(batch) == ["a", "a_lengths", "free", "free_lengths", "b", "b_lengths", "start"]
    assert [batch[key].shape[1] for key in ("a", "free", "b")] == [3, 21, 2]
    with pytest.raises(ValueError, match="two keys 'a'"):
        bl.Loader({"rows": mapped, "a": b}, plan)


@workers
def test_arrays_and_numbers_are_stacked_and_the_rest_is_listed(workers):
    def row(item, rng):
        image = np.full((40, 60), item, ">i2").T
        rest = {"name": str(item), "path": Path("a"), "tags": [item], "info": {"a": None}}
        return {"image": image, "n": item, "w": np.float32(item), "odd": item % 2 == 1, **rest}

    batch = batch_of([1, 2], function=row, options={"workers": workers})
    expected = {
        "image": np.array([np.full((60, 40), n) for n in (1, 2)], np.int16),
        "n": np.array([1, 2]),
        "w": np.array([1, 2], np.float32),
        "odd": np.array([True, False]),
        "name": ["1", "2"],
        "path": [Path("a")] * 2,
        "tags": [[1], [2]],
        "info": [{"a": None}] * 2,
    }
    assert_same(batch, expected)
    assert all(batch[key].flags.writeable for key in ("image", "n"))


def test_lists_and_empty_rows_are_padded_each_key_with_its_own_value():
    rows = [
        {"boxes": np.array([]), "labels": []},
        {"boxes": np.ones((2, 4), np.float32), "labels": [7, 8]},
    ]
    batch = batch_of(rows, lengths={"boxes": None, "labels": [0, 2]}, pad_value={"labels": -1})
    assert_same(batch["boxes"], np.array([np.zeros((2, 4)), np.ones((2, 4))], np.float32))
    assert_same(batch["labels"], np.array([[-1, -1], [7, 8]]))
    assert batch["boxes_lengths"].tolist() == batch["labels_lengths"].tolist() == [0, 2]


def test_a_single_value_takes_the_columns_name_and_a_tuple_stays_one():
    assert_same(batch_of([1, 2]), {"data": np.array([1, 2])})
    pairs = [(1, "a"), (2, "b")]
    assert_same(batch_of(pairs), (np.array([1, 2]), ["a", "b"]))
    with pytest.raises(TypeError, match=r"no room for the key 'index'.*'sample': Map"):
        batch_of(pairs, options={"index": True})
    (batch,) = bl.Loader({"sample": bl.Map(pairs)}, bl.Sequential(2), index=True)
    assert_same(batch, {"sample": (np.array([1, 2]), ["a", "b"]), "index": np.array([0, 1])})


@workers
def test_collate_makes_the_batch(workers):
    rows = [{"ids": [1] * length} for length in (3, 1, 3, 1)]
    column = bl.Map(rows, lengths={"ids": [3, 1, 3, 1], "cost": [1] * 4}, collate=list)
    plan = bl.Buckets(2, by="ids", boundaries=[1, 3], shuffle=False)
    assert sorted(bl.Loader(column, plan, workers=workers), key=str) == [rows[::2], rows[1::2]]
    counted = column.replace(collate=lambda rows: {"count": len(rows)})
    batch = next(iter(bl.Loader(counted, bl.Sequential(3), index=True, workers=workers)))
    assert_same(batch, {"count": 3, "index": np.arange(3)})


@workers
def test_tensors_in_and_out(workers):
    torch = pytest.importorskip("torch")
    images = torch.rand(4, 50, 50).bfloat16()
    dataset = torch.utils.data.TensorDataset(images, torch.arange(4))
    options = {"to": "torch", "workers": workers}
    expected = images, torch.arange(4)
    torch.testing.assert_close(batch_of(dataset, options=options), expected)
    collated = batch_of(dataset, collate=torch.utils.data.default_collate, options=options)
    torch.testing.assert_close(tuple(collated), expected)
    with pytest.raises(TypeError, match="NumPy has no bfloat16"):
        batch_of(dataset)
    with pytest.raises(TypeError, match="row 0: gradients"):
        batch_of([torch.ones(2, requires_grad=True)])


def test_a_device_gets_the_tensors_at_any_depth():
    torch = pytest.importorskip("torch")
    options = {"to": "torch", "device": "meta"}
    assert batch_of([(1, "a")], options=options)[0].is_meta
    targets = batch_of([{"boxes": torch.ones(2)}], collate=list, options=options)
    assert targets[0]["boxes"].is_meta


def test_pinned_memory_gets_a_copy(monkeypatch):
    torch = pytest.importorskip("torch")
    made = []

    def pinned(dtype, shape):
        made.append(torch.empty(shape, dtype=dtype))
        return made[-1], made[-1].data_ptr()

    monkeypatch.setattr("batchloom._batcher.targets.torch.can_pin", lambda: True)
    monkeypatch.setattr("batchloom._batcher.targets.torch._pinned_tensor", pinned)
    batch = batch_of([[1, 2], [3]], lengths=[2, 1], options={"to": "torch", "pin_memory": True})
    assert batch["data"] is made[0]
    assert batch["data"].tolist() == [[1, 2], [3, 0]]


def test_a_side_table_is_made_for_each_row_that_looks_it_up():
    side = bl.Map([1, 2], lambda n, rng: np.full(n, rng.random()), lengths=[1, 2])
    (batch,) = bl.Loader({"x": bl.Take(side, [1, 0, 1])}, bl.Sequential(3), rows=[2, 1, 0])
    assert batch["x_lengths"].tolist() == [2, 1, 2]
    assert len(set(batch["x"][:, 0])) == 3


def test_items_are_taken_by_position():
    pandas = pytest.importorskip("pandas")
    assert batch_of(pandas.Series(["a", "b"], index=[1, 0])) == {"data": ["a", "b"]}


def test_maps_join_and_subset_and_pickle():
    def part(items):
        return bl.Map(items, noisy_frames, lengths={"frames": [item % 7 + 1 for item in items]})

    parts = [part(range(5)), part(range(10, 15))]
    loader = bl.Loader(parts, bl.Sequential(2), rows=[9, 0, 6], index=True, workers=1)
    copy = pickle.loads(pickle.dumps(loader))
    batches = list(loader)
    assert [batch["item"].tolist() for batch in batches] == [[14, 0], [11]]
    assert [batch["frames_lengths"].tolist() for batch in batches] == [[1, 1], [5]]
    assert snapshots(copy) == snapshots(batches)
    assert bl.Concat(parts)[6]["name"] == "row 11"
    with pytest.raises(ValueError, match="part 1 of Concat: its lengths"):
        bl.Concat([parts[0], bl.Map([1], noisy_frames)])


def test_a_mapped_file_is_pickled_as_its_path(tmp_path):
    np.save(tmp_path / "x.npy", np.arange(100_000).reshape(-1, 2))
    pickled = pickle.dumps(bl.Map(np.load(tmp_path / "x.npy", mmap_mode="r")))
    assert len(pickled) < 2000
    assert pickle.loads(pickled)[-1].tolist() == [99_998, 99_999]


def fail(item, rng):
    if item == "missing.npy":
        np.load(item)
    if item == "text":
        json.loads(item)
    if item == "stop":
        next(iter(()))
    return item


@workers
@pytest.mark.usefixtures("in_empty_folder")
def test_a_row_that_raises_is_named_and_the_pass_goes_on(workers):
    items = ["missing.npy", "a", "text", "stop", "b"]
    loader = bl.Loader({"x": bl.Map(items, fail)}, bl.Sequential(1), workers=workers)
    batches = iter(loader)
    with pytest.raises(FileNotFoundError, match=r"column 'x': row 0 \('missing.npy'\)") as caught:
        next(batches)
    assert "missing.npy" in str(caught.value.__cause__)
    assert not workers or "in fail" in str(caught.value.__cause__)
    assert next(batches) == {"x": ["a"]}
    with pytest.raises(ValueError, match=r"row 2 .* raised JSONDecodeError"):
        next(batches)
    with pytest.raises(RuntimeError, match=r"row 3 .* raised StopIteration"):
        next(batches)
    assert loader.state_dict()["step"] == 4
    assert list(batches) == [{"x": ["b"]}]


ONES = np.ones(2)


@pytest.mark.parametrize(
    ("rows", "arguments", "message"),
    [
        ([ONES, ONES], {"lengths": [2, 3]}, "row 1 has the length 2, but lengths says 3"),
        ([{"x": ONES}], {"lengths": {"x": [1]}, "collate": list}, "row 0 has the length 2"),
        ([ONES, np.ones(3)], {}, r"row 1 has the shape \(3,\), but row 0 .* lengths to pad"),
        ([np.ones((1, 2)), np.ones((1, 3))], {"lengths": [1, 1]}, "pad the other axes"),
        ([ONES, ONES.astype("f4")], {}, "row 1 has the dtype float32, but row 0 has float64"),
        ([ONES, ONES.astype("i8")], {"lengths": [2, 2]}, "row 1 has the dtype int64"),
        ([1, None], {}, "row 1 has None, where others have numbers"),
        ([2**53 + 1, 0.5], {}, "9007199254740993"),
        ([2**70], {}, "no one dtype"),
        ([{"a": 1}, {"b": 1}], {}, r"row 1 has the keys \['b'\], but row 0 has the keys \['a'\]"),
        ([{"a": ONES}], {"lengths": {"b": None}}, r"the key 'b', but the rows give \['a'\]"),
        ([{"a": 1}], {"lengths": {"a": None}}, "row 0 has 1 for 'a', not a sequence"),
        ([{"a": ONES, "a_lengths": 2}], {"lengths": {"a": None}}, "adds a key 'a_lengths'"),
        ([np.ones(1, "u1")], {"lengths": [1], "pad_value": -1}, "pad_value -1 is not a value"),
        ([{"index": 1}], {"options": {"index": True}}, "two keys 'index'"),
        ([np.ma.masked_equal([1, 2], 2)], {}, "row 0: .*mask"),
        ([1], {"collate": float}, r"collate, given the rows \[0\], raised TypeError"),
        ("abc", {}, "items that have a length and an order, not a str"),
        ({"a": 1}, {}, "not a dict"),
        ([1], {"function": lambda item: item}, r"an item and an rng, but takes \(item\)"),
        ([1], {"function": np.load}, "would become its option 'mmap_mode'"),
        ([(1,), {0: 1}], {}, r"row 1 has the keys \[0\], but row 0 has a tuple of 1"),
        ([1], {"function": 3}, "function must be callable"),
        ([1], {"collate": 3}, "collate must be a function"),
        ([1], {"lengths": {"x": [1, 2]}}, r"lengths\['x'\] has 2 values, for 1 items"),
        ([1], {"lengths": [-1]}, "not be negative"),
        ([1], {"lengths": {0: None}}, "must be strings"),
        ([1], {"pad_value": {"x": 1}}, "which lengths does not name"),
        ([ONES], {"lengths": {"data": None}, "options": {"static": True}}, "give Map its lengths"),
        ([1], {"options": {"workers": -1}}, "workers must be at least 0"),
    ],
)
def test_what_is_refused(rows, arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        batch_of(rows, **arguments)


def test_what_a_map_cannot_do_is_refused_by_name(tmp_path):
    column = bl.Map([ONES], lengths=[2])
    with pytest.raises(TypeError, match=r"Map\(1 items\) cannot be saved"):
        bl.save(tmp_path / "set", {"x": column})
    with pytest.raises(TypeError, match="Map's dtypes and shapes"):
        bl.Loader(column, bl.Sequential(1)).spec()
    with pytest.raises(ValueError, match="collate gets whole rows"):
        bl.Loader(column.replace(collate=list), bl.Packed(1, 4))


@pytest.mark.parametrize("container", [np.zeros(6, np.int64), [0] * 6], ids=["array", "list"])
@pytest.mark.parametrize(
    ("plan", "lengths"),
    [(bl.Sequential(4), None), (bl.Sequential(4), [6] * 8), (bl.Lanes(2, 4), [6] * 8)],
    ids=["unknown lengths", "known lengths", "lanes"],
)
def test_a_function_may_refill_one_buffer(container, plan, lengths):
    def refilled(item, rng):
        container[:] = range(item, item + 6)
        return {"x": container}

    def fresh(item, rng):
        return {"x": np.arange(item, item + 6)}

    def batches(function):
        loader = bl.Loader(bl.Map(range(8), function, lengths={"x": lengths}), plan)
        return [batch["x"].tolist() for batch in loader]

    assert batches(refilled) == batches(fresh)
