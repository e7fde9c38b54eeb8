"""Keeps a restarted job from drawing an earlier epoch's order again.

A script that seeds its generators and then loads only the loader's state begins its next pass just
as it began an earlier one. So the state remembers how passes began. A script that restores its
generators as well never meets such a beginning, and gets the orders of an unbroken run.
"""

import hashlib
from collections.abc import Mapping
from typing import Any

from batchloom._util.checks import integer
from batchloom._workers.generators import States

_KEPT = 32  # of the earliest beginnings, and as many of the latest


class History:
    """The passes that have delivered a batch, in this process and in those whose state it has."""

    def __init__(self, stored: Mapping[str, Any] | None = None) -> None:
        stored = stored or {"passes": 0, "beginnings": [], "reseeds": False}
        self._passes = integer("passes", stored["passes"])
        self._beginnings = list(map(str, stored["beginnings"]))
        self._reseeds = bool(stored["reseeds"])  # whether the script repeats one on purpose
        self._inherited, self._own = set(self._beginnings), set[str]()
        self._restarted = False

    def stored(self) -> dict[str, Any]:
        return {"passes": self._passes, "beginnings": [*self._beginnings], "reseeds": self._reseeds}

    def seed_for(self, beginning: str) -> int | None:
        """What a pass that begins so has to draw from, or None for the generators as they are."""
        self._restarted |= beginning in self._inherited and not self._reseeds
        return int(_digest(beginning, self._passes), 16) >> 1 if self._restarted else None

    def add(self, beginning: str) -> None:
        self._passes += 1
        self._reseeds |= beginning in self._own and not self._restarted
        self._own.add(beginning)
        self._beginnings = [*(each for each in self._beginnings if each != beginning), beginning]
        del self._beginnings[_KEPT:-_KEPT]


def beginning_of(states: States) -> str:
    return _digest(*states.values())


def _digest(*values: object) -> str:
    return hashlib.blake2b("".join(map(str, values)).encode(), digest_size=8).hexdigest()
