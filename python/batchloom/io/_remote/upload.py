"""Saving to a URL. The shards get names of their own, and writing the index publishes them."""

import re
import shutil
import tempfile
import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future, wait
from contextlib import suppress
from pathlib import Path
from typing import Any

from batchloom._remote.store import Store
from batchloom._remote.threads import Threads, in_parallel
from batchloom._stored.folder import ONE_RANK, SAVED_NAME
from batchloom._stored.manifest import INDEX, MANIFEST
from batchloom.io._sharded import write_shards

_SHARDS_AT_ONCE = 4
_LONGEST_SAVE = 7 * 24 * 3600  # seconds
_SAVE = re.compile(r"shard-(\d+)-[0-9a-f]{8}")  # when it began


def upload(
    given: str,
    chunks: Iterable[Any],
    shard_bytes: int,
    overwrite: bool,
    storage_options: Mapping[str, Any] | None,
    watch: Callable[[Path], None],
) -> None:
    store = Store(storage_options)
    url, names = store.admit(given), []
    with suppress(FileNotFoundError):
        names = list(store.listed(url))
    is_set = {INDEX, MANIFEST} & {*names} and all(map(SAVED_NAME.fullmatch, names))
    if not (all(map(_SAVE.match, names)) or (is_set and overwrite)):  # unfinished saves are no bar
        raise FileExistsError(
            f"{url} is not empty; overwrite=True replaces a saved data set, but nothing else"
        )
    old = store.read_if_there(f"{url}/{INDEX}") if INDEX in names else None
    sender = _Sender(store, url)
    with tempfile.TemporaryDirectory(prefix="batchloom-") as scratch:
        try:
            watch(Path(scratch))
            write_shards(Path(scratch), chunks, shard_bytes, sender.send)
            sender.wait_until(0)
        except BaseException:
            sender.take_back()
            raise
        index = Path(scratch, INDEX).read_bytes()
    if not _publish(store, f"{url}/{INDEX}", index, old):
        sender.take_back()
        raise FileExistsError(
            f"another process wrote to {url} during this save, which has been given up so as not "
            f"to destroy that data. {ONE_RANK}"
        )
    unused = [f"{url}/{name}" for name in names if name != INDEX and _is_unused(name, old or b"")]
    in_parallel(store.remove, unused)


def _publish(store: Store, url: str, index: bytes, old: bytes | None) -> bool:
    if store.read_if_there(url) != old:
        return False
    # With "create" a store that has conditional writes lets only one of several savers through.
    try:
        store.write(url, index, **({} if old else {"mode": "create"}))
    except OSError:  # which an earlier try may cause, if only its answer was lost
        if (found := store.read_if_there(url)) == old:
            raise
        return found == index
    return True


def _is_unused(name: str, old_index: bytes) -> bool:
    """Whether it is of the set that was replaced, or of a save that must have been killed."""
    save = _SAVE.match(name)
    return not save or save[0].encode() in old_index or int(save[1]) < time.time() - _LONGEST_SAVE


class _Sender:
    """Uploads shards while the next is written, and removes their local copies."""

    def __init__(self, store: Store, url: str) -> None:
        self._store, self._url, self._threads = store, url, Threads(_SHARDS_AT_ONCE)
        self._under_way: deque[Future[None]] = deque()
        self._sent: list[str] = []

    def send(self, path: Path) -> None:
        self.wait_until(_SHARDS_AT_ONCE - 1)
        self._sent.append(f"{self._url}/{path.name}")
        self._under_way.append(self._threads.submit(lambda: self._upload(path)))

    def wait_until(self, most: int) -> None:
        while len(self._under_way) > most:
            self._under_way[0].result()
            self._under_way.popleft()

    def take_back(self) -> None:
        wait(self._under_way)
        with suppress(OSError):  # once, since the store may be what has failed
            self._store.listed(self._url)
            in_parallel(self._store.remove, self._sent)

    def _upload(self, path: Path) -> None:
        for file in path.iterdir() if path.is_dir() else [path]:
            self._store.upload(f"{self._url}/{file.relative_to(path.parent)}", file)
        shutil.rmtree(path, ignore_errors=True)
