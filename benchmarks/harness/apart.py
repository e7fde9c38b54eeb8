"""Contenders that each run in a process of their own, which this one measures from outside.

A loader with workers changes its whole process: the heap, what a fork copies, torch's sharing
strategy. Contenders in one process would pay for each other. This needs Linux.
"""

import multiprocessing
import os
import resource
import signal
import statistics
import time
import traceback
import zlib
from collections import deque
from contextlib import suppress

import psutil
import torch
from torch.utils._pytree import tree_map_only

from harness.usage import anonymous_memory, cpu_seconds_of, shared_memory

_LEAST_SECONDS = 0.15  # of a turn, which repeats a quick epoch
_SLOW_STEP = 0.4  # seconds, in which workers fill their queues as they do in training
_EXIT_SECONDS = 5
_GLANCE = 0.02  # seconds


class Apart:
    """One contender. Making it runs a first epoch, for its batches and its memory.

    Args:
        build: Can be pickled, and returns a function that gives an epoch's batches.

    Attributes:
        digests: The first epoch's batches, with a digest in the place of each tensor.
    """

    def __init__(self, build):
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(["torch"])
        self._pipe, theirs = context.Pipe()
        self._host = context.Process(target=_serve, args=(theirs,))
        self._host.start()
        theirs.close()
        self._turns = []
        try:
            self.digests, self._peak_bytes = self._first_epoch(build)
        except BaseException:
            self.close()
            raise

    def take_turn(self):
        own, living = cpu_seconds_of(self._host.pid), self._cpu_seconds()
        self._pipe.send("turn")
        epochs, first, whole, ended = self._answer()
        living = self._cpu_seconds_once_idle() - living
        own = cpu_seconds_of(self._host.pid) - own
        batches = epochs * len(self.digests)
        each = whole / batches, first / epochs, (living + ended) / batches, own / batches
        self._turns.append(each)

    def result(self):
        seconds, first, cpu, parent = zip(*self._turns, strict=True)
        return {
            "seconds": statistics.median(seconds),
            "fastest": min(seconds),
            "slowest": max(seconds),
            "first_batch_seconds": statistics.median(first),
            "cpu_seconds": statistics.median(cpu),
            "parent_seconds": statistics.median(parent),
            "peak_bytes": self._peak_bytes,
        }

    def close(self):
        """A peer's exit may hang on threads or processes that it has left."""
        self._pipe.close()
        self._host.join(_EXIT_SECONDS)
        with suppress(psutil.NoSuchProcess, ProcessLookupError):
            for pid in _family(self._host.pid) if self._host.is_alive() else ():
                os.kill(pid, signal.SIGKILL)
        self._host.join()

    def _first_epoch(self, build):
        """The peak is that of a whole program: all its processes, with torch imported."""
        server = psutil.Process(self._host.pid).parent()
        memory = server.memory_info()
        # These share pages with the new processes, and so their PSS changes too.
        others = [each for each in _family(server.pid) if each != self._host.pid]
        before = anonymous_memory([self._host.pid, *others])
        self._pipe.send(build)
        peak = 0
        while True:
            done = self._pipe.poll(3 * _GLANCE)
            family = _family(self._host.pid)
            peak = max(peak, anonymous_memory(family) + shared_memory(family))
            if done:
                growth = peak + anonymous_memory(others) - before
                return self._answer(), memory.rss - memory.shared + growth

    def _answer(self):
        if isinstance(answer := self._pipe.recv(), Exception):
            raise answer
        return answer

    def _cpu_seconds(self):
        return sum(map(cpu_seconds_of, _family(self._host.pid)))

    def _cpu_seconds_once_idle(self):
        """An endless loader reads ahead after its turn."""
        latest = self._cpu_seconds()
        while True:
            time.sleep(_GLANCE)
            earlier, latest = latest, self._cpu_seconds()
            if latest - earlier < _GLANCE / 5:
                return latest


def _family(pid):
    return [pid, *(each.pid for each in psutil.Process(pid).children(recursive=True))]


def _serve(pipe):
    multiprocessing.set_start_method("fork", force=True)  # or workers would take this process's
    try:
        epoch = pipe.recv()()
        pipe.send(_digests(epoch()))
        while pipe.recv():
            pipe.send(_turn(epoch))
    except (EOFError, BrokenPipeError):
        pass  # the race is over
    except Exception as error:
        pipe.send(error if isinstance(error, ImportError) else RuntimeError(traceback.format_exc()))


def _digests(batches):
    def digest(tensor):
        return tensor.dtype, tensor.shape, tensor.stride(), zlib.crc32(tensor.contiguous().numpy())

    found = []
    for batch in batches:
        found.append(tree_map_only(torch.Tensor, digest, batch))
        if len(found) == 2:
            time.sleep(_SLOW_STEP)
    return found


def _turn(epoch):
    """Epochs run; seconds to their first batches, and in all; CPU time of workers that ended."""
    epochs, first, ended, start = 0, 0.0, _ended_children(), time.perf_counter()
    while (begun := time.perf_counter()) - start < _LEAST_SECONDS:
        batches = iter(epoch())
        held = deque([next(batches)], maxlen=1)  # holds each batch as a loop variable would
        first += time.perf_counter() - begun
        held.extend(batches)
        del held, batches
        epochs += 1
    return epochs, first, begun - start, _ended_children() - ended


def _ended_children():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
