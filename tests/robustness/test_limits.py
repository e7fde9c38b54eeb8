"""Each limit in docs/reference/limits.md is reached, and one more is refused cheaply."""

import struct
import tracemalloc

import numpy as np
import pytest

import batchloom as bl
from batchloom.compat import graph_nets, speech
from speech_streams import stream_of
from support import counting_loader, lengths_only

PLAN = bl.Sequential(1)
SPEECH = {"feat_dim": 3, "to": "numpy"}
NO_EDGES = np.empty(0, np.int32)


def constant(count):
    """Rows that take no memory."""
    return np.broadcast_to(np.uint8(0), count)


def load(column, plan=PLAN, **options):
    return bl.Loader({"x": column}, plan, **options)


def lone_nodes(count, **options):
    return bl.Graphs(n_node=[count], n_edge=[0], senders=NO_EDGES, receivers=NO_EDGES, **options)


def with_edges(count):
    indices = np.broadcast_to(np.int64(0), count)
    return bl.Graphs(n_node=[1], n_edge=[count], senders=indices, receivers=indices)


def split(plan):
    return lambda count: load(lengths_only([count + 1]), plan)


def truncated(batch_size=1, truncate_len=1):
    return speech.TruncatedSentenceIter(stream_of([2]), batch_size, [], truncate_len, **SPEECH)


CHEAP_TO_REACH = {
    "rows": (2**63 - 1, lambda n: bl.Concat([constant(2**62), constant(n - 2**62)])),
    "Permutation": (2**63 - 1, bl.Permutation),
    "num_samples": (2**63 - 1, lambda n: load([1], bl.Weighted(1, [1], num_samples=n))),
    "epoch": (2**63 - 1, lambda n: counting_loader(1, PLAN).set_epoch(n)),
    "seed": (2**64 - 1, lambda n: counting_loader(1, PLAN, seed=n)),
    "frames": (2**40, lambda n: load(lengths_only([n]), bl.Buckets(1))),
    "pad_multiple": (2**40, lambda n: lengths_only([1], pad_multiple=n)),
    "window": (2**40, lambda n: bl.Lanes(1, n)),
    "truncate_len": (2**40, lambda n: truncated(truncate_len=n)),
    "boundary": (2**40, lambda n: bl.Buckets(1, boundaries=[n])),
    "Packed": (2**31 - 1, lambda n: bl.Packed(1, n)),
    "lanes": (2**24, lambda n: bl.Lanes(n, 1)),
    "lanes of speech": (2**24, truncated),
    "batch_size of speech": (2**24, lambda n: speech.SimpleIter(stream_of([2]), n, [], **SPEECH)),
    "nodes": (2**40, lone_nodes),
    "world_size": (2**20, lambda n: counting_loader(1, PLAN, rank=0, world_size=n)),
    "threads": (1024, lambda n: counting_loader(1, PLAN, threads=n)),
    "side": (2**16, lambda n: bl.Images(constant((1, 1, 1)), size=(1, n))),
    "channels": (16, lambda n: bl.Images(constant((1, 1, 1, n)), size=1)),
}
LIMITS = {
    **CHEAP_TO_REACH,
    "edges": (2**40, with_edges),
    "pieces of Packed": (2**32, split(bl.Packed(1, 2, overlong="split", overlap=1))),
    "pieces of Buckets": (2**32, split(bl.Buckets(max_tokens=2, overlong="split", overlap=1))),
    "lanes over ranks": (
        2**24,
        lambda n: load(lengths_only([1]), bl.Lanes(n // 97, 1), rank=0, world_size=97),
    ),
}


def refused_cheaply(call, kind, message):
    tracemalloc.start()
    try:
        with pytest.raises(kind, match=message):
            call()
        assert tracemalloc.get_traced_memory()[1] < 2**23
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name", CHEAP_TO_REACH)
def test_the_limit_itself_is_allowed(name):
    limit, call = LIMITS[name]
    call(limit)


@pytest.mark.parametrize("name", LIMITS)
def test_one_more_is_refused(name):
    limit, call = LIMITS[name]
    refused_cheaply(lambda: call(limit + 1), ValueError, f"at most {limit:,}\\b")


def test_nodes_in_a_batch_with_int32_indices():
    assert next(iter(load(lone_nodes(2**31 - 1))))["x_n_node"] == 2**31 - 1
    refused_cheaply(lambda: list(load(lone_nodes(2**31))), ValueError, "past int32")


def test_a_header_with_too_many_pixels(tmp_path):
    pillow = pytest.importorskip("PIL.Image")
    path = tmp_path / "a.jpg"
    pillow.new("RGB", (8, 8)).save(path)
    list(load(bl.Images([path], size=1, max_pixels=64)))
    loader = load(bl.Images([path], size=1, max_pixels=63))
    refused_cheaply(lambda: list(loader), OSError, "over max_pixels=63")

    sides = struct.Struct(">BHH")
    path.write_bytes(
        path.read_bytes().replace(sides.pack(8, 8, 8), sides.pack(8, 2**13, 2**14 + 1))
    )
    loader = load(bl.Images([path], size=1))
    with pytest.warns(pillow.DecompressionBombWarning):
        refused_cheaply(lambda: list(loader), OSError, "over max_pixels=134,217,728")


def test_the_epoch_after_the_last():
    loader = counting_loader(1, PLAN)
    loader.set_epoch(2**63 - 1)
    list(loader)
    for call in (loader.report, lambda: list(loader)):
        refused_cheaply(call, ValueError, "epoch must be at most")


def test_more_padded_frames_than_a_report_can_count():
    loader = load(lengths_only([1], pad_multiple=2**40), bl.Weighted(2**12, [1], num_samples=2**23))
    refused_cheaply(loader.report, ValueError, "padded frames")


def test_edges_that_a_graphs_tuple_only_claims():
    graph = graph_nets.GraphsTuple(None, None, [0], [0], None, [1], [2**31 - 1])
    refused_cheaply(lambda: graph_nets.get_graph(graph, 0), ValueError, "n_edge adds up to")


@pytest.mark.parametrize(
    ("column", "draws"),
    [
        pytest.param([1], 2**62, id="more rows than can be listed"),
        pytest.param(constant((1, 2**62)), 4, id="bytes that wrap round"),
        pytest.param(lone_nodes(2**40, graph_index=True), 2**24, id="nodes that wrap round"),
    ],
)
def test_a_batch_that_no_machine_holds(column, draws):
    with pytest.raises(MemoryError, match="not enough memory for a batch"):
        next(iter(load(column, bl.Weighted(draws, [1], num_samples=draws), threads=1)))
