"""The examples' whole training, with the replaced loader, with ours, and with no loading at all.

Three models train side by side, a few steps at a time, so that a noisy machine slows them alike.
"""

import time
from functools import partial
from itertools import chain, islice, repeat

import numpy as np
import pytest
import torch
from torch.utils import data

import batchloom as bl
import census
import char_lstm
import deepks_energy
import graph_network
import watermark
import wide_deep
from batchloom.compat import deepks
from batchloom.compat.widedeep import WideDeepLoader
from batchloom.torch import DataLoader
from census_data import read_census
from originals import load_original
from peers.images import image_folder, transformed_array

pytestmark = pytest.mark.unscaled

_TURNS = 200  # at least, where there are so many steps


@pytest.fixture(autouse=True)
def _repeatable_sums(monkeypatch):
    """Otherwise torch's threads add gradients in any order, and equal batches give other losses."""
    monkeypatch.setattr(torch.utils.deterministic, "fill_uninitialized_memory", False)
    torch.use_deterministic_algorithms(True)
    yield
    torch.use_deterministic_algorithms(False)


class Training:
    """A model and its batches. Making the loader counts as training, and so does each new pass."""

    def __init__(self, make_trainer, make_loader):
        _seed(0)
        self._train = make_trainer()
        start = time.perf_counter()
        loader = make_loader()
        self.seconds, self.losses = time.perf_counter() - start, []
        self._batches = chain.from_iterable(repeat(loader))

    def take_turn(self, number, steps):
        _seed(number)
        start = time.perf_counter()
        self.losses.append(self._train(islice(self._batches, steps)))
        self.seconds += time.perf_counter() - start


def _seed(number):
    np.random.seed(number)
    torch.manual_seed(number)


