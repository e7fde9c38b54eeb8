"""Switching the fused transforms on for one fetch. Nothing here imports torchvision first."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from batchloom.torch._fused.tally import Tally, thread

# Once so many fetches in a row have painted nothing, only one in `_RETRY` pays for the seams.
_PATIENCE, _RETRY = 16, 32


class Fusion:
    """The fused transforms of one loader.

    Attributes:
        story: What has been fused so far, or why nothing has. None if no transform was met.
    """

    def __init__(self) -> None:
        self.story: str | None = None
        self._tally = Tally()
        self._idle = 0

    @property
    def has_painted(self) -> bool:
        return self._tally.paintings > 0

    @staticmethod
    def is_possible() -> bool:
        return "torchvision.transforms" in sys.modules

    def prepare(self) -> None:
        """Does the imports now, so that forked workers need not."""
        if self.is_possible() and (seams := _seams()) is not None:
            seams.follow_imports()

    def run(self, fetch: Callable[..., Any], *arguments: Any) -> Any:
        """Calls `fetch`, and fuses the transforms that it calls on this thread."""
        self._idle += 1
        if (self._idle > _PATIENCE and self._idle % _RETRY) or not self.is_possible():
            return fetch(*arguments)
        if (seams := _seams()) is None:
            self.story = "no transform is fused, since this version of torchvision is not known"
            return fetch(*arguments)
        tally, outer, painted = self._tally, thread.tally, self._tally.paintings
        with seams:
            try:
                thread.tally = tally
                return fetch(*arguments)
            finally:
                thread.tally = outer
                self._idle = self._idle if tally.paintings == painted else 0
                self.story = _story(tally)

    @contextmanager
    def compared(self) -> Iterator[list[str]]:
        """Has the libraries repeat all that is fused meanwhile, and gives the differences."""
        found: list[str] = []
        self._tally.differences = found
        try:
            yield found
        finally:
            self._tally.differences = None


@cache
def _seams() -> Any:
    """The process's `Seams`, or None if the libraries lack something that we reach for."""
    try:
        from batchloom.torch._fused.seams import Seams

        return Seams()
    except (ImportError, AttributeError):
        return None


def _story(tally: Tally) -> str | None:
    reasons = ", and ".join(sorted(tally.reasons))
    if tally.paintings:
        return "C++ fuses the transforms" + f", but {reasons}" * bool(reasons)
    return f"no transform is fused, since {reasons}" if reasons else None
