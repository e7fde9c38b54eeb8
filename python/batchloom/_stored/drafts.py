"""The hidden folders that saves are written to, and the removal of those whose writers died.

A writer holds a lock on its draft, which the system releases however the process ends. Shared file
systems often have no locks, or only within each host, so a draft's name tells on which host its
lock counts. Any other draft is given up once nothing has written to it for a day.
"""

import fcntl
import os
import re
import time
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

_LONGEST_PAUSE = 24 * 3600  # seconds


@contextmanager
def new_draft(target: Path) -> Iterator[Path]:
    """An empty folder beside `target`. Whatever has its name at the end is removed."""
    draft = _draft_path(target)
    draft.mkdir(parents=True)
    with ExitStack() as held:
        try:
            with suppress(OSError):
                held.enter_context(_locked(draft))
                draft = draft.rename(draft.with_suffix(f".{_host()}.partial"))
            yield draft
        finally:
            _remove(draft)


def reclaim_drafts(target: Path) -> None:
    """Removes what saves to `target` left behind as they were killed."""
    name = re.compile(rf"\.{re.escape(target.name)}\.[0-9a-f]{{8}}(?:\.on-(\w+))?\.partial")
    try:
        found = [match for each in target.parent.iterdir() if (match := name.fullmatch(each.name))]
    except OSError:
        return
    for match in found:
        draft = target.with_name(match[0])
        with suppress(OSError):  # its writer lives, or another save is removing it
            if f"on-{match[1]}" == _host():
                with _locked(draft):
                    _reclaim(draft, target)
            elif time.time() - _last_write(draft) > _LONGEST_PAUSE:
                _reclaim(draft, target)


def _reclaim(draft: Path, target: Path) -> None:
    # Renamed first, so that a writer that does live fails, and cannot publish half of its files.
    doomed = draft.rename(_draft_path(target).with_suffix(f".{_host()}.partial"))
    if not target.exists():  # it may have died between the two renames of an overwrite
        with suppress(OSError):
            draft.with_suffix(".previous").rename(target)
    _remove(doomed)


def _draft_path(target: Path) -> Path:
    return target.with_name(f".{target.name}.{os.urandom(4).hex()}.partial")


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)


def _host() -> str:
    """The same for all processes that share a kernel, and so its locks, as containers do."""
    boot = Path("/proc/sys/kernel/random/boot_id")
    name = boot.read_bytes() if boot.exists() else os.fsencode(os.uname().nodename)
    return f"on-{zlib.crc32(name):08x}"


def _last_write(folder: Path) -> float:
    return max(each.stat().st_mtime for each in (folder, *folder.iterdir()))


def _remove(folder: Path) -> None:
    import shutil  # slow to import

    shutil.rmtree(folder, ignore_errors=True)
