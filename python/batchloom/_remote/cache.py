"""The folder in which the processes of a host keep shards.

All lies in a folder `user-ID`, which only that user can enter, wherever the cache is.

    entries/KEY.BYTES/whole/    a shard's files, which are renamed from partial/ once they are there
    holds/HOLDER.N.KEY.BYTES    says that a process uses that entry, which is then never evicted
    holders/HOLDER              locked for as long as that process lives

An entry's bytes count from the moment that it is made, so the bound holds during a fetch. The
system releases a lock however its process ends, so a kill leaves nothing that needs repair.
"""

import fcntl
import os
import shutil
import stat
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from batchloom._util.terminal import format_bytes

PATIENCE = 120  # seconds to wait for others to let go of their shards
_AHEAD_SHARE = 0.75  # of the cache, so that fetching ahead leaves room for another loader
_POLL = 0.02
_NOTE = "note-"  # begins the key of an entry that was costly to make, and so is evicted last


class Hold:
    """Keeps an entry in the cache for as long as it lives."""

    def __init__(self, entry: Path, marker: Path, holder: "_Holder") -> None:
        self._entry, self._holder, self.whole = entry, holder, entry / "whole"
        os.close(os.open(marker, os.O_WRONLY | os.O_CREAT, 0o600))
        weakref.finalize(self, _remove_own, marker, os.getpid())

    def fill(self, write: Callable[[Path], object], check: Callable[[], None]) -> Path:
        """The folder of its files. Unless another process does so, `write` fills an empty one."""
        if not self.whole.exists():
            with _locked(self._entry / "lock", check):
                if not self.whole.exists():
                    partial = self._entry / "partial"
                    shutil.rmtree(partial, ignore_errors=True)
                    partial.mkdir()
                    try:
                        write(partial)
                        partial.rename(self.whole)
                    finally:  # or it would keep a full disk full
                        shutil.rmtree(partial, ignore_errors=True)
        return self.whole

    def bytes_there(self) -> int:
        with suppress(OSError):  # as they are renamed
            return sum(each.stat().st_size for each in self._entry.rglob("*") if each.is_file())
        return 0


class _Holder:
    """A process's sign of life."""

    def __init__(self, folder: Path) -> None:
        self.process, self.path = os.getpid(), folder / os.urandom(8).hex()
        descriptor = os.open(self.path, os.O_RDWR | os.O_CREAT, 0o666)
        weakref.finalize(self, os.close, descriptor)
        fcntl.flock(descriptor, fcntl.LOCK_EX)


