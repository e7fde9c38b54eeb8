"""What the plans that draw from the parts of a `Concat` have in common."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from batchloom._schema.sizes import Counts, DataSizes
from batchloom._util.checks import integer, optional_integer
from batchloom.plans._checks import checked_weights

SPREAD = "scattered"  # how the parts take turns: see order/mixer.h


class Parts(NamedTuple):
    sizes: Counts
    weights: NDArray[np.float64]
    named: bool  # by the user; otherwise all rows count as one part

    @property
    def inputs(self) -> tuple[object, ...]:
        """What the parts add to a fingerprint."""
        return (self.sizes,) if self.named else ()

    def for_report(self, entries: Sequence[int], draws: int, noun: str) -> list[tuple[int, int]]:
        """Each part's rows and entries. A part that has a weight must have `entries` too."""
        starved = np.flatnonzero((np.asarray(entries) == 0) & (self.weights > 0))
        if draws and starved.size and not self.named:
            raise ValueError(f"there are no {noun} to draw from, so num_batches must be 0 or None")
        if draws and starved.size:
            part = starved[0]
            raise ValueError(
                f"part {part} has no {noun if self.sizes[part] else 'rows'}, so its weight must "
                f"be 0, not {self.weights[part]}"
            )
        return list(zip(self.sizes.tolist(), entries, strict=True)) if self.named else []


def checked_mix(
    mix: ArrayLike | None, num_batches: object, batch_size: int = 1
) -> tuple[NDArray[np.float64] | None, int | None]:
    batches = optional_integer("num_batches", num_batches)
    integer("num_batches times batch_size", (batches or 0) * batch_size)
    return None if mix is None else checked_weights(mix, "mix"), batches


def parts_of(data_sizes: DataSizes, weights: NDArray[np.float64] | None, subject: str) -> Parts:
    """The data's parts with these weights. Errors call the plan or the argument `subject`."""
    if weights is None:
        return Parts(np.array([data_sizes.rows], np.int64), np.ones(1), named=False)
    if not data_sizes.part_sizes:
        raise TypeError(f"{subject} draws from the parts of a Concat, but no column is a Concat")
    first, sizes = next(iter(data_sizes.part_sizes.items()))
    for name, others in data_sizes.part_sizes.items():
        if others != sizes:
            raise ValueError(
                f"{subject} needs all Concat columns cut alike, but the parts of {first!r} have "
                f"{sizes!s:.80} rows and those of {name!r} have {others!s:.80}"
            )
    if len(sizes) != len(weights):
        raise ValueError(
            f"{subject} needs one weight a part, but has {len(weights):,} weights "
            f"for {len(sizes):,} parts"
        )
    return Parts(np.array(sizes, np.int64), weights, named=True)
