"""The orders that earlier releases gave, in which their stored states count steps.

A state's version names its order: 1 and 2 are those of the releases 0.1 and 0.2.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

from batchloom import _core

ORDER_VERSION = 3

# Spreads are those of order/mixer.h.
SPREAD = "scattered"
MIX_SPREADS = {2: "spaced", ORDER_VERSION: SPREAD}

EarlierOrders = dict[int, Callable[[], _core.Plan]]

HAND = 64  # turns that are shuffled together: Mixer::kLargestHand


def earlier_mixes(make: Callable[[str], _core.Plan]) -> EarlierOrders:
    """The earlier orders of a plan with `mix`, which `make` builds for a spread.

    Such plans came with 0.2, which marked their states as version 1.
    """
    return dict.fromkeys([1, 2], partial(make, MIX_SPREADS[2]))


def earlier_mixtures(
    make: Callable[[str], _core.Plan],
    weights: NDArray[np.float64],
    draws: int,
    batch_size: int,
    *,
    mixed: bool,
) -> EarlierOrders:
    """The earlier orders of a `Mixture`. 0.2 left that of 0.1 only if it found rare parts."""

    def second() -> _core.Plan:
        rare = _had_rare_parts(weights[weights > 0], draws, batch_size, mixed=mixed)
        return make("spaced" if rare else "regular")

    return {1: partial(make, "regular"), 2: second}


def _had_rare_parts(
    weights: NDArray[np.float64], draws: int, batch_size: int, *, mixed: bool
) -> bool:
    turns = draws if mixed else draws // batch_size
    reach = max(HAND, batch_size) if mixed else HAND
    if len(weights) > (min(reach, turns) if mixed else reach):
        return turns > 0
    if turns <= reach:
        return False
    weights = weights / weights.max()  # so that sums cannot overflow
    one_turn = math.fsum(weights) / reach
    return math.fsum(weights[weights <= one_turn / 2]) > one_turn
