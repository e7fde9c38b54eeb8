"""How the installed Pillow resizes. Its releases differ, so it is tried."""

from functools import cache

from batchloom import _core
from batchloom.torch._fused.pillow import FILTERS, noise, painted
from batchloom.torch._fused.tally import counting_in

_ORDERS = 3  # that C++ knows
_BILINEAR = 2

# On both sides of each point at which a known release changes the order of its passes.
_TRIALS = [
    ((30, 23), (20, 18)),
    ((31, 23), (20, 18)),
    ((21, 9), (20, 18)),
    ((12, 9), (20, 31)),
    ((23, 61), (9, 8)),
    ((400, 4), (50, 3)),
    ((401, 4), (50, 3)),
    ((401, 4), (410, 3)),
]


@cache
def pass_order() -> int | None:
    """The rule for the order of the two passes that gives Pillow's pixels, as C++ numbers it."""
    with counting_in(None):
        orders = (order for order in range(_ORDERS) if all(_agrees(*t, order) for t in _TRIALS))
        return next(orders, None)


def _agrees(source: tuple[int, int], size: tuple[int, int], order: int) -> bool:
    image, operations = noise(*source, 3), _core.Operations(*source, 3)
    operations.resize(*size, FILTERS[_BILINEAR], order)
    return painted(operations, image).tobytes() == image.resize(size[::-1], _BILINEAR).tobytes()
