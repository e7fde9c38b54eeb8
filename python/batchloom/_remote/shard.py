"""A remote shard: fetched to the cache, and opened there by a local reader."""

import hashlib
import os
import threading
import weakref
import zlib
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import CancelledError, Future, wait
from contextlib import suppress
from functools import cached_property, partial
from itertools import takewhile
from pathlib import Path
from typing import Any

from batchloom._remote.cache import CacheFolder, Hold, write_through
from batchloom._remote.store import ChangedError, File, Store
from batchloom._remote.threads import Threads, in_parallel
from batchloom._util.terminal import StatusLine, format_bar, format_bytes, format_count

SHARDS_AT_ONCE = 8
NOTE, _NOTE_SHARE = ".note", 32
_PIECE_BYTES, _PIECES_AT_ONCE = 16 << 20, 4
_CHECKSUM = "crc32:"
_REDRAW_SECONDS = 0.2


def digest(*values: object) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()[:32]


def checksum(path: Path) -> str:
    """A version for a `File` that is the same in every store."""
    total = 0
    with path.open("rb") as file:
        while piece := file.read(1 << 20):
            total = zlib.crc32(piece, total)
    return f"{_CHECKSUM}{total:08x}"


class RemoteShard:
    """Files that are used together, by their names in the folder that `read` is then given.

    Args:
        annotate: Given that folder, it makes a small file for `read`, which is kept there as `NOTE`
            unless it is larger than its room.
    """

    def __init__(
        self,
        url: str,
        files: Mapping[str, File],
        read: Callable[[Path], Any],
        store: Store,
        cache: CacheFolder,
        annotate: Callable[[Path], bytes] | None = None,
    ) -> None:
        self.url, self.files, self.read, self.store, self.cache = url, files, read, store, cache
        self.size = sum(file.size for file in files.values())
        self._annotate = annotate
        self.room = self.size + (self.size // _NOTE_SHARE if annotate else 0)  # in the cache

    @cached_property
    def key(self) -> str:
        return digest(*(tuple(file) for file in self.files.values()), *self.files)

    def fetch(self, folder: Path, check: Callable[[], None]) -> None:
        """`check` may give the work up, by raising."""

        def copy(piece: tuple[str, int]) -> None:
            check()
            name, start = piece
            file = self.files[name]
            data = self.store.read(file, start, min(start + _PIECE_BYTES, file.size))
            try:
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                write_through(folder / name, data, start)
            except OSError as error:
                raise OSError(
                    error.errno,
                    f"cannot keep {file.url} in {self.cache.path}: {error.strerror}; make room "
                    "there, or give the cache a lower max_bytes or another folder",
                ) from None

        def verify(name: str) -> None:
            file = self.files[name]
            if not file.version.startswith(_CHECKSUM):
                if self.store.info(file.url) != file:
                    raise ChangedError(file.url)
            elif checksum(folder / name) != file.version:
                raise OSError(f"{file.url} is corrupt, or has changed since it was saved")

        for name in self.files:
            if name.startswith("/") or ".." in name.split("/"):
                raise ValueError(f"{self.url} lists the file {name!r:.80}, which is not inside it")
        sizes = ((name, file.size or 1) for name, file in self.files.items())
        pieces = [(name, start) for name, size in sizes for start in range(0, size, _PIECE_BYTES)]
        in_parallel(copy, pieces, _PIECES_AT_ONCE)
        in_parallel(verify, list(self.files), _PIECES_AT_ONCE)
        if self._annotate:
            with suppress(OSError, ValueError), _reading:  # `read` will say what is wrong
                if len(note := self._annotate(folder)) <= self.room - self.size:
                    write_through(folder / f"{NOTE}.partial", note, 0)
                    (folder / f"{NOTE}.partial").rename(folder / NOTE)


class Opening:
    """A shard on its way, and then open. Once nothing refers to this, the cache may evict it."""

    def __init__(self, shard: RemoteShard, hold: Hold) -> None:
        self.shard, self.hold, self.awaited = shard, hold, False
        threads = _reader if hold.whole.exists() else _threads
        self.future = threads.submit(partial(_open, shard, hold, weakref.ref(self)))
        _openings[id(shard)] = self

    @property
    def is_ready(self) -> bool:
        return self.future.done() and not self.future.exception()


def _open(shard: RemoteShard, hold: Hold, opening: "weakref.ref[Opening]") -> Any:
    def check() -> None:
        own = opening()
        if own is None or not (own.awaited or threading.main_thread().is_alive()):
            raise CancelledError

    check()
    folder = hold.fill(partial(shard.fetch, check=check), check)
    try:
        with _reading:
            return shard.read(folder)
    except (OSError, ValueError, TypeError) as error:
        kind = next(each for each in (OSError, ValueError, TypeError) if isinstance(error, each))
        raise kind(f"cannot use the shard {shard.url}: {error}") from error


def _under_way(shard: RemoteShard) -> Opening | None:
    """This process's opening of a shard, unless that has failed."""
    found = _openings.get(id(shard))
    return found if found and (found.is_ready or not found.future.done()) else None


def begin(shards: Sequence[RemoteShard], *, ahead: bool = False) -> list[Opening]:
    """Starts to open these shards, or if they are wanted `ahead`, the first few that have room."""
    found = {shard: _under_way(shard) for shard in shards}
    absent = [shard for shard, opening in found.items() if opening is None]
    for cache in dict.fromkeys(shard.cache for shard in absent):
        own = [shard for shard in absent if shard.cache is cache]
        holds = (cache.hold_ahead if ahead else cache.hold)([(s.key, s.room) for s in own])
        found.update(zip(own, map(Opening, own, holds), strict=False))
    return list(filter(None, takewhile(bool, map(found.get, shards))))


def fetch_for_later(shards: Sequence[RemoteShard]) -> None:
    """Brings the first few that have room into the cache, and keeps none from being evicted."""
    for opening in begin(shards, ahead=True):
        _unawaited[opening.future] = opening
        opening.future.add_done_callback(lambda future: _unawaited.pop(future, None))


def finish(openings: Sequence[Opening]) -> list[Any]:
    """What each shard's reader made of it. A terminal shows the progress of a long wait."""
    futures = [each.future for each in openings]
    try:
        for each in openings:
            each.awaited = True
        with StatusLine() as status:
            while wait(futures, _REDRAW_SECONDS, "FIRST_EXCEPTION").not_done:
                for future in futures:
                    if future.done():
                        future.result()
                if status.visible:
                    total = sum(each.shard.size for each in openings)
                    share = sum(each.hold.bytes_there() for each in openings) / max(total, 1)
                    shards = format_count(len(openings), "shard")
                    status.show(f"{format_bar(share)}  fetching {shards}, {format_bytes(total)}")
        return [future.result() for future in futures]
    finally:
        for each in openings:
            each.awaited = False


def _reset() -> None:
    global _threads, _reader, _openings, _unawaited
    _threads, _reader = Threads(SHARDS_AT_ONCE), Threads(1)
    _openings, _unawaited = weakref.WeakValueDictionary(), {}


_threads: Threads
_reader: Threads  # of shards that are in the cache, which so wait for no fetch
_openings: "weakref.WeakValueDictionary[int, Opening]"  # by the identity of the shard
_unawaited: dict[Future[Any], Opening]  # which would be given up if nothing referred to them
_reset()
# A fork waits for this, or its child could inherit a lock that a reader's thread holds.
_reading = threading.Lock()
os.register_at_fork(
    before=_reading.acquire, after_in_parent=_reading.release, after_in_child=_reading.release
)
os.register_at_fork(after_in_child=_reset)  # which has neither the threads nor the holds
