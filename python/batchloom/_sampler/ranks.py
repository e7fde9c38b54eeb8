"""Which rank this process is, and of how many."""

import sys
from collections.abc import Mapping
from typing import Any, NamedTuple

from batchloom._util.checks import optional_integer
from batchloom._util.limits import MAX_WORLD_SIZE


class RankInfo(NamedTuple):
    rank: int
    world_size: int


class Ranks:
    """What the caller said, completed from torch.distributed, which may be started later."""

    def __init__(self, rank: int | None, world_size: int | None) -> None:
        self._world_size = optional_integer(
            "world_size", world_size, minimum=1, maximum=MAX_WORLD_SIZE
        )
        highest = (self._world_size or MAX_WORLD_SIZE) - 1
        self._rank = (
            0 if highest == 0 and rank is None else optional_integer("rank", rank, maximum=highest)
        )
        self._promised: set[int] = set()

    def portable(self) -> dict[str, Any]:
        return {"rank": self._rank, "world_size": self._world_size, "promised": [*self._promised]}

    @classmethod
    def from_portable(cls, state: Mapping[str, Any]) -> "Ranks":
        ranks = cls(state["rank"], state["world_size"])
        ranks._promised = set(state["promised"])
        return ranks

    @property
    def world_size(self) -> int:
        """As far as can be seen now."""
        return self._world_size or torch_rank_info().world_size

    @property
    def may_grow(self) -> bool:
        """Whether torch.distributed could yet start, and change the world size."""
        return self._world_size is None and self.world_size == 1

    def promise(self) -> int:
        """The world size, for a length that the next pass must then agree with."""
        self._promised.add(self.world_size)
        return self.world_size

    def settle(self) -> RankInfo:
        """The rank and world size for a pass that begins now."""
        world_size, found = self.world_size, torch_rank_info()
        broken, self._promised = self._promised - {world_size}, set()
        if broken:
            raise ValueError(
                f"len() was taken at world size {broken.pop()}, but it is now {world_size}; take "
                "len() after torch.distributed has started, or pass rank and world_size"
            )
        if self._rank is not None and self._rank < world_size:
            return RankInfo(self._rank, world_size)
        if self._rank is None and found.world_size == world_size:
            return found
        status = f"has {found.world_size} ranks" if found.world_size > 1 else "has not started"
        raise ValueError(
            f"rank={self._rank} and world_size={self._world_size} cannot be completed from "
            f"torch.distributed, which {status}; pass both"
        )


def torch_rank_info() -> RankInfo:
    distributed = sys.modules.get("torch.distributed")
    if distributed is None or not (distributed.is_available() and distributed.is_initialized()):
        return RankInfo(0, 1)
    return RankInfo(distributed.get_rank(), distributed.get_world_size())
