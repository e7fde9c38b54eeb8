from batchloom import _core
from batchloom._schema.sizes import DataSizes
from batchloom._util.checks import flag, integer
from batchloom.plans._plan import BoundPlan, Plan


class Sequential(Plan):
    """Every row, in order. The last batch is shorter, or left out with `drop_last`."""

    def __init__(self, batch_size: int, *, drop_last: bool = False) -> None:
        self.batch_size = integer("batch_size", batch_size, minimum=1)
        self.drop_last = flag("drop_last", drop_last)

    def _bind(self, data_sizes: DataSizes) -> BoundPlan:
        order = _core.Sequential(data_sizes.rows)
        return BoundPlan(_core.FixedBatches(order, self.batch_size, self.drop_last))
