"""An encode-process-decode graph network: python examples/graph_network.py MUTAG

It runs five-node events one by one and in batches, and then learns to classify molecules.
"""

import argparse
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

import batchloom as bl
from batchloom.compat.graph_nets import GraphsTuple, from_batch

LATENT = 32
FEATURES = ("nodes", "edges", "globals")


def mlp(inputs: int) -> nn.Module:
    return nn.Sequential(
        nn.Linear(inputs, LATENT), nn.ReLU(), nn.Linear(LATENT, LATENT), nn.LayerNorm(LATENT)
    )


def sum_into(rows: int, places: Tensor, values: Tensor) -> Tensor:
    return values.new_zeros(rows, values.shape[1]).index_add_(0, places, values)


class Independent(nn.Module):
    """One network each for nodes, edges and globals."""

    def __init__(self, networks: Iterable[nn.Module]) -> None:
        super().__init__()
        self.networks = nn.ModuleList(networks)

    def forward(self, graphs: GraphsTuple) -> GraphsTuple:
        pairs = zip(FEATURES, self.networks, strict=True)
        return graphs.replace(**{name: network(getattr(graphs, name)) for name, network in pairs})


class Core(nn.Module):
    """The full block of Battaglia et al., "Relational inductive biases...", 2018."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.edge, self.node, self.whole = (
            mlp(4 * width),
            mlp(2 * width + LATENT),
            mlp(width + 2 * LATENT),
        )

    def forward(self, g: GraphsTuple) -> GraphsTuple:
        of_node, of_edge = torch.repeat_interleave(g.n_node), torch.repeat_interleave(g.n_edge)
        edges = self.edge(
            torch.cat([g.edges, g.nodes[g.receivers], g.nodes[g.senders], g.globals[of_edge]], 1)
        )
        nodes = self.node(
            torch.cat([sum_into(len(g.nodes), g.receivers, edges), g.nodes, g.globals[of_node]], 1)
        )
        sums = [sum_into(len(g.globals), *each) for each in ((of_edge, edges), (of_node, nodes))]
        return g.replace(
            nodes=nodes, edges=edges, globals=self.whole(torch.cat([*sums, g.globals], 1))
        )


class EncodeProcessDecode(nn.Module):
    def __init__(self, widths: tuple[int, ...], steps: int) -> None:
        super().__init__()
        self.encoder, self.core, self.steps = Independent(map(mlp, widths)), Core(2 * LATENT), steps
        self.decoder = Independent(nn.Sequential(mlp(LATENT), nn.Linear(LATENT, n)) for n in widths)

    def forward(self, graphs: GraphsTuple) -> Any:
        latent = encoded = self.encoder(graphs)
        for _ in range(self.steps):
            both = {
                name: torch.cat([getattr(encoded, name), getattr(latent, name)], 1)
                for name in FEATURES
            }
            latent = self.core(latent.replace(**both))
        return self.decoder(latent)


@torch.no_grad()
def compare_events(count: int, plot: Path | None) -> None:
    random = np.random.default_rng(0)
    senders, receivers = np.nonzero(1 - np.eye(5))
    shapes = {"nodes": (5, 4), "edges": (20, 4), "globals": (1,)}
    events = bl.Graphs.from_list(
        {"senders": senders, "receivers": receivers}
        | {name: random.uniform(-5, 5, shape).astype(np.float32) for name, shape in shapes.items()}
        for _ in range(count)
    )
    model, outputs = EncodeProcessDecode((4, 4, 1), steps=5), []
    for label, batch_size in (("one by one", 1), ("batched", 100)):
        start = time.perf_counter()
        loader = bl.Loader({"event": events}, bl.Sequential(batch_size), to="torch")
        results = [model(from_batch(batch, "event")) for batch in loader]
        print(f"{count} events {label}: {time.perf_counter() - start:.3f} s")
        outputs.append({name: torch.cat([getattr(r, name) for r in results]) for name in FEATURES})
    differences = {name: (outputs[0][name] - outputs[1][name]).ravel() for name in FEATURES}
    print(
        f"largest difference: {max(each.abs().max().item() for each in differences.values()):.1e}"
    )
    if plot:
        from matplotlib.figure import Figure

        figure = Figure(figsize=(11, 3.2), layout="constrained")
        for place, (name, values) in enumerate(differences.items(), start=1):
            axes = figure.add_subplot(1, 3, place, title=name, xlabel="one by one less batched")
            axes.hist(values.numpy(), 41)
        figure.savefig(plot)


def read_molecules(folder: Path | None) -> tuple[list[dict[str, Any]], NDArray[np.float32]]:
    """From a folder in the TU format, or made-up rings that are labelled by their atoms."""
    if folder is None:
        random = np.random.default_rng(0)
        owner, atoms = np.arange(120).repeat(6), random.integers(3, size=720)
        bonds = np.c_[np.arange(720), 6 * owner + (np.arange(720) + 1) % 6]
        kinds, labels = np.zeros(720, int), np.bincount(owner, atoms == 0) - 1.5
    else:
        names = ("graph_indicator", "node_labels", "A", "edge_labels", "graph_labels")
        files = (folder / f"{folder.name}_{name}.txt" for name in names)
        owner, atoms, bonds, kinds, labels = (
            np.loadtxt(file, int, delimiter=",") for file in files
        )
        owner, bonds = owner - 1, bonds - 1
    graphs = []
    for number in range(len(labels)):
        own = owner[bonds[:, 0]] == number
        senders, receivers = (bonds[own] - np.argmax(owner == number)).T
        graphs.append(
            {
                "nodes": np.eye(atoms.max() + 1, dtype=np.float32)[atoms[owner == number]],
                "edges": np.eye(kinds.max() + 1, dtype=np.float32)[kinds[own]],
                "globals": np.ones(1, np.float32),
                "senders": senders,
                "receivers": receivers,
            }
        )
    return graphs, (labels > 0).astype(np.float32)


def classifier_for(graph: dict[str, Any]) -> EncodeProcessDecode:
    return EncodeProcessDecode(tuple(graph[name].shape[-1] for name in FEATURES), steps=2)


def train_epoch(
    model: EncodeProcessDecode,
    optimiser: torch.optim.Optimizer,
    batches: Iterable[dict[str, Tensor]],
) -> float:
    losses = []
    for batch in batches:
        scores = model(from_batch(batch, "graph")).globals[:, 0]
        loss = nn.functional.binary_cross_entropy_with_logits(scores, batch["label"])
        optimiser.zero_grad()
        torch.autograd.backward(loss)
        optimiser.step()
        losses.append(loss.item())
    return sum(losses) / len(losses)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help="default: made-up molecules")
    parser.add_argument("--events", type=int, default=1000)
    parser.add_argument("--plot", type=Path, help="an image file for the differences")
    parser.add_argument("--epochs", type=int, default=40)
    arguments = parser.parse_args()

    torch.manual_seed(0)
    compare_events(arguments.events, arguments.plot)

    graphs, labels = read_molecules(arguments.folder)
    rows = bl.Permutation(len(graphs))
    test, train = (
        {"graph": bl.Graphs.from_list(graphs[row] for row in part), "label": labels[part]}
        for part in np.split(rows[:], [len(rows) // 5])
    )
    model = classifier_for(graphs[0])
    optimiser = torch.optim.Adam(model.parameters(), lr=1e-3)
    loader = bl.Loader(train, bl.Budget(max_nodes=256), to="torch")
    for epoch in range(1, arguments.epochs + 1):
        print(f"epoch {epoch}: loss {train_epoch(model, optimiser, loader):.4f}")
    (batch,) = bl.Loader(test, bl.Sequential(len(graphs)), to="torch")
    right = (model(from_batch(batch, "graph")).globals[:, 0] > 0) == batch["label"].bool()
    print(f"held-out accuracy: {right.float().mean():.1%}")


if __name__ == "__main__":
    main()
