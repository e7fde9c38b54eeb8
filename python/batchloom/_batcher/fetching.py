"""Which remote shards a pass has open at each step, and which it fetches ahead."""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from typing import Any, NamedTuple

from batchloom._remote.shard import Opening, RemoteShard, begin, fetch_for_later, finish
from batchloom._util.terminal import format_bytes


class Need(NamedTuple):
    """Steps from `first` to before `end` may read this shard."""

    shard: RemoteShard
    first: int
    end: int


class Stretch(NamedTuple):
    """The steps up to `end`, and the open shards that suffice for them."""

    end: int
    opened: dict[RemoteShard, Any]
    openings: list[Opening]  # which keep them in the cache


class Fetching:
    """One pass over remote shards.

    Args:
        sources: For each of the table's shards, the remote ones that it reads.
        needs: As `Epoch.needs` gives them, or None if any step may read any shard.
        following: Gives the needs of the next epoch, whose first shards are then fetched ahead.
    """

    def __init__(
        self,
        sources: Sequence[Sequence[Any]],
        needs: Iterable[tuple[int, int, int]] | None,
        end: int,
        following: Callable[[], Iterable[tuple[int, int, int]]] = tuple,
    ) -> None:
        listed = [(number, 0, end) for number in range(len(sources))] if needs is None else needs
        self._later = deque(Need(s, *steps) for at, *steps in listed for s in sources[at])
        self._current: list[Need] = []
        self._kept: list[Opening] = []  # between one stretch and the next
        self._sources, self._end, self._following = sources, end, following
        if needs is None:
            _require_room({need.shard for need in self._later})

    def stretch(self, step: int) -> Stretch:
        """Waits for the shards of this step. No later call may name an earlier one."""
        while self._later and self._later[0].first <= step:
            self._current.append(self._later.popleft())
        self._current = [need for need in self._current if need.end > step]
        needed = dict.fromkeys(need.shard for need in self._current)
        coming = list(islice(self._later, len(needed) + 1))
        wanted = {*needed, *(need.shard for need in coming)}
        self._kept = [each for each in self._kept if each.shard in wanted]
        if not needed.keys() <= {each.shard for each in self._kept}:  # then all room goes to those
            self._kept = [each for each in self._kept if each.shard in needed]
        openings = begin(list(needed))
        ahead = begin([need.shard for need in coming], ahead=True)
        self._kept = [*openings, *ahead]
        finish(openings)

        # It ends where a shard can be let go, or where one is needed that is not there yet.
        end = min((need.end for need in self._current), default=self._end)
        for at, need in enumerate(self._later):
            if need.first >= end or at >= len(ahead) or not ahead[at].is_ready:
                end = min(end, need.first)
                break
            openings.append(ahead[at])
        if end == self._end:
            self._kept = []
            first = (at for at, step, _ in self._following() if step == 0)
            fetch_for_later([shard for at in first for shard in self._sources[at]])
        return Stretch(end, {each.shard: each.future.result() for each in openings}, openings)


def _require_room(shards: set[RemoteShard]) -> None:
    for cache in {shard.cache for shard in shards}:
        size = sum({shard.key: shard.room for shard in shards if shard.cache is cache}.values())
        if size > cache.max_bytes:
            raise ValueError(
                f"the plan reads from all {format_bytes(size)} of the data at once, but the cache "
                f"holds {format_bytes(cache.max_bytes)}; wrap the plan in ByShard, or give the "
                "cache a higher max_bytes"
            )
