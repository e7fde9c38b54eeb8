from batchloom import _core
from batchloom._schema.sizes import DataSizes
from batchloom._util.checks import flag, integer, optional_integer
from batchloom.plans._plan import BoundPlan, Plan


class Shuffled(Plan):
    """Every row once an epoch, in a new order each epoch.

    The order takes no memory and no time to prepare, however many rows there are.

    Args:
        batch_size: The rows in a batch.
        drop_last: Whether to leave out the last batch if it is short.
        block: For data larger than memory. Blocks of this many consecutive rows come in random
            order, and the rows of every 16 blocks are shuffled together. A block of a few megabytes
            reads about as fast as the whole file in order.

    Example:
        >>> loader = bl.Loader({"x": np.arange(5)}, bl.Shuffled(3), seed=1)
        >>> [batch["x"].tolist() for batch in loader]
        [[1, 0, 3], [4, 2]]
        >>> [batch["x"].tolist() for batch in loader]  # the next epoch
        [[3, 2, 0], [4, 1]]
    """

    def __init__(
        self, batch_size: int, *, drop_last: bool = False, block: int | None = None
    ) -> None:
        self.batch_size = integer("batch_size", batch_size, minimum=1)
        self.drop_last = flag("drop_last", drop_last)
        self.block = optional_integer("block", block, minimum=1)

    def _bind(self, data_sizes: DataSizes) -> BoundPlan:
        rows = data_sizes.rows
        order = _core.BlockShuffled(rows, self.block) if self.block else _core.Shuffled(rows)
        return BoundPlan(_core.FixedBatches(order, self.batch_size, self.drop_last))
