"""The DeePKS, graph_nets and Wide & Deep drop-ins, beside the originals."""

from functools import partial

import numpy as np
import pytest
import torch

import wide_deep
from batchloom.compat import deepks, graph_nets
from batchloom.compat.widedeep import WideDeepLoader
from batchloom.torch import DataLoader
from census_data import read_census
from deepks_systems import write_system
from graphs import random_graph
from harness.race import OURS, Target
from originals import load_original
from support import assert_same


def same_as(expected):
    def check(name, batches):
        for batch, wanted in zip(batches, expected, strict=False):
            assert_same(batch, wanted)

    return check


@pytest.mark.gate
@pytest.mark.parametrize(
    ("batch_size", "group_batch", "times"), [(16, 1, 18), (1, 16, 80)], ids=["16-1", "1-16"]
)
def test_deepks(race, tmp_path, batch_size, group_batch, times):
    paths = [write_system(tmp_path / str(n), 300 * race.scale, 3, 18, seed=n) for n in range(3)]
    modules = {OURS: deepks, "original": load_original("deepks_reader")}

    def first_epoch(module):
        np.random.seed(0)
        return list(module.GroupReader(paths, batch_size, group_batch))

    expected = first_epoch(modules["original"])
    assert_same(first_epoch(deepks), expected)

    def check(name, batches):
        assert {batch["eig"].shape for batch in batches} == {(16, 3, 18)}, name

    race.run(
        {
            name: lambda m=module: m.GroupReader(paths, batch_size, group_batch).__iter__
            for name, module in modules.items()
        },
        batches=len(expected),
        check=check,
        targets=[Target(times, "original")],
    )


@pytest.mark.unscaled
@pytest.mark.filterwarnings("ignore")  # TensorFlow's, as graph_nets imports it
@pytest.mark.parametrize("graphs", [1, 40])
def test_data_dicts(race, graphs):
    utils_np = pytest.importorskip("graph_nets.utils_np")
    keys = ("nodes", "edges", "globals", "senders", "receivers")
    dicts = [{key: random_graph(5, 20, seed)[key] for key in keys} for seed in range(graphs)]
    expected = tuple(utils_np.data_dicts_to_graphs_tuple(dicts))

    def check(name, batches):
        for batch in batches:
            assert_same(tuple(batch), expected)

    race.run(
        {
            name: lambda m=module: partial(map, m.data_dicts_to_graphs_tuple, [dicts] * 100)
            for name, module in {OURS: graph_nets, "utils_np": utils_np}.items()
        },
        batches=100,
        check=check,
        targets=[Target(1, "utils_np")],
    )


@pytest.mark.gate
def test_wide_deep(race, reference):
    columns = wide_deep.prepare(read_census(reference / "data/tabular/adult.csv.gz"), "binary")
    columns = {name: np.concatenate([column] * race.scale) for name, column in columns.items()}

    def build(loader_kind, dataset_kind):
        generator = torch.Generator()
        loader = loader_kind(dataset_kind(columns), 64, shuffle=True, generator=generator)
        return lambda: (generator.manual_seed(0), loader)[1]

    original = partial(
        build, torch.utils.data.DataLoader, load_original("wide_deep").WideDeepLoader
    )
    expected = list(original()())
    builders = {OURS: partial(build, DataLoader, WideDeepLoader), "original": original}
    race.run(
        builders, batches=len(expected), check=same_as(expected), targets=[Target(30, "original")]
    )
