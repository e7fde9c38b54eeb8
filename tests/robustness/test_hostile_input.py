"""Every entry of the native API, with one or several parts of a valid call spoilt."""

import json
import shutil
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import batchloom as bl
from batchloom.compat import graph_nets, speech
from hostile import Entry, holds, several_faults, survives_each_fault
from speech_streams import ListStream
from support import epoch_rows, snapshots

ROWS = 6
LENGTHS = np.array([3, 0, 5, 1, 4, 2])
OFFSETS = np.array([0, 3, 3, 8, 9, 13, 15])
GRAPHS = {
    "n_node": np.array([2, 0, 3]),
    "n_edge": np.array([1, 0, 3]),
    "senders": np.array([0, 2, 1, 0]),
    "receivers": np.array([1, 0, 0, 2]),
    "nodes": np.arange(5.0),
    "edges": np.arange(8).reshape(4, 2),
    "globals": np.arange(3),
}
DICTS = [
    {"nodes": np.arange(2.0), "senders": [0], "receivers": [1], "globals": [1], "n_node": 2},
    {"nodes": np.arange(3.0), "senders": [2, 1], "receivers": [0, 0], "globals": [2], "n_edge": 2},
]
PIXELS = np.arange(96, dtype=np.uint8).reshape(2, 4, 4, 3)
MOST_STEPS = 40  # an epoch may be far longer


def run(column, plan=None):
    return list(bl.Loader({"x": column}, plan or bl.Sequential(ROWS * 9)))


def same(ours, theirs):
    ours, theirs = np.asarray(ours), np.asarray(theirs)
    assert ours.shape == theirs.shape
    assert_array_equal(ours, theirs)


def check_rows(batches, data, **_):
    for batch in batches:
        valid = batch.get("valid", slice(None))
        for name in data:
            same(batch[name][valid], np.asarray(data[name])[batch["index"][valid]])


def check_ragged(batches, values, offsets, pad_value=0, pad_multiple=1, time_major=False, shift=0):
    values, offsets = np.asarray(values), [int(each) for each in offsets]
    assert len(batches) == (len(offsets) > 1)
    for batch in batches:
        padded = batch["x"].swapaxes(0, 1) if time_major else batch["x"]
        same(batch["x_lengths"], np.diff(offsets))
        assert padded.shape[1] % pad_multiple == 0
        expected = np.zeros_like(padded) if pad_value == 0 else np.full_like(padded, pad_value)
        for row, length in enumerate(np.diff(offsets).tolist()):
            for t in range(length):
                if 0 <= t + int(shift) < length:
                    expected[row, t] = values[offsets[row] + t + int(shift)]
        same(padded, expected)


def check_lists(batches, arrays):
    for batch in batches:
        for row, length, array in zip(batch["x"], batch["x_lengths"], arrays, strict=True):
            assert length == len(array)
            if length:
                same(row[:length], np.asarray(array, row.dtype))


def check_graphs(batches, n_node, n_edge, senders, receivers, **others):
    for batch in batches:
        same(batch["x_n_node"][: len(n_node)], n_node)
        starts = np.repeat(np.cumsum([0, *map(int, n_node)])[:-1], list(map(int, n_edge)))
        for name, indices in {"senders": senders, "receivers": receivers}.items():
            local = batch[f"x_{name}"][: len(starts)] - starts
            same(local, indices)
            assert ((local >= 0) & (local < np.repeat(n_node, list(map(int, n_edge))))).all()
        for name in ("nodes", "edges", "globals"):
            if others.get(name) is not None:
                same(batch[f"x_{name}"][: len(others[name])], others[name])


def check_joined(graph, dicts):
    """A GraphsTuple against its data dicts."""
    assert len(graph.n_node) == len(dicts)
    starts = np.cumsum(graph.n_node) - graph.n_node
    for name in ("senders", "receivers"):
        pairs = zip(dicts, starts.tolist(), strict=True)
        expected = [at + start for each, start in pairs for at in each[name]]
        assert getattr(graph, name).tolist() == expected


