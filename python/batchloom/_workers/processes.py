"""Worker processes that call one function on tasks, and send its results through their outboxes."""

import multiprocessing
import os
import pickle
import queue
import signal
import sys
import threading
import time
import traceback
from collections import deque
from collections.abc import Callable
from functools import partial
from multiprocessing.reduction import ForkingPickler
from multiprocessing.util import Finalize
from typing import Any, NamedTuple

from batchloom._measure.meter import Meter
from batchloom._measure.stages import STARTING
from batchloom._workers.channel import Channel
from batchloom._workers.inbox import Inbox
from batchloom._workers.outbox import Outbox

TASKS_AHEAD = 2  # for each worker: the one at hand, and one that waits
_RESULTS_IN_PARENT = 3  # of one worker's: being moved, in use, and still referred to
_GAPS = 3  # results' worth of memory that lies between buffers whose sizes vary
_PATIENCE = 0.2  # seconds between two looks at whether the other process lives
_TIME_TO_FINISH = 5.0  # seconds for the task at hand, before a worker that is to stop is killed


class WorkerDiedError(RuntimeError):
    """A worker has ended while it owed a result."""


class ResultLostError(RuntimeError):
    """A worker has sent a result, but ended before its memory could be fetched."""


class _Work(NamedTuple):
    function: Callable[[Any], Any]
    meter: Meter | None  # in one pickle with the function, which may use it too


class _Worker(NamedTuple):
    process: Any
    tasks: Any
    results: Any


class _Failure(NamedTuple):
    """An exception, and the text of its traceback, which a pickle would lose."""

    error: Exception
    trace: str


class _InWorkerError(Exception):
    """Shows a worker's traceback, as the cause of its exception."""


class Workers:
    """Processes that end when this is closed or collected, or when their parent dies.

    They start as `multiprocessing.set_start_method` says. After an exception other than a task's
    own they are closed.
    """

    def __init__(
        self, function: Callable[[Any], Any], count: int, meter: Meter | None = None
    ) -> None:
        self._inbox, self._owner = Inbox(meter=meter), os.getpid()
        self._workers: list[_Worker] = []
        self._owed: list[deque[int]] = [deque() for _ in range(count)]  # the tasks of each
        self._arrived: dict[int, Any] = {}
        self.close = Finalize(self, _stop, (self._workers, self._inbox), exitpriority=0)
        # Not the default context, whose use would make a later `set_start_method` fail.
        method = multiprocessing.get_start_method(allow_none=True)
        context = multiprocessing.get_context(method or multiprocessing.get_all_start_methods()[0])
        start = _start if meter is None else meter.timed(STARTING, _start)
        try:
            for _ in range(count):
                self._workers.append(start(context, _Work(function, meter), self._inbox.address))
        except BaseException:
            self.close()
            raise

    def __contains__(self, number: int) -> bool:
        """Whether this task has been submitted, and its result not yet taken."""
        return number in self._arrived or number in self._owed[number % len(self._owed)]

    @property
    def usable(self) -> bool:
        """False once they are closed, and in a fork of their parent."""
        return self.close.still_active() and self._owner == os.getpid()

    def submit(self, number: int, task: object) -> None:
        """Gives a task to the worker whose turn its number is."""
        turn = number % len(self._workers)
        try:
            self._workers[turn].tasks.put(task)
            self._owed[turn].append(number)
        except BaseException:
            self.close()
            raise

    def result(self, number: int) -> Any:
        """Waits for what the function returns for this task, or raises what it raised."""
        turn = number % len(self._workers)
        try:
            while number not in self._arrived:
                self._arrived[self._owed[turn].popleft()] = _receive(self._workers[turn])
        except BaseException:  # Ctrl-C too, which may have lost a message
            self.close()
            raise
        if isinstance(self._arrived[number], _Failure):
            # With no name for the exception here, which would make a cycle through its traceback.
            raise _with_trace(self._arrived.pop(number))
        return self._arrived.pop(number)


def _with_trace(failure: _Failure) -> Exception:
    failure.error.__cause__ = _InWorkerError(f"\n{failure.trace}")
    return failure.error


