"""One row for each plan. test_every_plan.py holds all of them to the same promises."""

from typing import NamedTuple

import numpy as np

import batchloom as bl

ROWS = 103
_random = np.random.RandomState(0)  # whose stream NumPy never changes
FEATURES = _random.rand(ROWS, 5).astype(np.float32)
WEIGHTS = _random.rand(ROWS) + 0.1
PARTS = [40, 60]


class Case(NamedTuple):
    plan: object
    data: dict
    left_out: int | None = 0  # rows that an epoch lacks; None where rows may repeat
    random: bool = True


def _table(wrap=lambda column: column):
    return {"x": wrap(FEATURES), "row": wrap(np.arange(ROWS))}


_TABLE = _table()
_JOINED = _table(lambda column: bl.Concat(np.split(column, PARTS)))

CASES = {
    "sequential": Case(bl.Sequential(10), _TABLE, random=False),
    "sequential-drop": Case(bl.Sequential(10, drop_last=True), _TABLE, left_out=3, random=False),
    "shuffled": Case(bl.Shuffled(10), _TABLE),
    "shuffled-drop": Case(bl.Shuffled(10, drop_last=True), _JOINED, left_out=3),
    "shuffled-one-batch": Case(bl.Shuffled(1000), _TABLE),
    "weighted": Case(bl.Weighted(10, WEIGHTS, num_samples=150), _TABLE, left_out=None),
    "weighted-once": Case(bl.Weighted(10, WEIGHTS, replacement=False), _TABLE),
    "mixture": Case(bl.Mixture(10, [1, 5, 2]), _JOINED, left_out=None),
    "mixture-unmixed": Case(bl.Mixture(10, [1, 5, 2], mixed=False), _JOINED, left_out=None),
}
