"""20,000 graphs of 10 to 28 nodes and twice the edges, in shuffled batches of 128."""

import numpy as np
import pytest
import torch

import batchloom as bl
from harness.race import OURS, Target

BATCH_SIZE = 128
AS_PYG = "batchloom, as a PyG Batch"


def make_graphs(count):
    """Each node's features are its graph's number and its own, and each edge's its sender's."""
    random = np.random.default_rng(0)
    graphs = []
    for number, size in enumerate(random.integers(10, 29, count)):
        nodes = np.float32(np.c_[np.full(size, number), np.arange(size), np.zeros((size, 9))])
        senders, receivers = random.integers(size, size=(2, 2 * size))
        graphs.append(
            {
                "nodes": nodes,
                "edges": nodes[senders, :4],
                "senders": senders,
                "receivers": receivers,
            }
        )
    return graphs


def shuffled(graphs):
    order = np.random.permutation(len(graphs)).tolist()
    return (
        [graphs[row] for row in order[at : at + BATCH_SIZE]]
        for at in range(0, len(order), BATCH_SIZE)
    )


def pyg(graphs, ours=False):
    from torch_geometric import data, loader

    from batchloom.compat.pyg import DataLoader

    dataset = [
        data.Data(
            torch.from_numpy(g["nodes"]),
            torch.from_numpy(np.stack([g["senders"], g["receivers"]])),
            torch.from_numpy(g["edges"]),
        )
        for g in graphs
    ]
    return (DataLoader if ours else loader.DataLoader)(dataset, BATCH_SIZE, shuffle=True).__iter__


def jraph_batches(graphs):
    import jraph

    tuples = [
        jraph.GraphsTuple(
            **g,
            globals=None,
            n_node=np.array([len(g["nodes"])]),
            n_edge=np.array([len(g["edges"])]),
        )
        for g in graphs
    ]
    return lambda: (jraph.batch_np(chosen)._asdict() for chosen in shuffled(tuples))


def numpy_loop(graphs):
    def join(chosen):
        sizes = np.array([len(graph["nodes"]) for graph in chosen])
        counts = np.array([len(graph["edges"]) for graph in chosen])
        joined = {key: np.concatenate([graph[key] for graph in chosen]) for key in chosen[0]}
        offsets = np.repeat(sizes.cumsum() - sizes, counts)
        joined["senders"] += offsets
        joined["receivers"] += offsets
        return {
            key: torch.from_numpy(a)
            for key, a in {**joined, "n_node": sizes, "n_edge": counts}.items()
        }

    return lambda: map(join, shuffled(graphs))


def check(name, batches):
    seen = []
    for batch in batches:
        if isinstance(batch, dict):
            nodes, edges, senders = (
                np.asarray(batch.get(k, batch.get(f"g_{k}"))) for k in ("nodes", "edges", "senders")
            )
        else:
            nodes, edges, senders = (
                batch.x.numpy(),
                batch.edge_attr.numpy(),
                batch.edge_index[0].numpy(),
            )
        assert (nodes[senders, :4] == edges).all(), name
        seen += nodes[nodes[:, 1] == 0, 0].tolist()
    assert len(set(seen)) == len(seen), name


@pytest.mark.gate
def test_graphs(race):
    graphs = make_graphs(20_000 * race.scale)
    data = {"g": bl.Graphs.from_list(graphs)}
    race.run(
        {
            OURS: lambda: bl.Loader(data, bl.Shuffled(BATCH_SIZE), to="torch").__iter__,
            AS_PYG: lambda: pyg(graphs, ours=True),
            "PyG": lambda: pyg(graphs),
            "NumPy, jraph.batch_np": lambda: jraph_batches(graphs),
            "NumPy, by hand": lambda: numpy_loop(graphs),
        },
        batches=-(-len(graphs) // BATCH_SIZE),
        batch_bytes=BATCH_SIZE * 19 * (11 * 4 + 2 * (4 * 4 + 8)),
        check=check,
        targets=[Target(80, "PyG"), Target(30, "PyG", AS_PYG), Target(10, "NumPy")],
    )
    steps = len(bl.Loader(data, bl.Budget(max_nodes=256)))
    race.record(
        "fill at max_nodes=256", 100 * data["g"].n_node.sum() / (256 * steps), at_least=98, unit="%"
    )