def _start(context: Any, work: _Work, address: int) -> _Worker:
    tasks, results = (
        Channel(context) if sys.platform == "linux" else context.Queue() for _ in "12"
    )
    arguments = _Handed(work, tasks), tasks, results, address
    process = context.Process(target=_serve, args=arguments, name="batchloom worker", daemon=True)
    process.start()
    return _Worker(process, tasks, results)


def _receive(worker: _Worker) -> Any:
    while True:
        lived = worker.process.is_alive()  # first, so that a last result is not missed
        try:
            return worker.results.get(lived, _PATIENCE)
        except queue.Empty:
            if lived:
                continue
        except (OSError, EOFError) as error:  # the first parcels ask the worker for a descriptor
            worker.process.join(_TIME_TO_FINISH)
            if worker.process.is_alive():
                raise
            raise ResultLostError from error
        code = worker.process.exitcode
        cause = f"was killed by signal {-code} ({signal.strsignal(-code)})" if code < 0 else ""
        raise WorkerDiedError(f"worker {worker.process.pid} {cause or f'exited with code {code}'}")


def _stop(workers: list[_Worker], inbox: Inbox) -> None:
    deadline = time.monotonic() + _TIME_TO_FINISH
    try:
        for worker in workers:
            worker.tasks.put(None)
        for worker in workers:
            worker.process.join(max(deadline - time.monotonic(), 0))
    finally:
        for process, *channels in workers:
            process.kill()
            process.join()
            process.close()
            for channel in channels:
                channel.cancel_join_thread()
                channel.close()
        inbox.close()


class _Handed:
    """Work that a forked worker inherits, and that any other gets as its first task.

    multiprocessing would write it to a pipe, and wait for ever if the worker died as it started.
    """

    def __init__(self, work: _Work | None, tasks: Any) -> None:
        self._work, self._tasks = work, tasks

    def __reduce__(self) -> tuple[Any, ...]:
        try:  # now, since locks and shared values can be pickled only while a process starts
            self._tasks.put(bytes(ForkingPickler.dumps(self._work)))
        except (pickle.PicklingError, AttributeError, TypeError) as error:
            raise TypeError(
                f"workers that are not forked get their work by pickle, which failed: {error}; "
                "define functions at the top of a module, or use workers=0"
            ) from error
        return _Handed, (None, self._tasks)

    def take(self) -> _Work:
        return pickle.loads(self._tasks.get()) if self._work is None else self._work


def _serve(handed: _Handed, tasks: Any, results: Any, address: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches all, and the parent decides
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # not the parent's, which may save a checkpoint
    threading.Thread(target=_end_with_parent, daemon=True).start()
    results.cancel_join_thread()
    function, meter = handed.take()
    if meter is not None:
        meter.begin_in_worker(function)
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)  # a fork has none of OpenMP's threads, and would wait for them
    results_kept = TASKS_AHEAD + _RESULTS_IN_PARENT + _GAPS
    outbox = Outbox(address, results_kept, shares_arrays=True, meter=meter)
    outbox.serve_this_process()
    waiting: deque[Any] = deque()
    while True:
        while not (waiting and tasks.empty()):  # so that a stop overtakes the tasks before it
            if (task := tasks.get()) is None:
                return
            waiting.append(task)
        try:
            results.put(outbox.pack(partial(function, waiting.popleft())))
        except Exception as error:
            results.put(_Failure(_portable(error), traceback.format_exc()))


def _portable(error: Exception) -> Exception:
    try:
        pickle.loads(pickle.dumps(error))
    except Exception:
        return RuntimeError(f"{type(error).__name__}: {error}")
    return error


def _end_with_parent() -> None:
    # Another fork may hold the pipe that `is_alive` watches, and a fork server may outlive the
    # parent. So neither sign is enough by itself.
    parent: Any = multiprocessing.parent_process()
    started_by = os.getppid()
    while parent.is_alive() and os.getppid() == started_by:
        parent.join(5 * _PATIENCE)
    os._exit(1)
