"""Plans: which rows make each batch."""

from batchloom.plans._batches import Batches
from batchloom.plans._buckets import Buckets
from batchloom.plans._budget import Budget
from batchloom.plans._by_shard import ByShard
from batchloom.plans._checks import checked_weights
from batchloom.plans._chunks import Chunks
from batchloom.plans._grouped import Grouped
from batchloom.plans._lanes import Lanes
from batchloom.plans._lines import Batching, Lines, Mixing, Origin
from batchloom.plans._mixture import Mixture
from batchloom.plans._overlong import Overlong, split_into_windows
from batchloom.plans._packed import Packed
from batchloom.plans._parts import SPREAD
from batchloom.plans._permutation import Permutation
from batchloom.plans._plan import (
    BoundPlan,
    Plan,
    Traits,
    across_ranks,
    arguments_of,
    batching_plan,
    bind,
    checked_plan,
    identity_of,
    limits_of,
    traits_of,
    with_arguments,
)
from batchloom.plans._sequential import Sequential
from batchloom.plans._shuffled import Shuffled
from batchloom.plans._weighted import Weighted
from batchloom.plans._windows import Windows

__all__ = [
    "SPREAD",
    "Batches",
    "Batching",
    "BoundPlan",
    "Buckets",
    "Budget",
    "ByShard",
    "Chunks",
    "Grouped",
    "Lanes",
    "Lines",
    "Mixing",
    "Mixture",
    "Origin",
    "Overlong",
    "Packed",
    "Permutation",
    "Plan",
    "Sequential",
    "Shuffled",
    "Traits",
    "Weighted",
    "Windows",
    "across_ranks",
    "arguments_of",
    "batching_plan",
    "bind",
    "checked_plan",
    "checked_weights",
    "identity_of",
    "limits_of",
    "split_into_windows",
    "traits_of",
    "with_arguments",
]
