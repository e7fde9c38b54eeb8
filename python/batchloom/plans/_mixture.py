import math

from numpy.typing import ArrayLike

from batchloom import _core
from batchloom._schema.sizes import DataSizes
from batchloom._util.checks import flag, integer, optional_integer
from batchloom.plans._checks import checked_weights
from batchloom.plans._parts import SPREAD, parts_of
from batchloom.plans._plan import BoundPlan, Plan, Traits

_HAND = 64  # turns that are shuffled together: Mixer::kLargestHand
_COMMON_TURNS = 4  # in a hand; one more or less then hardly changes how often a part meets another


class Mixture(Plan):
    """Rows from the parts of a `Concat`, each part in proportion to its weight.

    Each part has its own shuffled queue, which runs on across epochs: no row comes again before all
    rows of its part have come. So a small part repeats while a large one is on its first round.
    Parts get their share to within a few rows in every 64, in a random order, and any two parts
    meet in a batch about as often as chance has it.

    Args:
        batch_size: The rows in a batch.
        weights: One for each part: its share of the draws, whatever its size.
        num_samples: The rows in an epoch. The default is the number of rows in all parts.
        mixed: Whether a batch mixes parts. If not, each batch comes from one part, and the weights
            share out batches.

    Example:
        >>> web, books = {"x": np.zeros(9000)}, {"x": np.ones(100)}
        >>> batch = next(iter(bl.Loader([web, books], bl.Mixture(64, [3, 1]))))
        >>> int(batch["x"].sum())  # a quarter of the batch is from the books
        16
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

    def _traits(self) -> Traits:
        return Traits(batch_size=self.batch_size, weighs_parts=True)

    def _bind(self, data_sizes: DataSizes) -> BoundPlan:
        parts = parts_of(data_sizes, self.weights, "Mixture")
        sizes = parts.sizes
        draws = data_sizes.rows if self.num_samples is None else self.num_samples
        reported = parts.for_report(sizes.tolist(), draws, "rows")

        def make(spread: str) -> _core.Plan:
            weights, batch_size = self.weights, self.batch_size
            if not self.mixed:
                return _core.MixedBatches(sizes, weights, draws, batch_size, spread)
            order = _core.BlendedRows(self._blend(draws, spread), sizes, True, None)
            return _core.FixedBatches(order, batch_size, False)

        return BoundPlan(make(self._spread(draws)), parts.inputs, parts=reported, remake=make)

    def _blend(self, draws: int, spread: str) -> _core.Blend:
        return _core.Blend(self.weights, draws, max(draws, 1), self.batch_size, spread, True, None)

    def _spread(self, draws: int) -> str:
        """How the parts take turns. They meet within a hand, or within a batch if that is larger.

        Evenly spaced turns hold the shares more tightly than scattered ones, and cost less. But
        they keep apart parts that a hand may lack.
        """
        reach = min(max(_HAND, self.batch_size), draws) if self.mixed else _HAND
        weights = self.weights[self.weights > 0]
        weights = weights / weights.max(initial=0)  # so that their sum cannot overflow
        all_common = reach * weights.min(initial=1) >= _COMMON_TURNS * math.fsum(weights)
        return "regular" if all_common or len(weights) <= 2 else SPREAD
