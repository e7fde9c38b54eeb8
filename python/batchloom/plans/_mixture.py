import numpy as np
from numpy.typing import ArrayLike

from batchloom import _core
from batchloom._schema.sizes import DataSizes
from batchloom._util.checks import flag, integer, optional_integer
from batchloom.plans._checks import checked_weights
from batchloom.plans._plan import BoundPlan, Plan


class Mixture(Plan):
    """Rows from the parts of a `Concat`, each part in proportion to its weight.

    Each part has its own shuffled queue, which runs on across epochs: no row comes again before all
    rows of its part have come.

    Args:
        weights: One for each part: its share of the draws, whatever its size.
        num_samples: Rows an epoch. The default is the number of rows in all parts.
        mixed: Whether a batch mixes parts. If not, each batch comes from one.
    """

    def __init__(
        self,
        batch_size: int,
        weights: ArrayLike,
        *,
        num_samples: int | None = None,
        mixed: bool = True,
    ) -> None:
        self.batch_size = integer("batch_size", batch_size, minimum=1)
        self.weights = checked_weights(weights)
        self.num_samples = optional_integer("num_samples", num_samples)
        self.mixed = flag("mixed", mixed)

    def _bind(self, data_sizes: DataSizes) -> BoundPlan:
        sizes = np.array(_common_part_sizes(data_sizes), np.int64)
        if len(sizes) != len(self.weights):
            raise ValueError(
                f"Mixture needs one weight a part, but has {len(self.weights):,} weights "
                f"for {len(sizes):,} parts"
            )
        draws = data_sizes.rows if self.num_samples is None else self.num_samples
        starved = np.flatnonzero((sizes == 0) & (self.weights > 0))
        if draws and starved.size:
            raise ValueError(
                f"part {starved[0]} has no rows, so its weight must be 0, "
                f"not {self.weights[starved[0]]}"
            )
        native: _core.Plan
        if self.mixed:
            order = _core.MixedRows(sizes, self.weights, draws)
            native = _core.FixedBatches(order, self.batch_size, False)
        else:
            native = _core.MixedBatches(sizes, self.weights, draws, self.batch_size)
        return BoundPlan(native, inputs=(sizes,))


def _common_part_sizes(data_sizes: DataSizes) -> list[int]:
    if not data_sizes.part_sizes:
        raise TypeError("Mixture draws from the parts of a Concat, but no column is a Concat")
    first, sizes = next(iter(data_sizes.part_sizes.items()))
    for name, others in data_sizes.part_sizes.items():
        if others != sizes:
            raise ValueError(
                f"Mixture needs all Concat columns cut alike, but the parts of {first!r} have "
                f"{sizes} rows and those of {name!r} have {others}"
            )
    return sizes
