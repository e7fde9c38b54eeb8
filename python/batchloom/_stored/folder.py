"""A data set's folder, which other processes may read or replace at any moment."""

import errno
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from batchloom._stored.drafts import new_draft, reclaim_drafts
from batchloom._stored.manifest import INDEX, MANIFEST

ONE_RANK = "Save from one rank while the others wait, or give each its own folder"
SAVED_NAME = re.compile(
    rf"\d+-.*\.npy|shard-\d+-[0-9a-f]{{8}}-.*|{re.escape(MANIFEST)}|{re.escape(INDEX)}"
)
# As in s3://bucket, in the s3:/bucket that pathlib makes of it, and in simplecache::s3://bucket.
_URL = re.compile(r"([a-z][a-z0-9+.-]*::)*[a-z][a-z0-9+.-]+:/", re.IGNORECASE)


def is_url(given: object) -> bool:
    # A path of a cloud library names its URL as a string, and may download it as a path.
    return re.match(r"[A-Za-z][A-Za-z0-9+.-]+://", str(given)) is not None


def local_folder(given: str | os.PathLike[str]) -> Path:
    """The absolute path of a folder. What is left of a URL would pass for a relative one."""
    if _URL.match(str(given)):
        raise ValueError(
            "expected a local folder; where a URL will do, give it as a string such as "
            "'s3://bucket/corpus', with no pathlib.Path around it and no '::' before it"
        )
    return Path(given).expanduser().resolve()


class OpenFolder:
    """Opens the files of one folder, even after another folder has taken its name."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = local_folder(path)
        self._descriptor = os.open(self.path, getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY)

    def open(self, name: str) -> BinaryIO:
        def inside(name: str, flags: int) -> int:
            return os.open(name, flags, dir_fd=self._descriptor)

        try:
            return open(name, "rb", opener=inside)
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(self.path / name)) from None

    def is_replaced(self) -> bool:
        try:
            return not os.path.samestat(os.fstat(self._descriptor), self.path.stat())
        except OSError:
            return True

    def close(self) -> None:
        os.close(self._descriptor)


@contextmanager
def draft_of(target: Path, *, overwrite: bool) -> Iterator[Path]:
    """A hidden folder, which takes the place of `target` if the block ends without an error."""
    reclaim_drafts(target)
    old = _replaceable(target, overwrite)
    with new_draft(target) as draft:
        yield draft
        flush(draft)
        previous = draft.with_suffix(".previous")
        inside = _stamp(target) == _stamp(Path()) is not None
        if not _publish(draft, target, previous, old):
            kept = f". What it held before is in {previous}" if previous.exists() else ""
            raise FileExistsError(
                f"another process wrote to {target} during this save, which has been given up so "
                f"as not to destroy that data. {ONE_RANK}{kept}"
            )
        if inside:  # the working directory is now a folder that will be removed
            os.chdir(target)
        flush(target.parent)


def flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _replaceable(target: Path, overwrite: bool) -> tuple[int, int] | None:
    """The stamp of the data set that is to be replaced, or None if there is nothing."""
    stamp = _stamp(target)
    if target.is_file():
        raise FileExistsError(f"{target} is a file, but a data set is saved as a folder")
    try:
        names = [entry.name for entry in target.iterdir()]
    except FileNotFoundError:
        return None
    if not names:
        return None
    saved = (MANIFEST in names or INDEX in names) and all(map(SAVED_NAME.fullmatch, names))
    if not (saved and overwrite):
        raise FileExistsError(
            f"{target} is not empty; overwrite=True replaces a saved data set, but nothing else"
            + (f". Has another process just saved there? {ONE_RANK}" if saved else "")
        )
    return stamp


def _publish(draft: Path, target: Path, previous: Path, old: tuple[int, int] | None) -> bool:
    """Renames the draft, unless the target is no longer what the save began with.

    It takes no lock, because the shared file systems of clusters often have none.
    """
    try:
        if old is not None:
            if _stamp(target) != old:
                return False
            target.rename(previous)
            if _stamp(previous) != old:  # replaced since the check above
                return False
        draft.rename(target)  # which fails on a folder that is not empty
    except OSError as error:
        if error.errno in (errno.ENOTEMPTY, errno.EEXIST, errno.ENOENT) and draft.exists():
            return False
        raise
    finally:
        # Under the draft's name it is removed, by the next save if this process does not live.
        with suppress(OSError):
            previous.rename(target if draft.exists() else draft)
    return True


def _stamp(folder: Path) -> tuple[int, int] | None:
    """Changes when the folder is replaced or gains a file, but not when it is renamed."""
    try:
        status = folder.stat()
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns
