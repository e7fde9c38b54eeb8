import warnings

import pytest

from support import assert_same

torch = pytest.importorskip("torch")
with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    pytest.importorskip("torch_geometric")
from torch_geometric import loader
from torch_geometric.data import Batch, Data, HeteroData, InMemoryDataset

from batchloom.compat.pyg import DataLoader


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


def contents(kind, dataset, **options):
    torch.manual_seed(0)
    batches = [batch for each in [kind(dataset, 4, shuffle=True, **options)] * 2 for batch in each]
    assert all(isinstance(batch, Batch) for batch in batches)
    return [
        [
            (
                type(b),
                b.to_dict(),
                b.num_graphs,
                b.num_nodes,
                b._slice_dict,
                b._inc_dict,
                [g.to_dict() for g in b.to_data_list()],
            )
            for b in batches
        ],
        torch.rand(1),
    ]


@pytest.mark.parametrize("make", [graph, rich])
@pytest.mark.parametrize(
    "wrap",
    [
        list,
        lambda graphs: in_memory(graphs)[3:20],
        lambda graphs: torch.utils.data.Subset(graphs, range(9)),
    ],
)
@pytest.mark.parametrize(
    "options", [{}, {"follow_batch": ["edge_attr"], "exclude_keys": ["y"], "drop_last": True}]
)
def test_the_same_batches(make, wrap, options):
    dataset = wrap([make(seed) for seed in range(23)])
    assert DataLoader(dataset, **options).explain().startswith("C++ gather")
    assert_same(
        contents(DataLoader, dataset, **options), contents(loader.DataLoader, dataset, **options)
    )


def test_other_graphs_in_the_same_dataset_are_seen():
    graphs = [graph(seed) for seed in range(4)]
    subset = torch.utils.data.Subset(graphs, [0, 1])
    batches = DataLoader(subset, 2)
    seen = [next(iter(batches)).y.tolist()]
    subset.indices[:] = [2, 3]
    seen.append(next(iter(batches)).y.tolist())
    graphs.reverse()
    assert [*seen, next(iter(batches)).y.tolist()] == [[0, 1], [2, 3], [1, 0]]


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_sparse_attribute_takes_pygs_path():
    batches = DataLoader([Data(x=torch.ones(2, 1), adj=torch.eye(2).to_sparse_csr())] * 2, 2)
    assert next(iter(batches)).adj.shape == (4, 4)


def hetero(seed):
    data = HeteroData()
    data["atom"].x = torch.full((2, 1), seed)
    return data


@pytest.mark.parametrize(
    ("dataset", "reason"),
    [
        (
            in_memory([graph(n) for n in range(9)], lambda data: data.update({"y": -data.y})),
            "transform",
        ),
        ([graph(n, words=["a"]) for n in range(9)], "'words' is not a plain tensor"),
        ([graph(n, row_index=torch.tensor([99])) for n in range(9)], "has the index 99"),
        ([hetero(n) for n in range(9)], "plain Data"),
    ],
)
def test_anything_else_takes_pygs_path(dataset, reason):
    assert reason in DataLoader(dataset).explain()
    found, expected = (
        [b.to_dict() for b in kind(dataset, 4)] for kind in (DataLoader, loader.DataLoader)
    )
    assert_same(found, expected)
