import numpy as np

from batchloom import _core
from batchloom._schema.sizes import DataSizes
from batchloom._util.checks import choice, flag, optional_integer
from batchloom._util.limits import MAX_COUNT
from batchloom.plans._plan import BoundPlan, Plan, Traits


class Budget(Plan):
    """Batches of graphs within all the limits at once, each graph once an epoch.

    The column's `pad_to` is a limit too.

    Args:
        max_nodes: The most nodes in a batch.
        max_edges: The most edges in a batch.
        max_graphs: The most graphs in a batch.
        shuffle: Whether batches are packed nearly full, with other members each epoch. If not,
            graphs come in order and a batch ends at the first that does not fit.
        by: The column that the limits are on, if several hold graphs.

    Example:
        >>> graphs = bl.Graphs(n_node=[2, 3, 4], n_edge=[1, 0, 0], senders=[0], receivers=[1])
        >>> loader = bl.Loader({"g": graphs}, bl.Budget(max_nodes=5, shuffle=False))
        >>> [batch["g_n_node"].tolist() for batch in loader]
        [[2, 3], [4]]
    """

    def __init__(
        self,
        *,
        max_nodes: int | None = None,
        max_edges: int | None = None,
        max_graphs: int | None = None,
        shuffle: bool = True,
        by: str | None = None,
    ) -> None:
        self.max_nodes = optional_integer("max_nodes", max_nodes, minimum=1)
        self.max_edges = optional_integer("max_edges", max_edges, minimum=1)
        self.max_graphs = optional_integer("max_graphs", max_graphs, minimum=1)
        self.shuffle = flag("shuffle", shuffle)
        self.by = by

    def _traits(self) -> Traits:
        return Traits(whole_rows=False, slow_epochs_from=1 if self.shuffle else None)

    def _bind(self, data_sizes: DataSizes) -> BoundPlan:
        names = list(data_sizes.graphs)
        if not names:
            raise TypeError("Budget batches graphs, but no column is a Graphs")
        unambiguous = self.by is None and len(names) == 1
        name = names[0] if unambiguous else choice("by, with these graph columns,", self.by, names)
        (nodes, edges), room = data_sizes.graphs[name].counts(), data_sizes.graphs[name].room
        given = (self.max_nodes, self.max_edges, self.max_graphs)
        if not (any(given) or room):
            raise ValueError("Budget needs at least one of max_nodes, max_edges and max_graphs")
        limits = [
            min(own or MAX_COUNT, spare)
            for own, spare in zip(given, room or [MAX_COUNT] * 3, strict=True)
        ]
        for what, counts, limit in (("nodes", nodes, limits[0]), ("edges", edges, limits[1])):
            if counts.max(initial=0) > limit:
                graph = int(np.argmax(counts > limit))
                raise ValueError(
                    f"graph {graph} of column {name!r} has {counts[graph]:,} {what}, "
                    f"which is over the budget of {limit:,}"
                )
        budgets = [((name, "node"), limits[0]), ((name, "edge"), limits[1])]
        return BoundPlan(
            _core.Budget(nodes, edges, limits, self.shuffle), inputs=(limits,), budgets=budgets
        )
