"""The orders of earlier releases, in which a state that they stored finishes its epoch.

An order has the number of the state's version: 1 is that of 0.1, and 2 that of 0.2. But 0.2 marked
a state as version 1 wherever it had not changed the order, and so also for the plans that it added.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from batchloom import _core
from batchloom._util.checks import optional_integer

MIX_SPREAD = "spaced"  # under which 0.2 drew the parts of a `mix`; see order/mixer.h

_HAND = 64


class StoredEpoch(NamedTuple):
    """The epoch that a stored state has to finish."""

    order: int
    seed: int
    number: int
    world_size: int  # at which it began


def checked_order(value: object) -> int | None:
    return optional_integer("order", value, minimum=1, maximum=2)


def stored_order(
    epoch: StoredEpoch,
    kind: str,
    arguments: Mapping[str, Any],
    rows: int,
    remake: Callable[..., _core.Plan],
) -> _core.Plan:
    """The C++ plan that gave the epoch, for a plan of this class with these arguments."""
    if kind == "Mixture":
        spaced = epoch.order == 2 and _had_rare_parts(arguments, rows)
        return remake(spread="spaced" if spaced else "regular")
    if kind == "Packed":
        return remake(spread=MIX_SPREAD)
    drawn = any(arguments[name] is not None for name in ("mix", "weights", "num_batches"))
    if epoch.order == 1 and not drawn:
        return remake(widens=False, recuts=False)
    options = {"spread": MIX_SPREAD} if drawn else {}
    split = remake(**options, recuts=False)
    recut = arguments["pad_to"] == "boundary" and _has_third_size(split, epoch)
    return remake(**options) if recut else split


def _had_rare_parts(mixture: Mapping[str, Any], rows: int) -> bool:
    """Whether 0.2 found that evenly spaced turns would keep some parts of a `Mixture` apart."""
    weights, batch_size = mixture["weights"][mixture["weights"] > 0], mixture["batch_size"]
    draws = rows if mixture["num_samples"] is None else mixture["num_samples"]
    turns = draws if mixture["mixed"] else draws // batch_size
    reach = max(_HAND, batch_size) if mixture["mixed"] else _HAND
    if len(weights) > (min(reach, turns) if mixture["mixed"] else reach):
        return turns > 0
    if turns <= reach:
        return False
    weights = weights / weights.max()  # so that sums cannot overflow
    one_turn = math.fsum(weights) / reach
    return math.fsum(weights[weights <= one_turn / 2]) > one_turn


def _has_third_size(buckets: _core.Plan, stored: StoredEpoch) -> bool:
    """Whether splitting the last batches among ranks gives a bucket over two batch sizes.

    Only then did 0.2 cut the buckets again.
    """
    if _core.steps_for(buckets, 1) % stored.world_size == 0:
        return False
    epoch = _core.Epoch(buckets, stored.seed, stored.number, 0, stored.world_size)
    sizes = defaultdict(set)
    for step in range(epoch.steps):
        for rank in range(stored.world_size):
            rows, filler = epoch.rows(step, rank)
            if not filler:
                sizes[epoch.shape_class(step, rank)].add(len(rows))
    return any(len(each) > 2 for each in sizes.values())
