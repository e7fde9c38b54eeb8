"""PyG's loader under our stages, beside PyG's own."""

import warnings

import numpy as np
import pytest

torch = pytest.importorskip("torch")
with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    pytest.importorskip("torch_geometric")
from torch.utils.data import Subset
from torch_geometric import EdgeIndex, loader
from torch_geometric.data import Batch, Data, HeteroData, InMemoryDataset

import batchloom.torch
from batchloom.compat.pyg import DataLoader
from batchloom.torch._check import Verdict
from batchloom.torch._fast_path import FastPath
from batchloom.torch._tensor_reader import TENSORS

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # PyG's, about odd graphs


def graph(seed, **more):
    random = torch.Generator().manual_seed(seed)
    nodes, edges = seed % 5, seed % 5 and seed % 7
    return Data(
        x=torch.rand(nodes, 3, generator=random),
        edge_index=torch.randint(max(nodes, 1), (2, edges), generator=random),
        edge_attr=torch.rand(edges, generator=random).double(),
        y=torch.tensor([seed]),
        **more,
    )


def rich(seed):
    corners = torch.zeros(3, seed % 5, dtype=torch.long)
    return graph(
        seed,
        face=corners,
        name=f"g{seed}",
        energy=seed / 2,
        kind=seed,
        scalar=torch.tensor(1.5),
        num_nodes=seed % 5,
    )


def in_memory(graphs, transform=None):
    dataset = InMemoryDataset(transform=transform)
    dataset.data, dataset.slices = InMemoryDataset.collate(graphs)
    return dataset


def odd(seed):
    """With other layouts and dtypes, and with attributes that only PyG's own code joins."""
    nodes = seed % 4 + 1
    return Data(
        flag=seed % 2 == 0,
        pos=torch.arange(nodes * 6.0).view(6, nodes).t()[:, ::2].half(),
        edge_index=torch.arange(2 * seed, dtype=torch.int32).view(-1, 2).t() % nodes,
        cube_index=torch.arange(6 * nodes).view(2, 3, nodes),
        root_index=torch.tensor(seed % nodes),
        leaf_index=seed % nodes,
        narrow_index=torch.zeros(2, dtype=torch.int16),
        mask=torch.tensor(seed % 3 == 0).expand(nodes),
        image=torch.full((1, 3, 2, 2), seed),
        last=torch.full((1, 3, 2, 2), seed).contiguous(memory_format=torch.channels_last),
        wide=torch.full((nodes,), 1j * seed, dtype=torch.complex128),
        promoted=torch.ones(1, dtype=torch.float64 if seed % 2 else torch.int8),
        group_batch=torch.arange(nodes),
        nested={"part_index": torch.zeros(2, dtype=torch.long)},
        listed=[torch.ones(seed)],
        array=np.arange(nodes),
        ptr=torch.zeros(2),
    )


def plain(value):
    """Everything that a program can see of it, in a form that `==` compares."""
    if isinstance(value, (Data, HeteroData)):
        stores = [{**vars(store), "_parent": store._parent() is value} for store in value.stores]
        separable = isinstance(value, Batch) and "adj" not in value  # PyG fails on a sparse one
        parts = value.to_data_list() if separable else None
        return type(value), sorted(vars(value)), plain(stores), plain(parts)
    if isinstance(value, torch.Tensor):
        if value.layout != torch.strided:
            return value.layout, plain(value.to_dense())
        return type(value), value.dtype, value.shape, value.stride(), value.tolist()
    if isinstance(value, dict):
        return [(key, plain(each)) for key, each in value.items()]
    return list(map(plain, value)) if type(value) is list else (type(value), repr(value))


def epochs(kind, dataset, **options):
    torch.manual_seed(0)
    batches = kind(dataset, **{"batch_size": 4, "shuffle": True, **options})
    return [plain(batch) for _ in range(2) for batch in batches], torch.rand(1).item(), batches


def compare(make, said="C++ gather", **options):
    *ours, batches = epochs(DataLoader, make(), **options)
    assert ours == list(epochs(loader.DataLoader, make(), **options)[:2])
    for explanation in (FastPath.of(batches).explanation, batches.explain()):
        assert said in explanation if TENSORS.works else "before 2.10" in explanation