def check_images(batches, source, size, mean, std, **_):
    for batch in batches:
        pixels = np.asarray(source)
        pixels = np.moveaxis(pixels if pixels.ndim == 4 else pixels[..., None], 3, 1)
        assert batch["x"].shape == (*pixels.shape[:2], *np.broadcast_to(size, 2))
        if batch["x"].shape == pixels.shape:
            mean = np.asarray(0 if mean is None else mean, np.float32).reshape(-1, 1, 1)
            std = np.asarray(1 if std is None else std, np.float32).reshape(-1, 1, 1)
            with np.errstate(all="ignore"):
                same(batch["x"], (pixels.astype(np.float32) / 255 - mean) / std)


def plan_entry(kind, check, sizes=(), column=None, **arguments):
    """The batches of all ranks. Each frame and node holds its own number, from 1."""

    def call(world_size, epoch, **arguments):
        data = {"x": column or bl.Ragged(np.arange(1, 16), OFFSETS)}
        plan, found = kind(**arguments), []
        bl.Loader(data, plan, rank=0, world_size=world_size)
        for rank in range(min(world_size or 1, 12)):
            loader = bl.Loader(data, plan, index=True, rank=rank, world_size=world_size)
            loader.set_epoch(epoch)
            batches = list(islice(loader, MOST_STEPS))
            assert len(batches) == min(len(loader), MOST_STEPS)
            found += batches
        whole = len(loader) <= MOST_STEPS and (world_size or 1) <= 12
        if whole:
            assert loader.report().steps == len(loader)
        return found, whole

    def checked(result, world_size, epoch, **arguments):
        batches, whole = result
        real = [batch for batch in batches if np.any(batch.get("valid", True))]
        check(real, whole, **arguments)

    return Entry(call, {**arguments, "world_size": 2, "epoch": 1}, checked, (*sizes, "world_size"))


def rows_once(batches, whole, batch_size=None, drop_last=False, **_):
    rows = epoch_rows(batches, "index")
    assert len(set(rows)) == len(rows)
    assert all(len(batch["index"]) <= (batch_size or ROWS) for batch in batches)
    assert drop_last or not whole or sorted(rows) == list(range(ROWS))
    for batch in batches:
        same(batch["x_lengths"], LENGTHS[batch["index"]])


