import os
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from batchloom._stored.folder import local_folder
from batchloom._stored.pickles import pack, unpack
from batchloom._util.checks import integer

if TYPE_CHECKING:
    from batchloom._remote.cache import CacheFolder

_MOST_BY_DEFAULT = 100 * 10**9


class Cache:
    """Where remote shards are kept. The processes of a host share it, and fetch each shard once.

    To make room it evicts the shard that was used longest ago, but none that is in use. With no
    `cache=`, shards go to `$BATCHLOOM_CACHE` or else `~/.cache/batchloom`, and take at most 100 GB
    or half of the room that is free there.

    Args:
        folder: On a disk of this host. It is made when it is first needed. Each user gets a
            private folder in it, to which the bound applies.
        max_bytes: The most that its shards take, those that are on their way included.

    Example:
        >>> bl.io.Cache("/scratch/shards", max_bytes=2**36)
        Cache('/scratch/shards', max_bytes=68719476736)
    """

    __slots__ = ("__dict__", "_folder", "_max_bytes")

    def __init__(self, folder: str | os.PathLike[str], *, max_bytes: int) -> None:
        self._folder = local_folder(folder)
        self._max_bytes = integer("max_bytes", max_bytes, minimum=1)

    def __repr__(self) -> str:
        return f"Cache({str(self._folder)!r}, max_bytes={self._max_bytes})"

    def __getstate__(self) -> dict[str, Any]:
        return pack(self, {"folder": str(self._folder), "max_bytes": self._max_bytes})

    def __setstate__(self, state: dict[str, Any]) -> None:
        Cache.__init__(self, **unpack(self, state))


Cache.__module__ = "batchloom.io"  # as pickles name it


def folder_of(given: Cache | None) -> "CacheFolder":
    """The one object through which this process uses that cache, or the default one."""
    if isinstance(given, Cache):
        return _folder_at(given._folder, given._max_bytes)
    if given is not None:
        raise TypeError(f"cache must be a bl.io.Cache(folder, max_bytes=...), not {given!r:.60}")
    usual = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "batchloom")
    return _folder_at(local_folder(os.environ.get("BATCHLOOM_CACHE") or usual), None)


@cache
def _folder_at(path: Path, max_bytes: int | None) -> "CacheFolder":
    import shutil  # slow to import, as is the cache

    from batchloom._remote.cache import CacheFolder

    if max_bytes is None:
        free = shutil.disk_usage(next(each for each in (path, *path.parents) if each.exists())).free
        max_bytes = min((free + CacheFolder(path, 0).used_bytes()) // 2, _MOST_BY_DEFAULT)
    return CacheFolder(path, max_bytes)
