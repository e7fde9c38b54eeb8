"""The memory and CPU time of a contender, its worker processes included."""

import ctypes
import gc
import os
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil


class Usage:
    """Make it before a contender is set up, and settle it after the first epoch."""

    def __init__(self):
        self._others = set(psutil.Process().children())
        self._workers = set()
        self._resident = None
        if sys.platform == "linux":
            private_memory()
            Path("/proc/self/clear_refs").write_text("5")  # resets the peak
            self._resident = _status("VmRSS")

    def settle(self):
        """Adopts the new worker processes. Returns the peak bytes, where the system tells them."""
        self._workers = set(psutil.Process().children()) - self._others
        if self._resident is None:
            return None
        unshared = sum(worker.memory_full_info().uss for worker in self._workers)
        return _status("VmHWM") - self._resident + unshared

    def cpu_seconds(self):
        living = sum(sum(worker.cpu_times()[:2]) for worker in self._workers)
        ended = os.times()
        return time.process_time() + living + ended.children_user + ended.children_system


def private_memory():
    """Bytes in use that no file backs."""
    while gc.collect():  # a finaliser can leave more garbage
        pass
    ctypes.CDLL(None).malloc_trim(0)
    return _status("RssAnon")


def cpu_seconds_of(pid):
    """By the process's CPU clock, since psutil counts in ticks of 10 ms. 0 once it is gone."""
    clock = ctypes.c_int()
    with suppress(OSError):
        if ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)) == 0:
            return time.clock_gettime(clock.value)
    return 0.0


def anonymous_memory(pids):
    """These processes' PSS in bytes, less files and shared memory."""
    return sum(_share(pid, "Pss_Anon") for pid in pids)


def shared_memory(pids):
    """In bytes. A batch that waits in torch's queue is in no PSS, but its segment is held open."""
    segments = {}
    for pid in pids:
        for descriptor in _descriptors(pid):
            with suppress(OSError):  # it has been closed
                if str(descriptor.readlink()).startswith(("/dev/shm/", "/memfd:")):
                    status = descriptor.stat()
                    segments[status.st_dev, status.st_ino] = 512 * status.st_blocks
    return max(sum(segments.values()), sum(_share(pid, "Pss_Shmem") for pid in pids))


def _descriptors(pid):
    try:
        return list(Path(f"/proc/{pid}/fd").iterdir())
    except (ProcessLookupError, FileNotFoundError):
        return []


def _share(pid, field):
    try:
        return _bytes_in(f"/proc/{pid}/smaps_rollup", field)
    except (ProcessLookupError, FileNotFoundError):
        return 0


def _status(field):
    return _bytes_in("/proc/self/status", field)


def _bytes_in(path, field):
    lines = Path(path).read_text().splitlines()
    return 1024 * next(int(line.split()[1]) for line in lines if line.startswith(field))
