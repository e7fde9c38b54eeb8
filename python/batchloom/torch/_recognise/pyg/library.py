"""What both stages assume of PyG's own code, and of how it lays a graph out."""

import weakref
from functools import partial
from operator import attrgetter
from typing import Any

import torch_geometric

from batchloom._arrays.keepalive import ChangeCheck
from batchloom._util.origins import is_defined_in
from batchloom.torch._recognise.recognition import Recognition
from batchloom.torch._recognise.spec import Unsupported

_FUNCTIONS = (
    "loader.dataloader.Collater.__call__",
    "data.Batch.from_data_list",
    "data.batch.collate",
    "data.collate._collate",
    "data.in_memory_dataset.separate",
    "data.Data.__inc__",
    "data.Data.__cat_dim__",
    "data.Data.num_nodes.fget",
    "data.storage.GlobalStorage.num_nodes.fget",
)


def watch_pyg(recognition: Recognition) -> None:
    version = torch_geometric.__version__
    if not (2, 5) <= tuple(map(int, version.split(".")[:2])) < (3, 0):
        raise Unsupported(f"torch_geometric is at version {version}, and not from 2.5 to 2.x")
    for name in _FUNCTIONS:
        function: Any = torch_geometric
        for step in name.split("."):
            function = getattr(function, step, None)
        if not is_defined_in(function, "torch_geometric"):
            raise Unsupported(f"torch_geometric.{name.removesuffix('.fget')} has been replaced")
    read = partial(attrgetter(*_FUNCTIONS), torch_geometric)
    recognition.checks.append(ChangeCheck.of(read, by_value=True))


def graph_like(empty: Any, attributes: dict[str, Any], **private: Any) -> Any:
    """A `Data` or a `Batch` with these attributes, in a fraction of its constructor's time."""
    graph, store = object.__new__(type(empty)), object.__new__(type(empty._store))
    vars(graph).update(vars(empty), _store=store)
    vars(store).update(_mapping=attributes, _parent=weakref.ref(graph), **private)
    return graph
