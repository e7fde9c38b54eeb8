"""Random graphs, and a plain model of joining them."""

import numpy as np

import batchloom as bl


def random_graph(nodes, edges, seed=0, width=2):
    random = np.random.default_rng(seed)
    edges *= nodes > 0
    return {
        "nodes": random.random((nodes, width), np.float32),
        "edges": random.random((edges, 3)),
        "globals": random.random(4),
        "senders": random.integers(max(nodes, 1), size=edges),
        "receivers": random.integers(max(nodes, 1), size=edges),
        "pos": random.integers(9, size=nodes),
        "weight": random.random(edges),
        "faces": random.integers(max(nodes, 1), size=(edges // 2, 3)),
    }


def join(graphs):
    n_node = np.array([len(graph["nodes"]) for graph in graphs])
    starts = n_node.cumsum() - n_node
    out = {
        key: np.concatenate([g[key] for g in graphs]) for key in ("nodes", "edges", "pos", "weight")
    }
    for key in ("senders", "receivers", "faces"):
        out[key] = np.concatenate([g[key] + start for g, start in zip(graphs, starts, strict=True)])
    return {
        **out,
        "globals": np.stack([graph["globals"] for graph in graphs]),
        "n_node": n_node,
        "n_edge": [len(graph["edges"]) for graph in graphs],
        "n_faces": [len(graph["faces"]) for graph in graphs],
        "graph_index": np.repeat(np.arange(len(graphs)), n_node),
    }


def bare(n_node, n_edge, senders=None, **options):
    senders = np.zeros(sum(n_edge), np.int32) if senders is None else senders
    return bl.Graphs(n_node=n_node, n_edge=n_edge, senders=senders, receivers=senders, **options)