def listed(make=graph):
    return [make(seed) for seed in range(11)]


WRAPS = {
    "list": list,
    "in memory": in_memory,
    "sliced": lambda graphs: in_memory(graphs)[2:9],
    "subset": lambda graphs: Subset(tuple(graphs), range(9)),
    "subsets": lambda graphs: Subset(Subset(in_memory(graphs), torch.arange(2, 9)), [5, -1, 0]),
}


@pytest.mark.parametrize("make", [graph, rich])
@pytest.mark.parametrize("wrap", WRAPS.values(), ids=WRAPS)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"batch_size": 1},
        {"follow_batch": ["edge_index", "x", "name", "kind"], "exclude_keys": ["y"]},
        {"exclude_keys": ["x"], "drop_last": True},
    ],
)
def test_the_same_batches(make, wrap, options):
    compare(lambda: wrap(listed(make)), **options)


@pytest.mark.parametrize("wrap", [list, in_memory])
def test_every_kind_of_attribute(wrap):
    compare(lambda: wrap(listed(odd)), follow_batch=["cube_index", "array"])


@pytest.mark.parametrize(
    "make",
    [
        lambda n: Data(node_kind=torch.ones(n), edge_index=torch.zeros(2, n, dtype=torch.long)),
        lambda n: graph(n, num_nodes=9),
        lambda n: Data(x=torch.ones(2, 1), adj=torch.eye(2).to_sparse()),
        lambda n: Data(x=torch.ones(2, 1), edge_index=EdgeIndex(torch.tensor([[0], [1]]))),
        lambda n: graph(n, weight=torch.ones(2, requires_grad=True)),
    ],
)
def test_other_graphs(make):
    compare(lambda: listed(make))


def flipped(data):
    data.y = data.y * (-1 if torch.rand(1) < 0.5 else 1)
    return data


def test_a_transform_runs_and_its_graphs_are_collated_natively():
    compare(lambda: in_memory(listed(), flipped), "has a transform; C++ collates them")


@pytest.mark.parametrize("persistent", [False, True])
def test_workers(persistent):
    compare(lambda: in_memory(listed(rich)), num_workers=2, persistent_workers=persistent)


def test_pygs_own_loader_under_install():
    expected = epochs(loader.DataLoader, listed(rich))[:2]
    batchloom.torch.install()
    try:
        *found, batches = epochs(loader.DataLoader, listed(rich))
    finally:
        batchloom.torch.uninstall()
    assert found == list(expected)
    assert FastPath.of(batches).explanation.startswith("C++ gather") == TENSORS.works


@pytest.mark.skipif(not TENSORS.works, reason="this torch leaves the work to PyG")
def test_as_stock():
    stock = DataLoader(listed(), 4).as_stock()
    assert plain(list(stock)) == plain(list(loader.DataLoader(listed(), 4)))


def each(edit):
    return lambda graphs, _: [edit(one) for one in graphs]


def through_numpy(one):
    one.x.numpy()[:] = 7


LIST_EDITS = {
    "new labels": each(lambda one: setattr(one, "y", one.y + 100)),
    "in place": each(lambda one: one.y.add_(100)),
    "through NumPy": each(through_numpy),
    "resized": each(lambda one: one.y.resize_(2).fill_(3)),
    "added": each(lambda one: setattr(one, "z", torch.ones(1))),
    "removed": each(lambda one: delattr(one, "edge_attr")),
    "reordered in one": lambda graphs, _: setattr(graphs[6], "x", graphs[6].pop("x") + 1),
    "stated nodes": each(lambda one: setattr(one, "num_nodes", 9)),
    "replaced": lambda graphs, _: graphs.reverse(),
    "excluded": lambda _, batches: setattr(batches.collate_fn, "exclude_keys", ["y"]),
}
IN_MEMORY_EDITS = {
    "in place": lambda dataset, _: dataset._data.y.add_(100),
    "behind the cache": lambda dataset, _: setattr(dataset._data, "y", dataset._data.y + 100),
    "through data": lambda dataset, _: setattr(dataset.data, "y", dataset._data.y + 100),
    "new data": lambda dataset, _: setattr(dataset, "data", dataset._data.clone().apply(abs_plus)),
    "the cache": lambda dataset, _: setattr(dataset, "_data_list", listed()[::-1]),
    "indices": lambda dataset, _: setattr(dataset, "_indices", [3] * 11),
    "transform": lambda dataset, _: setattr(dataset, "transform", flipped),
    "get": lambda dataset, _: setattr(dataset, "get", lambda _: graph(1)),
}
EDITS = {
    **{f"list, {name}": (list, edit) for name, edit in LIST_EDITS.items()},
    **{f"in memory, {name}": (in_memory, edit) for name, edit in IN_MEMORY_EDITS.items()},
    "subset": (lambda graphs: Subset(graphs, [*range(11)]), lambda own, _: own.indices.reverse()),
}


