"""Threads for requests. Unlike an executor's, they can give up their queue as Python exits."""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from functools import partial
from typing import Any, TypeVar

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


class Threads:
    """Runs tasks in the order given, on at most so many threads, which end when there are none."""

    def __init__(self, most: int) -> None:
        self._spare, self._lock = most, threading.Lock()  # which guards the queue too
        self._queue: deque[tuple[Future[Any], Callable[[], Any]]] = deque()

    def submit(self, task: Callable[[], _Result]) -> Future[_Result]:
        future: Future[_Result] = Future()
        with self._lock:
            self._queue.append((future, task))
            if self._spare:
                threading.Thread(target=self._work, name="batchloom-fetch", daemon=False).start()
                self._spare -= 1
        return future

    def _work(self) -> None:
        while True:
            with self._lock:
                if not self._queue:
                    self._spare += 1
                    return
                future, task = self._queue.popleft()
            try:
                if future.set_running_or_notify_cancel():
                    future.set_result(task())
            except BaseException as error:
                future.set_exception(error)


def in_parallel(
    function: Callable[[_Item], _Result], items: Sequence[_Item], most: int = 16
) -> list[_Result]:
    """The result for each item. After an error it begins no more, and waits for those under way."""
    if len(items) < 2:
        return list(map(function, items))
    threads = Threads(most)
    futures = [threads.submit(partial(function, item)) for item in items]
    try:
        return [future.result() for future in futures]
    finally:
        wait([future for future in futures if not future.cancel()])
