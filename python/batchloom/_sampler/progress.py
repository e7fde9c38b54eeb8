"""A line on the terminal while planning takes long."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from batchloom import _core
from batchloom._util.terminal import StatusLine

_DELAY_SECONDS = 0.5
_POLL_SECONDS = 0.1


@contextmanager
def showing_progress(subject: str) -> Iterator[None]:
    """Shows this thread's planning. Another thread draws, since this one is in native code."""
    line = StatusLine(_DELAY_SECONDS)
    if not line.visible:
        yield
        return
    progress, done, start = _core.Progress(), threading.Event(), time.monotonic()

    def draw() -> None:
        with suppress(OSError), line:  # the terminal may go away
            while not done.wait(_POLL_SECONDS):
                stage = f", {progress.stage} {progress.share:.0%}" if progress.stage else ""
                line.show(f"batchloom: {subject}, {time.monotonic() - start:.0f} s{stage}")

    drawer = threading.Thread(target=draw, name="batchloom progress", daemon=True)
    try:
        with suppress(RuntimeError):  # no thread is to be had
            drawer.start()
        with progress:
            yield
    finally:
        done.set()
        if drawer.is_alive():
            drawer.join()
