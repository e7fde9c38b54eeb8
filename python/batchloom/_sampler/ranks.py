"""Which share of the data this process takes, and of how many."""

import sys
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from batchloom._sampler.meshes import data_parallel_place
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
        # The rank and world size among which a running trainer shares the data out, if one says.
        self.ask_trainer: Callable[[], tuple[int, int] | None] = lambda: None

    @classmethod
    def of_group(cls, group: Any) -> "Ranks":
        """The ranks of one of torch's process groups."""
        kind: Any = getattr(sys.modules.get("torch.distributed"), "ProcessGroup", ())
        if not isinstance(group, kind):
            raise TypeError(
                f"group must be a process group that has this rank in it, not {group!r:.60}; "
                "for a mesh, pass mesh[name].get_group()"
            )
        return cls(group.rank(), group.size())

    def portable(self) -> dict[str, Any]:
        return {"rank": self._rank, "world_size": self._world_size, "promised": [*self._promised]}

    @classmethod
    def from_portable(cls, state: Mapping[str, Any]) -> "Ranks":
        ranks = cls(state["rank"], state["world_size"])
        ranks._promised = set(state["promised"])
        return ranks

    @property
    def world_size(self) -> int:
        """The world size, as far as can be seen now."""
        try:
            return self._known_world_size()
        except ValueError:  # a trainer may yet say, before a length or a pass depends on it
            return torch_rank_info().world_size

    @property
    def may_grow(self) -> bool:
        """Whether torch.distributed could yet start, and change the world size."""
        return self._world_size is None and torch_rank_info().world_size == 1

    def promise(self) -> int:
        """The world size, for a length that the next pass must then agree with."""
        self._promised.add(world_size := self._known_world_size())
        return world_size

    def settle(self) -> RankInfo:
        """The rank and world size for a pass that begins now."""
        world_size = self._known_world_size()
        broken, self._promised = self._promised - {world_size}, set()
        if broken:
            raise ValueError(
                f"len() was taken at world size {broken.pop()}, but it is now {world_size}; take "
                "len() after torch.distributed has started, or pass rank and world_size"
            )
        if self._rank is not None and self._rank < world_size:
            return RankInfo(self._rank, world_size)
        found = self._data_parallel()
        if self._rank is None and found.world_size == world_size:
            return found
        started = torch_rank_info().world_size > 1
        status = f"shares data among {found.world_size} ranks" if started else "has not started"
        raise ValueError(
            f"rank={self._rank} and world_size={self._world_size} cannot be completed from "
            f"torch.distributed, which {status}; pass both"
        )

    def _known_world_size(self) -> int:
        return self._world_size or self._data_parallel().world_size

    def _data_parallel(self) -> RankInfo:
        """This process's data-parallel rank. Processes that hold parts of one model count once."""
        everyone = torch_rank_info()
        if everyone.world_size == 1:
            return everyone
        told = self.ask_trainer() or _megatron_ranks() or data_parallel_place(everyone.world_size)
        return RankInfo(*(told or everyone))


def torch_rank_info() -> RankInfo:
    """This process's rank among all that torch.distributed has."""
    distributed = sys.modules.get("torch.distributed")
    if distributed is None or not (distributed.is_available() and distributed.is_initialized()):
        return RankInfo(0, 1)
    return RankInfo(distributed.get_rank(), distributed.get_world_size())


def _megatron_ranks() -> tuple[int, int] | None:
    """Megatron Core's data-parallel rank and world size. It splits a model without a mesh."""
    state = sys.modules.get("megatron.core.parallel_state")
    if state is None or not state.model_parallel_is_initialized():
        return None
    return state.get_data_parallel_rank(), state.get_data_parallel_world_size()
