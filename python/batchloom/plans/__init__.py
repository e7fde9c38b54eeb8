"""Plans: which rows make each batch."""

from batchloom.plans._batches import Batches
from batchloom.plans._buckets import Buckets
from batchloom.plans._budget import Budget
from batchloom.plans._by_shard import ByShard
from batchloom.plans._chunks import Chunks
from batchloom.plans._grouped import Grouped
from batchloom.plans._lanes import Lanes
from batchloom.plans._mixture import Mixture
from batchloom.plans._packed import Packed
from batchloom.plans._sequential import Sequential
from batchloom.plans._shuffled import Shuffled
from batchloom.plans._weighted import Weighted
from batchloom.plans._windows import Windows

__all__ = [
    "Batches",
    "Buckets",
    "Budget",
    "ByShard",
    "Chunks",
    "Grouped",
    "Lanes",
    "Mixture",
    "Packed",
    "Sequential",
    "Shuffled",
    "Weighted",
    "Windows",
]