def compare(race, make_trainer, ours, replaced, *, epochs, name, judged=True):
    """`make_trainer()` gives a function that trains a new model on batches and returns the loss."""
    _seed(0)  # DeePKS's epochs vary in length
    steps = epochs * sum(1 for _ in ours())
    turn = max(steps // _TURNS, 1)
    turns = list(enumerate(min(turn, steps - first) for first in range(0, steps, turn)))

    made = []
    rehearsal = Training(lambda: made.extend, ours)
    for each in turns:
        rehearsal.take_turn(*each)
    make_trainer()(islice(ours(), 5))  # so that no contender pays for torch's first calls

    runs = {
        "ours": Training(make_trainer, ours),
        "beforehand": Training(make_trainer, lambda: made),
    }
    try:
        runs["replaced"] = Training(make_trainer, replaced)
    except ImportError:
        name += " (absent)"

    def train():
        order = np.random.default_rng(0)
        for each in turns:
            for key in order.permutation(list(runs)):
                runs[key].take_turn(*each)

    race.measure(train)
    assert runs["ours"].losses == runs["beforehand"].losses
    for key, run in runs.items():
        # A median, since a model that has converged can still have spikes.
        assert np.median(run.losses[len(turns) // 2 :]) < np.mean(run.losses[:3]), key

    seconds = {key: run.seconds for key, run in runs.items()}
    race.note(training={"replaced": None, **seconds, "steps": steps, "loader": name})
    if judged:
        excess = 100 * (seconds["ours"] / seconds["beforehand"] - 1)
        race.record("time over batches made beforehand", excess, at_most=5, unit="%")


def trainer(example, make_model, learning_rate):
    def make():
        model = make_model()
        optimiser = torch.optim.Adam(model.parameters(), lr=learning_rate)
        return partial(example.train_epoch, model, optimiser)

    return make


@pytest.fixture
def table(reference):
    return read_census(reference / "data/tabular/adult.csv.gz")


def test_training_census(race, table):
    columns = table._asdict()
    dataset = data.StackDataset(**{name: torch.from_numpy(each) for name, each in columns.items()})
    compare(
        race,
        trainer(census, partial(census.Classifier, table), 3e-3),
        lambda: bl.Loader(columns, bl.Shuffled(census.BATCH_SIZE), to="torch"),
        lambda: data.DataLoader(dataset, census.BATCH_SIZE, shuffle=True),
        epochs=8,
        name="torch DataLoader",
    )


def test_training_wide_deep(race, table):
    columns = wide_deep.prepare(table, "binary")
    original = load_original("wide_deep").WideDeepLoader

    def make_trainer():
        model = wide_deep.WideAndDeep(columns, "binary")
        model.schedules.clear()  # which would step after each turn, as if it were an epoch
        return model.fit_epoch

    def loader(kind, dataset):
        generator = torch.Generator().manual_seed(0)  # of its own, or it would shift the dropout
        return kind(dataset(columns), wide_deep.BATCH_SIZE, shuffle=True, generator=generator)

    compare(
        race,
        make_trainer,
        partial(loader, DataLoader, WideDeepLoader),
        partial(loader, data.DataLoader, original),
        epochs=3,
        name="the original in torch DataLoader",
    )


@pytest.mark.parametrize(
    "options", [{}, {"gveg_name": "left out"}], ids=["every label", "used labels"]
)
def test_training_deepks(race, reference, options):
    paths = sorted(map(str, reference.glob("data/deepks/water_cluster/*")))
    fitted = deepks_energy.statistics(deepks.GroupReader(paths, 16))
    compare(
        race,
        trainer(deepks_energy, partial(deepks_energy.Correction, *fitted), 1e-4),
        partial(deepks.GroupReader, paths, 16, **options),
        partial(load_original("deepks_reader").GroupReader, paths, 16, **options),
        epochs=300,
        name="the original",
    )


class Windows(data.Dataset):
    """A text cut across lanes, step after step."""

    def __init__(self, tokens):
        self.tokens = torch.from_numpy(tokens)
        self.steps = -(-len(tokens) // (char_lstm.LANES * char_lstm.WINDOW))
        self.stretch = (len(tokens) - 1 - self.steps * char_lstm.WINDOW) // (char_lstm.LANES - 1)

    def __len__(self):
        return self.steps * char_lstm.LANES

    def __getitem__(self, number):
        step, lane = divmod(number, char_lstm.LANES)
        first = lane * self.stretch + step * char_lstm.WINDOW
        window = self.tokens[first : first + char_lstm.WINDOW + 1]
        return {"text": window[:-1], "next": window[1:], "reset": step == 0}


def test_training_lstm(race, reference):
    tokens = char_lstm.read_tokens(reference / "data/text/shakespeare.txt")
    compare(
        race,
        trainer(char_lstm, char_lstm.CharModel, 5e-3),
        partial(char_lstm.make_loader, tokens),
        lambda: data.DataLoader(Windows(tokens), char_lstm.LANES),
        epochs=3,
        name="torch DataLoader",
    )


class PygBatches:
    """PyG's batches of the given rows, under the example's keys."""

    def __init__(self, graphs, labels, rows):
        from torch_geometric.data import Data
        from torch_geometric.loader import DataLoader

        dataset = [
            Data(
                torch.from_numpy(graph["nodes"]),
                torch.from_numpy(np.stack([graph["senders"], graph["receivers"]])),
                torch.from_numpy(graph["edges"]),
                torch.tensor([label]),
                u=torch.from_numpy(graph["globals"][None]),
                edge_count=len(graph["edges"]),
            )
            for graph, label in zip(graphs, labels, strict=True)
        ]
        self._loader = DataLoader(dataset, batch_sampler=rows)

    def __iter__(self):
        for batch in self._loader:
            fields = {"nodes": batch.x, "edges": batch.edge_attr, "globals": batch.u}
            fields["senders"], fields["receivers"] = batch.edge_index
            fields["n_node"], fields["n_edge"] = batch.ptr.diff(), batch.edge_count
            yield {"label": batch.y, **{f"graph_{key}": each for key, each in fields.items()}}


def test_training_graphs(race, reference):
    graphs, labels = graph_network.read_molecules(reference / "data/graphs/MUTAG")

    def ours(**options):
        columns = {"graph": bl.Graphs.from_list(graphs), "label": labels}
        return bl.Loader(columns, bl.Budget(max_nodes=256), to="torch", **options)

    rows = [batch["index"].tolist() for batch in ours(index=True)]
    compare(
        race,
        trainer(graph_network, partial(graph_network.classifier_for, graphs[0]), 1e-3),
        ours,
        partial(PygBatches, graphs, labels, rows),
        epochs=40,
        name="PyG",
    )


class Renamed:
    """Batches of `[images, labels]` as the watermark example takes them."""

    def __init__(self, epoch):
        self._epoch = epoch

    def __iter__(self):
        return ({"image": batch[0]} for batch in self._epoch())


def compare_watermarks(race, make_images, make_peer, name, **options):
    def make_trainer():
        network = watermark.Network()
        return lambda batches: network.train_epoch(batches)["message"].avg

    def ours():
        return bl.Loader({"image": make_images()}, bl.Shuffled(watermark.BATCH_SIZE), to="torch")

    compare(race, make_trainer, ours, lambda: Renamed(make_peer()), epochs=60, name=name, **options)


def test_training_jpeg_files(race, reference):
    folder = reference / "data/images/coco"
    images = partial(watermark.photos, str(folder), "train", 128)
    peer = partial(image_folder, folder / "train", workers=0)
    compare_watermarks(race, images, peer, "ImageFolder", judged=False)


def test_training_image_array(race):
    images = watermark.photos(None, "train", 128)
    peer = partial(transformed_array, watermark.made_up_pictures(), workers=0)
    compare_watermarks(race, lambda: images, peer, "torchvision in torch DataLoader")