def by_weight(batches, whole, weights, num_samples, rows_a_weight=1, **_):
    rows = epoch_rows(batches, "index")
    assert all(weights[row // rows_a_weight] > 0 for row in rows)
    assert not whole or len(rows) == (ROWS if num_samples is None else num_samples)


def in_groups(batches, whole, labels, per_class, **_):
    for batch in batches:
        groups = np.asarray(labels)[batch["index"].reshape(-1, per_class)]
        assert (groups == groups[:, :1]).all()


def frames_once(batches, whole, overlap=0, max_tokens=None, **_):
    frames = [frame for batch in batches for frame in batch["x"].ravel().tolist() if frame]
    assert not whole or set(frames) == set(range(1, 16))
    assert overlap or len(frames) == len(set(frames))
    if isinstance(max_tokens, int):
        assert all(batch["x"].size <= max_tokens for batch in batches)


def within_budget(batches, whole, max_nodes, max_edges, max_graphs, **_):
    assert not whole or sorted(epoch_rows(batches, "index")) == [0, 1, 2]
    for key, limit in {"x_nodes": max_nodes, "x_edges": max_edges, "index": max_graphs}.items():
        assert limit is None or all(len(batch[key]) <= limit for batch in batches)


def permuted(n, seed, epoch, at, start, stop, step):
    order = bl.Permutation(n, seed=seed, epoch=epoch)
    positions = range(n)[start:stop:step]
    part = order[start:stop:step] if len(positions) < 99 else order[:0]
    return order[at], part, [order[each] for each in positions[: len(part)]]


def check_permuted(result, n, **_):
    one, part, singly = result
    assert part.tolist() == singly
    assert len(set(singly)) == len(singly)
    assert all(0 <= row < n for row in [one, *singly])


def state_entry(plan):
    def make(world_size=1):
        data = {"x": bl.Concat([bl.Ragged(np.arange(1, 16), OFFSETS)] * 3)}
        return bl.Loader(data, plan, index=True, rank=0, world_size=world_size)

    first, second = make(1 if isinstance(plan, bl.Lanes) else 2), make()
    next(iter(first))
    second.load_state_dict(first.state_dict())
    next(iter(second))

    def call(state):
        loader = make()
        before = loader.state_dict()
        try:
            loader.load_state_dict(state)
        except Exception:
            assert loader.state_dict() == before
            raise
        return json.dumps(loader.state_dict()), list(loader)

    def check(result, state):
        stored, batches = result
        assert batches
        assert json.loads(stored)["epoch"] == state["epoch"]
        if not any(steps for _, steps in state["earlier"]) and state["world_size"] == 1:
            fresh = make()
            fresh.set_epoch(state["epoch"])
            assert snapshots(batches) == snapshots(fresh)[state["step"] :]

    return Entry(call, {"state": second.state_dict()}, check)


def saved(folder, data, overwrite):
    try:
        bl.save(folder, data, overwrite=overwrite)
        return bl.load(folder)
    finally:
        left = list(Path().iterdir())
        assert not any(path.name.startswith(".") for path in left)
        for path in left:
            shutil.rmtree(path) if path.is_dir() else path.unlink()


def check_saved(loaded, data, **_):
    assert list(loaded) == list(data)
    for name in data:
        same(loaded[name], data[name])


def speech_entry(kind, sizes=(), **arguments):
    def call(features, labels, **arguments):
        stream = ListStream([(features, np.asarray(labels), "a")])
        return [batch.data[0] for batch in kind(stream, to="numpy", **arguments)]

    def check(batches, features, **_):
        found = np.concatenate([frames[frames != 0] for frames in batches])
        expected = np.ravel(features).astype(np.float32)
        same(np.unique(found), np.unique(expected[expected != 0]))

    shared = {"batch_size": 2, "init_states": [("c", (2, 3))], "delay": 1, "feat_dim": 2}
    data = {"features": np.arange(1, 11).reshape(5, 2), "labels": np.arange(5)}
    return Entry(
        call, {**data, **shared, **arguments}, check, ("batch_size", "init_states", *sizes)
    )


def check_picked(graph, fields, index):
    rows = np.ravel(range(len(fields["n_node"]))[index]).astype(int)
    same(graph.n_node, np.asarray(fields["n_node"])[rows])
    for indices in (graph.senders, graph.receivers):
        assert indices is None or ((indices >= 0) & (indices < graph.n_node.sum())).all()


TUPLE = {**GRAPHS, "senders": np.array([0, 4, 3, 2]), "receivers": np.array([1, 2, 2, 4])}
OVERLONG = {"overlong": "split", "overlap": 1, "shuffle": True}

ENTRIES = {
    "Loader": Entry(
        lambda data, **options: list(bl.Loader(data, index=True, **options)),
        {
            "data": {"x": np.arange(12).reshape(6, 2), "y": np.arange(6.0)},
            "plan": bl.Shuffled(2),
            **{"seed": 1, "to": "numpy", "threads": 2, "pin_memory": False},
            **{"rank": 1, "world_size": 2},
        },
        check_rows,
    ),
    "Concat": Entry(
        lambda parts: run(bl.Concat(parts)),
        {"parts": [np.arange(3), np.arange(2)]},
        lambda batches, parts: same(epoch_rows(batches), [x for part in parts for x in part]),
    ),
    "Ragged": Entry(
        lambda **arguments: run(bl.Ragged(**arguments)),
        {
            **{"values": np.arange(1, 16), "offsets": OFFSETS, "pad_value": 0},
            **{"pad_multiple": 2, "time_major": False, "shift": 1},
        },
        check_ragged,
        ("pad_multiple",),
    ),
    "Ragged.from_list": Entry(
        lambda arrays: run(bl.Ragged.from_list(arrays)),
        {"arrays": [np.arange(3), [4, 5], np.arange(1)]},
        check_lists,
    ),
    "Ragged[]": Entry(
        lambda row: bl.Ragged(np.arange(15), OFFSETS)[row],
        {"row": 2},
        lambda found, row: same(found, np.split(np.arange(15), OFFSETS[1:-1])[row]),
    ),
    "Graphs": Entry(
        lambda **arguments: run(bl.Graphs(**arguments)),
        {
            **GRAPHS,
            "node_fields": {"a": np.arange(5)},
            "edge_fields": {"b": np.arange(4)},
            "index_fields": {"c": bl.Ragged([1, 2], [0, 1, 1, 2])},
            **{"graph_index": True, "pad_to": (8, 6, 5)},
        },
        check_graphs,
        ("pad_to",),
    ),
    "Graphs without features": Entry(
        lambda **arguments: run(bl.Graphs(**arguments)),
        {name: GRAPHS[name] for name in ("n_node", "n_edge", "senders", "receivers")},
        check_graphs,
    ),
    "Graphs.from_list": Entry(
        lambda dicts, **fields: run(bl.Graphs.from_list(dicts, **fields)),
        {"dicts": DICTS, "node_fields": [], "edge_fields": [], "index_fields": []},
        lambda batches, dicts, **_: [
            check_joined(graph_nets.from_batch(batch, "x"), dicts) for batch in batches
        ],
    ),
    "Images": Entry(
        lambda **arguments: run(bl.Images(**arguments)),
        {
            **{"source": PIXELS, "size": (4, 4), "crop": "random", "dtype": "float32"},
            **{"mean": [0.1, 0.2, 0.3], "std": 0.5, "exif": False, "max_pixels": 99},
        },
        check_images,
        ("size",),
    ),
    "Sequential": plan_entry(bl.Sequential, rows_once, batch_size=2, drop_last=False),
    "Shuffled": plan_entry(bl.Shuffled, rows_once, batch_size=2, drop_last=False, block=2),
    "Weighted": plan_entry(
        bl.Weighted, by_weight, ["batch_size"], batch_size=2, weights=LENGTHS, num_samples=9
    ),
    "Weighted once": plan_entry(
        bl.Weighted, by_weight, batch_size=2, weights=LENGTHS, num_samples=4, replacement=False
    ),
    **{
        f"Mixture, mixed={mixed}": plan_entry(
            bl.Mixture,
            lambda *found, **arguments: by_weight(*found, **arguments, rows_a_weight=2),
            ["batch_size"],
            bl.Concat([np.arange(2)] * 3),
            **{"batch_size": 2, "weights": np.array([1, 0, 2]), "num_samples": 9, "mixed": mixed},
        )
        for mixed in (True, False)
    },
    "Grouped": plan_entry(
        bl.Grouped,
        in_groups,
        ["per_class"],
        **{"labels": np.arange(ROWS) % 2, "classes": 2, "per_class": 2, "short": "repeat"},
        **{"num_batches": 3, "drop_last": False},
    ),
    "Batches": plan_entry(
        lambda listed, **options: bl.Batches(lambda epoch, rng: listed, **options),
        lambda batches, whole, **_: same(
            [r for r in epoch_rows(batches, "index") if r >= ROWS], []
        ),
        **{"listed": [np.arange(3), [4, 1]], "num_batches": 2, "batch_size": 3},
    ),
    "Buckets, fitted": plan_entry(
        bl.Buckets,
        frames_once,
        **{"batch_size": 3, "max_tokens": 6, "num_buckets": 2, "quadratic_length": 8, "by": "x"},
        **OVERLONG,
    ),
    "Buckets, given": plan_entry(
        bl.Buckets,
        frames_once,
        **{"max_tokens": {"x": 8}, "boundaries": [2, 4], "pad_to": "longest", **OVERLONG},
    ),
    "Packed": plan_entry(bl.Packed, frames_once, ["length"], batch_size=2, length=4, **OVERLONG),
    **{
        f"Lanes, stream={stream}": plan_entry(
            bl.Lanes, frames_once, ["batch_size", "window"], batch_size=2, window=2, stream=stream
        )
        for stream in (True, False)
    },
    "Budget": plan_entry(
        bl.Budget,
        within_budget,
        column=bl.Graphs(**GRAPHS),
        **{"max_nodes": 4, "max_edges": 3, "max_graphs": 2, "shuffle": True, "by": "x"},
    ),
    "Permutation": Entry(
        permuted,
        {"n": 70, "seed": 1, "epoch": 2, "at": 3, "start": 5, "stop": 60, "step": 7},
        check_permuted,
    ),
    "state of Shuffled": state_entry(bl.Shuffled(2)),
    "state of Mixture": state_entry(bl.Mixture(2, [1, 2, 3])),
    "state of Buckets": state_entry(bl.Buckets(2)),
    "state of Batches": state_entry(bl.Batches(lambda epoch, rng: np.arange(18).reshape(9, 2))),
    "state of Packed": state_entry(bl.Packed(1, 5)),
    "state of Lanes": state_entry(bl.Lanes(2, 2)),
    "save": Entry(
        saved, {"folder": "set", "data": {"x": np.arange(3)}, "overwrite": False}, check_saved
    ),
    "data_dicts_to_graphs_tuple": Entry(
        lambda dicts: graph_nets.data_dicts_to_graphs_tuple(dicts), {"dicts": DICTS}, check_joined
    ),
    "get_graph": Entry(
        lambda fields, index: graph_nets.get_graph(graph_nets.GraphsTuple(**fields), index),
        {"fields": TUPLE, "index": 2},
        check_picked,
    ),
    "graph_nets.concat": Entry(
        lambda fields, axis: graph_nets.concat([graph_nets.GraphsTuple(**fields)], axis),
        {"fields": TUPLE, "axis": 0},
        # On another axis it joins only features, and passes the indices on unread.
        lambda graph, fields, axis: axis or check_picked(graph, fields, slice(None)),
    ),
    "SimpleIter": speech_entry(speech.SimpleIter),
    "BucketSentenceIter": speech_entry(speech.BucketSentenceIter, ["buckets"], buckets=[2, 4]),
    "TruncatedSentenceIter": speech_entry(
        speech.TruncatedSentenceIter, ["truncate_len"], truncate_len=2, time_major=False
    ),
}


pytestmark = [
    # The crop of `Images` is as large as its source, so that its pixels can be checked.
    pytest.mark.filterwarnings("ignore:crop='random' cannot move"),
    # Features past float32 become infinite, with NumPy's warning.
    pytest.mark.filterwarnings("ignore:overflow encountered in cast"),
    # NumPy 1.23 only warns where later versions raise.
    pytest.mark.filterwarnings("ignore:Creating an ndarray from ragged"),
    pytest.mark.filterwarnings("ignore:The truth value of an empty array"),
]


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")


def test_saving_into_the_working_directory():
    for values in ([1], [2]):
        bl.save(".", {"x": values}, overwrite=True)
        same(bl.load(".")["x"], values)


@pytest.mark.parametrize("name", ENTRIES)
def test_one_fault(name):
    survives_each_fault(ENTRIES[name])


@pytest.mark.parametrize("name", ENTRIES)
@settings(max_examples=40)
@given(data=st.data())
def test_several_faults(name, data):
    holds(ENTRIES[name], data.draw(several_faults(ENTRIES[name])))