class CacheFolder:
    def __init__(self, path: Path, max_bytes: int) -> None:
        self.path, self.max_bytes = path, max_bytes
        self._own = path / f"user-{os.geteuid()}"
        self._entries, self._holds, self._holders = (
            self._own / name for name in ("entries", "holds", "holders")
        )
        self._holder: _Holder | None = None

    def hold(self, entries: Sequence[tuple[str, int]]) -> list[Hold]:
        """Makes room for all these keys and their bytes at once, so that no two ranks starve."""
        deadline = time.monotonic() + PATIENCE
        needed = sum(dict(entries).values())
        while len(holds := self._try_to_hold(entries, self.max_bytes, len(entries))) < len(entries):
            if needed > self.max_bytes or time.monotonic() > deadline:
                others = "" if needed > self.max_bytes else " beside the shards that others use"
                raise OSError(
                    f"the cache in {self.path} has no room for {format_bytes(needed)}{others}; "
                    f"raise its max_bytes from {self.max_bytes:,}, or use a smaller window"
                )
            time.sleep(_POLL)
        return holds

    def hold_ahead(self, entries: Sequence[tuple[str, int]]) -> list[Hold]:
        """Holds the first few of these entries, which are not needed yet, if there is room."""
        return self._try_to_hold(entries, int(self.max_bytes * _AHEAD_SHARE), least=0)

    def note(self, key: str, make: Callable[[], bytes]) -> bytes:
        """What `make` gives, which one process of the host calls, once."""
        self._prepare()
        with _locked(self._own / f"{key}.lock"):
            for entry in self._entries.glob(f"{_NOTE}{key}.*"):
                with suppress(FileNotFoundError):
                    return (entry / "whole/note").read_bytes()
            data = make()
            for hold in self._try_to_hold([(_NOTE + key, len(data))], self.max_bytes, 1):
                with suppress(OSError):  # it can be made again
                    hold.fill(lambda folder: write_through(folder / "note", data, 0), lambda: None)
            return data

    def used_bytes(self) -> int:
        return _bytes_of({each.name for each in self._entries.glob("*")})

    def _prepare(self) -> None:
        if not os.path.lexists(self._own):
            self._own.mkdir(0o700, parents=True, exist_ok=True)
        found = self._own.lstat()
        if found.st_uid != os.geteuid() or not stat.S_ISDIR(found.st_mode):
            raise PermissionError(
                f"{self._own} is a link, or belongs to another user, who could change the shards "
                "in it; give the cache another folder"
            )
        if found.st_mode & 0o077:
            self._own.chmod(0o700)
        if not self._holders.exists():
            for folder in self._entries, self._holds, self._holders:
                folder.mkdir(exist_ok=True)

    def _try_to_hold(
        self, entries: Sequence[tuple[str, int]], limit: int, least: int
    ) -> list[Hold]:
        """As many of the first as keep all that is held within `limit`, or none if too few do."""
        self._prepare()
        with _locked(self._own / "lock"):
            held, names = self._held(), []
            room = limit - _bytes_of(held)
            for key, size in entries:
                if (name := f"{key}.{size}") not in held and (room := room - size) < 0:
                    break
                held.add(name)
                names.append(name)
            if len(names) < max(least, 1):
                return []
            self._evict(held)
            holder = self._holder
            if not (holder and holder.process == os.getpid() and holder.path.exists()):
                holder = self._holder = _Holder(self._holders)
            holds = []
            for name in names:
                entry, marker = self._entries / name, f"{holder.path.name}.{os.urandom(4).hex()}"
                try:
                    os.utime(entry)
                except FileNotFoundError:
                    entry.mkdir()
                holds.append(Hold(entry, self._holds / f"{marker}.{name}", holder))
            return holds

    def _held(self) -> set[str]:
        """The entries that living processes hold. What dead ones left is removed."""
        living, held = set(), set()
        for holder in self._holders.iterdir():
            with holder.open("ab") as file:
                if _try_to_lock(file):
                    holder.unlink()
                else:
                    living.add(holder.name)
        for marker in os.listdir(self._holds):  # noqa: PTH208, which is slower
            if marker.partition(".")[0] in living:
                held.add(marker.split(".", 2)[2])
            else:
                (self._holds / marker).unlink(missing_ok=True)
        return held

    def _evict(self, kept: set[str]) -> None:
        """Removes the entries that were used longest ago, until the rest and `kept` fit."""
        others = {name for name in os.listdir(self._entries) if _size_of(name)} - kept  # noqa: PTH208
        if (excess := _bytes_of(kept | others) - self.max_bytes) <= 0:
            return
        paths = [self._entries / name for name in others]
        for entry in sorted(paths, key=lambda p: (p.name.startswith(_NOTE), p.stat().st_mtime_ns)):
            with suppress(FileNotFoundError):  # first, so that half of it never passes for whole
                (entry / "whole").rename(entry / f"evicted-{os.urandom(4).hex()}")
            shutil.rmtree(entry)
            if (excess := excess - _size_of(entry.name)) <= 0:
                return


def write_through(path: Path, data: bytes, start: int) -> None:
    """Writes part of a file as far as the disk, so that it outlasts a crash of the machine."""
    with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT, 0o666), "wb") as file:
        file.seek(start)
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


def _size_of(entry: str) -> int:
    size = entry.rpartition(".")[2]
    return int(size) if size.isdecimal() else 0


def _bytes_of(entries: set[str]) -> int:
    return sum(map(_size_of, entries))


def _remove_own(marker: Path, process: int) -> None:
    if process == os.getpid():  # and not a fork of it
        marker.unlink(missing_ok=True)


def _try_to_lock(file: Any) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


@contextmanager
def _locked(path: Path, check: Callable[[], None] | None = None) -> Iterator[None]:
    """`check` may give up the wait, by raising."""
    with path.open("ab") as file:
        while check and not _try_to_lock(file):
            check()
            time.sleep(_POLL)
        fcntl.flock(file, fcntl.LOCK_EX)
        try:
            yield
        finally:
            fcntl.flock(file, fcntl.LOCK_UN)  # closing would not do, if a fork has the file too
