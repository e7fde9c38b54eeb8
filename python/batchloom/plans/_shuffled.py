from batchloom import _core
from batchloom._arguments import flag, integer
from batchloom.plans._plan import Binding, Outline, Plan


class Shuffled(Plan):
    """Every row once an epoch, in a new order each epoch.

    The last batch is shorter, or left out with `drop_last`. The order takes no memory and no time
    to prepare, however many rows there are.
    """

    def __init__(self, batch_size: int, *, drop_last: bool = False) -> None:
        self.batch_size = integer("batch_size", batch_size, minimum=1)
        self.drop_last = flag("drop_last", drop_last)

    def _bind(self, outline: Outline) -> Binding:
        order = _core.Shuffled(outline.rows)
        return Binding(_core.FixedBatches(order, self.batch_size, self.drop_last))
