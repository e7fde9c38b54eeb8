"""Keeps a restarted job from drawing an earlier epoch's order again.

A script that seeds its generators and then loads only the loader's state begins its next pass just
as it began an earlier one. So the state remembers how passes began. A script that restores its
generators as well never meets such a beginning, and gets the orders of an unbroken run.
"""

import hashlib
from collections.abc import Mapping
from typing import Any

from batchloom._util.checks import integer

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
        if not self._restarted:
            return None
        digest = hashlib.blake2b(f"{beginning} {self._passes}".encode(), digest_size=8)
        return int(digest.hexdigest(), 16) >> 1

    def add(self, beginning: str) -> None:
        self._passes += 1
        self._reseeds |= beginning in self._own and not self._restarted
        self._own.add(beginning)
        if beginning in self._beginnings:
            self._beginnings.remove(beginning)
        self._beginnings.append(beginning)
        del self._beginnings[_KEPT:-_KEPT]
