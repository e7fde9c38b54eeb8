"""PyTorch Geometric's loader, over the graphs as they are at each batch.

Nothing is kept of a graph, so no edit can be missed. Import this only once PyG has been imported.
"""

from typing import Any

from batchloom.torch._recognise.pyg.collate import GraphCollate
from batchloom.torch._recognise.pyg.in_memory import GraphsInMemory
from batchloom.torch._stage import Stages


def stages_for(dataset: Any, collater: Any) -> Stages:
    graphs = GraphsInMemory(dataset)
    return Stages(graphs, GraphCollate(collater, graphs.example))
