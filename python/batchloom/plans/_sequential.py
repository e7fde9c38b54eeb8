from batchloom import _core
from batchloom._schema.sizes import DataSizes
from batchloom._util.checks import flag, integer
from batchloom.plans._plan import BoundPlan, Plan


class Sequential(Plan):
    """Every row, in order.

    Args:
        batch_size: The rows in a batch.
        drop_last: Whether to leave out the last batch if it is short.

    Example:
        >>> [batch["x"] for batch in bl.Loader({"x": np.arange(5)}, bl.Sequential(2))]
        [array([0, 1]), array([2, 3]), array([4])]
    """

    def __init__(self, batch_size: int, *, drop_last: bool = False) -> None:
        self.batch_size = integer("batch_size", batch_size, minimum=1)
        self.drop_last = flag("drop_last", drop_last)

    def _bind(self, data_sizes: DataSizes) -> BoundPlan:
        order = _core.Sequential(data_sizes.rows)
        return BoundPlan(_core.FixedBatches(order, self.batch_size, self.drop_last))
