import numpy as np
from numpy.typing import ArrayLike

from batchloom import _core
from batchloom._schema.sizes import DataSizes
from batchloom._util.checks import flag, integer, optional_integer
from batchloom.plans._checks import checked_weights
from batchloom.plans._plan import BoundPlan, Plan, Traits


class Weighted(Plan):
    """Rows drawn at random, in proportion to their weights.

    Args:
        batch_size: The rows in a batch.
        weights: One for each row. They need not sum to one, and a row of weight zero never comes.
        num_samples: The draws in an epoch. The default is the number of rows.
        replacement: Whether a row may come more than once in an epoch. If not, each draw is by
            weight among the rows that are left.

    Example:
        >>> plan = bl.Weighted(8, [3, 0, 1], num_samples=8)
        >>> next(iter(bl.Loader({"x": [10, 20, 30]}, plan)))["x"].tolist()
        [30, 10, 10, 30, 10, 30, 30, 10]
    """

    def __init__(
        self,
        batch_size: int,
        weights: ArrayLike,
        *,
        num_samples: int | None = None,
        replacement: bool = True,
    ) -> None:
        self.batch_size = integer("batch_size", batch_size, minimum=1)
        self.weights = checked_weights(weights)
        self.num_samples = optional_integer("num_samples", num_samples)
        self.replacement = flag("replacement", replacement)

        drawable = int(np.count_nonzero(self.weights))
        if self._draws > drawable and not self.replacement:
            raise ValueError(
                f"cannot draw {self._draws:,} rows without replacement when only {drawable:,} "
                "have a positive weight; lower num_samples"
            )
        if self._draws and not drawable:
            raise ValueError(f"cannot draw num_samples={self._draws:,} from no rows")

    @property
    def _draws(self) -> int:
        return len(self.weights) if self.num_samples is None else self.num_samples

    def _traits(self) -> Traits:
        return Traits(
            batch_size=self.batch_size,
            weighs_rows=True,
            slow_epochs_from=None if self.replacement else 1,
        )

    def _bind(self, data_sizes: DataSizes) -> BoundPlan:
        if len(self.weights) != data_sizes.rows:
            raise ValueError(
                f"Weighted needs one weight a row, but has {len(self.weights):,} weights "
                f"for {data_sizes.rows:,} rows"
            )
        order = _core.WeightedDraws if self.replacement else _core.WeightedShuffle
        return BoundPlan(
            _core.FixedBatches(order(self.weights, self._draws), self.batch_size, False)
        )