def abs_plus(values):
    return values.abs() + 1


@pytest.mark.parametrize(("wrap", "edit"), EDITS.values(), ids=EDITS)
def test_an_edit_arrives_as_under_pyg(wrap, edit):
    def run(kind, edit):
        torch.manual_seed(0)
        batches = kind(dataset := wrap(listed()), 4)
        if kind is DataLoader:
            batches.explain()
        iterator = iter(batches)
        first = next(iterator)
        edit(dataset, batches)
        return plain([first, *iterator, *batches])

    expected = run(loader.DataLoader, edit)
    assert expected != run(loader.DataLoader, lambda *_: None)
    assert run(DataLoader, edit) == expected


def test_a_replaced_method_is_followed(monkeypatch):
    batches = DataLoader(listed(), 4)
    iterator = iter(batches)
    next(iterator)
    monkeypatch.setattr(Data, "__inc__", lambda *_: 100)
    assert plain(list(iterator)) == plain(list(loader.DataLoader(listed(), 4))[1:])
    assert "Data.__inc__ has been replaced" in batches.explain()


def test_a_batch_shares_no_memory_with_the_graphs_or_within_itself():
    graphs = listed()
    (batch,) = DataLoader(graphs[3:4], follow_batch=["x"])
    for _, values in batch:
        values.fill_(-1)
    assert plain(graphs) == plain(listed())
    assert batch._slice_dict["x"].tolist() == [0, 3]


class Pair(Data):
    def __inc__(self, key, *rest):
        return 100


def hetero(seed):
    data = HeteroData()
    data["atom"].x = torch.full((2, 1), seed)
    return data


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (hetero, "is a HeteroData"),
        (lambda n: Pair(x=torch.ones(n, 1)), "is a Pair"),
        (lambda n: Data(edge_index=torch.tensor([[0], [n]])), "no x, pos or num_nodes"),
        (lambda n: Data(x=np.ones((n, 1))), "'x' are not dense tensors"),
    ],
)
def test_anything_else_takes_pygs_path(make, reason):
    before = DataLoader(listed(make)).explain()
    assert before.startswith("torch's own path")
    assert reason in before or not TENSORS.works
    compare(lambda: listed(make), reason)


@pytest.mark.parametrize(
    ("second", "indices"),
    [
        (Data(x=torch.ones(1, 2)), [0, 1]),
        (Data(x=torch.ones(1, 1, 1)), [0, 1]),
        (Data(pos=torch.ones(1, 1)), [0, 1]),
        (None, [0, 1]),
        (None, [0, 2]),
    ],
)
def test_errors_are_pygs(second, indices):
    errors = []
    for kind in (DataLoader, loader.DataLoader):
        with pytest.raises((RuntimeError, LookupError, AttributeError)) as caught:
            list(kind([Data(x=torch.ones(1, 1)), second], batch_sampler=[[0], indices]))
        errors.append(repr(caught.value))
    assert errors[0] == errors[1]


@pytest.mark.skipif(not TENSORS.works, reason="this torch leaves the work to PyG")
def test_the_check_compares_the_slices_too():
    batches = DataLoader(in_memory(listed()), 4)
    verdict = FastPath.of(batches).verdict = Verdict(3, lambda: None)
    list(batches)
    assert (verdict.equal, verdict.difference) == (3, None)
    iterator = iter(batches)
    stage = iterator._dataset_fetcher.stages.collate
    right = stage._collate

    def wrong(graphs):
        batch = right(graphs)
        batch._inc_dict["y"] += 1
        return batch

    stage._collate = wrong
    next(iterator)
    assert "['_inc_dict']['y'] has other values" in verdict.difference
