"""What has been fused for one loader, and which loader each thread is fetching for."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_MOST_REASONS = 6


class Tally:
    """What happened to one loader's transforms in this process.

    Attributes:
        paintings: How many images C++ has painted.
        reasons: Why other work was left to the libraries.
        differences: While the work is compared with the libraries', where it has differed.
    """

    def __init__(self) -> None:
        self.paintings = 0
        self.reasons: set[str] = set()
        self.differences: list[str] | None = None


class _Thread(threading.local):
    tally: Tally | None = None  # None if the libraries are to behave as they were written
    generator: Any = None  # that stands in for torch's, during a trial


thread = _Thread()


def leave(reason: str) -> None:
    """Notes why some work is left to the libraries."""
    if (tally := thread.tally) is not None and len(tally.reasons) < _MOST_REASONS:
        tally.reasons.add(reason)


@contextmanager
def counting_in(tally: Tally | None) -> Iterator[None]:
    outer, thread.tally = thread.tally, tally
    try:
        yield
    finally:
        thread.tally = outer
