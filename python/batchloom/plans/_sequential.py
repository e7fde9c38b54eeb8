from batchloom import _core
from batchloom._arguments import flag, integer
from batchloom._outline import Outline
from batchloom.plans._plan import Binding, Plan


class Sequential(Plan):
    """Every row, in order. The last batch is shorter, or left out with `drop_last`."""

    def __init__(self, batch_size: int, *, drop_last: bool = False) -> None:
        self.batch_size = integer("batch_size", batch_size, minimum=1)
        self.drop_last = flag("drop_last", drop_last)

    def _bind(self, outline: Outline) -> Binding:
        order = _core.Sequential(outline.rows)
        return Binding(_core.FixedBatches(order, self.batch_size, self.drop_last))
