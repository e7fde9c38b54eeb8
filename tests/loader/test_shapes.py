"""spec() and static=, with every plan."""

import pickle
from collections import Counter
from itertools import islice

import numpy as np
import pytest

import batchloom as bl
from graphs import join, random_graph
from plan_cases import CASES, LENGTHS
from support import lengths_only, numbered, snapshots

WITHOUT_GRAPHS = {
    name: (case.plan, {key: column for key, column in case.data.items() if key != "graph"})
    for name, case in CASES.items()
    if not isinstance(case.plan, bl.Budget)
}


def ranks(data, plan, world_size, **options):
    options = {"index": True, "world_size": world_size, **options}
    return [bl.Loader(data, plan, rank=rank, **options) for rank in range(world_size)]


def shapes(batch):
    return tuple(np.shape(value) for value in batch.values())


@pytest.mark.parametrize("world_size", [1, 3])
@pytest.mark.parametrize("name", CASES)
def test_no_batch_exceeds_the_spec(name, world_size):
    plan, data = CASES[name][:2]
    loader = ranks(data, plan, world_size)[-1]
    spec = loader.spec()
    assert loader.state_dict()["step"] == 0
    for batch in (batch for _ in range(5) for batch in loader):
        assert list(batch) == list(spec)
        for key, value in batch.items():
            assert spec[key].dtype == ("O" if isinstance(value, list) else np.asarray(value).dtype)
            assert all(a <= b for a, b in zip(np.shape(value), spec[key].shape, strict=True)), key


def test_a_spec_is_tight_and_reads_no_values():
    torch = pytest.importorskip("torch")
    data = {
        "x": numbered([3, 9, 1], pad_multiple=4, time_major=True, dtype="int32", mask=True),
        "image": bl.Images(["missing.jpg"] * 3, size=5),
        "name": ["a", "b", "c"],
    }
    assert bl.Loader(data, bl.Shuffled(2), to="torch").spec() == {
        "x": (torch.int32, (12, 2)),
        "x_lengths": (torch.int64, (2,)),
        "x_mask": (torch.bool, (12, 2)),
        "image": (torch.float32, (2, 3, 5, 5)),
        "name": (np.dtype(object), (2,)),
    }
    assert bl.Loader({"x": numbered([])}, bl.Buckets(2)).spec()["x"].shape == (0, 0)
    assert bl.Loader(CASES["budget"].data, CASES["budget"].plan).spec()["graph_nodes"].shape == (
        150,
        2,
    )


def real_entries(batches):
    """Each one's row, and its frames' count and sum."""
    found = Counter()
    for batch in batches:
        valid = batch["index"] >= 0
        np.testing.assert_array_equal(batch.get("valid", valid), valid)
        keys = [key for key in ("index", "start", "frames_lengths", "image") if key in batch]
        found.update(
            zip(*(map(np.ndarray.tobytes, batch[k][valid, None]) for k in keys), strict=True)
        )
    return found


@pytest.mark.parametrize("world_size", [1, 3, 40])
@pytest.mark.parametrize("name", WITHOUT_GRAPHS)
def test_static_batches_have_few_shapes_and_the_same_entries(name, world_size):
    plan, data = WITHOUT_GRAPHS[name]
    static, plain = ranks(data, plan, world_size, static=True), ranks(data, plan, world_size)
    spec, seen = static[0].spec(), set()
    for _ in range(2):
        passes = [list(loader) for loader in static]
        assert {len(batches) for batches in passes} == {len(static[0])}
        for step in zip(*passes, strict=True):
            assert len(set(map(shapes, step))) == 1
            seen.add(shapes(step[0]))
        batches = [batch for batches in passes for batch in batches]
        assert real_entries(batches) == real_entries(batch for each in plain for batch in each)
        for batch in batches:
            if "frames" in batch:  # whose values are all positive
                assert not batch["frames_lengths"][~batch["valid"]].any()
                assert (batch["frames"] > 0).sum() == 2 * batch["frames_lengths"].sum()
    if isinstance(getattr(plan, "plan", plan), bl.Buckets):
        assert len(seen) <= len(static[0]._sampler.shapes(world_size))
    elif len(static[0]):
        assert seen == {tuple(each.shape for each in spec.values())}


def test_static_buckets_keep_their_budget_and_are_reported_as_they_come():
    data, plan = {"x": lengths_only(LENGTHS)}, bl.Buckets(max_tokens=100, num_buckets=4)
    loaders = ranks(data, plan, 2, static=True)
    report, batches = loaders[0].report(), [batch for loader in loaders for batch in loader]
    assert len(set(map(shapes, batches))) == 4
    assert max(np.prod(batch["x"].shape[:2]) for batch in batches) <= 100
    assert report.frames["x"].padded == sum(np.prod(batch["x"].shape[:2]) for batch in batches)
    assert report.filler == sum((~batch["valid"]).sum() for batch in batches)


def test_a_static_packed_batch():
    data = {"x": bl.Ragged.from_list([[1, 2, 3], [4], [5, 6], [7, 8, 9]]), "y": [1, 2, 3, 4]}
    _, last = bl.Loader(data, bl.Packed(2, 4, shuffle=False), static=True)
    assert last["x"].tolist() == [[5, 6, 0, 0], [0] * 4]
    assert last["segment_ids"].tolist() == [[1, 1, 0, 0], [0] * 4]
    assert last["valid"].tolist() == [True, False, False]
    assert (last["cu_seqlens"].tolist(), last["max_seqlen"]) == ([0, 2, 4, 8, 8, 8], 4)


def test_graphs_are_static_with_their_own_padding():
    graphs = [random_graph(1 + row % 5, 3, row, width=20_000) for row in range(30)]
    data = {"g": bl.Graphs.from_list(graphs, pad_to=(21, 30, 9)), "y": np.arange(30)}
    batches = list(bl.Loader(data, bl.Budget(), static=True, threads=3))
    assert len(set(map(shapes, batches))) == 1
    for batch in batches:
        real = join([graphs[row] for row in batch["y"][batch["valid"]]])
        np.testing.assert_array_equal(batch["g_nodes"][batch["g_node_mask"]], real["nodes"])
        assert batch["g_graph_mask"].sum() == batch["valid"].sum()
    with pytest.raises(ValueError, match="cannot fix the shape of 'g_senders'; give Graphs pad_to"):
        bl.Loader({"g": bl.Graphs.from_list(graphs)}, bl.Shuffled(2), static=True)


def test_a_static_pass_resumes_and_is_not_taken_for_another():
    data, plan = {"x": numbered(LENGTHS)}, bl.Buckets(5, num_buckets=4)
    first, resumed, whole = (ranks(data, plan, 3, static=True)[1] for _ in range(3))
    list(islice(first, 2))
    resumed.load_state_dict(first.state_dict())
    assert snapshots(pickle.loads(pickle.dumps(resumed))) == snapshots(whole)[2:]
    with pytest.raises(ValueError, match="change static between epochs"):
        ranks(data, plan, 3)[1].load_state_dict(first.state_dict())
    ranks(data, plan, 3)[1].load_state_dict(whole.state_dict())
