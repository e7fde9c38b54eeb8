"""Plans: which rows make each batch."""

from batchloom.plans._mixture import Mixture
from batchloom.plans._sequential import Sequential
from batchloom.plans._shuffled import Shuffled
from batchloom.plans._weighted import Weighted

__all__ = ["Mixture", "Sequential", "Shuffled", "Weighted"]
