"""Keeps a restarted job from drawing an earlier epoch's order again.

A script that seeds its generators and then loads only the loader's state begins its next pass just
as it began an earlier one. So the state remembers how passes began. A script that restores its
generators as well never meets such a beginning, and gets the orders of an unbroken run.

Each library's generator is judged by itself: a script may seed only some, and ranks that agree in
one of them must go on agreeing.
"""

import hashlib
from collections.abc import Mapping
from typing import Any

from batchloom._util.checks import integer

Beginning = Mapping[str, str]  # by library, the fingerprint of its generator

_KEPT = 32  # of the earliest beginnings, and as many of the latest


class History:
    """The passes that have delivered a batch, in this process and in those whose state it has."""

    def __init__(self, stored: Mapping[str, Any] | None = None) -> None:
        stored = stored or {"passes": 0, "beginnings": {}, "reseeded": []}
        self._passes = integer("passes", stored["passes"])
        self._beginnings = {name: list(seen) for name, seen in stored["beginnings"].items()}
        self._reseeded = set(stored["reseeded"])  # where the script repeats one on purpose
        self._inherited = {each for seen in self._beginnings.values() for each in seen}
        self._restarted: set[str] = set()  # the libraries that began again as they once had
        self._latest: Beginning = {}

    def stored(self) -> dict[str, Any]:
        beginnings = {name: [*seen] for name, seen in self._beginnings.items()}
        return {
            "passes": self._passes,
            "beginnings": beginnings,
            "reseeded": sorted(self._reseeded),
        }

    def fresh_seeds(self, beginning: Beginning) -> dict[str, int]:
        """What a pass that begins so has to draw from, in place of these libraries' generators."""
        return {name: self._seed(beginning[name]) for name in self._repeated(beginning)}

    def add(self, beginning: Beginning) -> None:
        self._restarted = self._repeated(beginning)
        self._passes += 1
        for name, fingerprint in beginning.items():
            if self._latest.get(name) == fingerprint and name not in self._restarted:
                self._reseeded.add(name)
            seen = self._beginnings.setdefault(name, [])
            if fingerprint in seen:
                seen.remove(fingerprint)
            seen.append(fingerprint)
            del seen[_KEPT:-_KEPT]
        self._latest = beginning

    def _repeated(self, beginning: Beginning) -> set[str]:
        again = {name for name, fingerprint in beginning.items() if fingerprint in self._inherited}
        return (self._restarted & beginning.keys()) | (again - self._reseeded)

    def _seed(self, fingerprint: str) -> int:
        digest = hashlib.blake2b(f"{fingerprint} {self._passes}".encode(), digest_size=8)
        return int(digest.hexdigest(), 16) >> 2
