"""Runs contenders in turns, so that a noisy machine slows them alike, and judges the ratios."""

import os
import time
from contextlib import ExitStack, closing, suppress
from typing import NamedTuple

import pytest

import batchloom as bl
from harness.timing import Contender, on_cores, time_epoch

OURS = "batchloom"
_LEAST_CHECKED = 12  # batches, however slow, since some checks are of a mean
_GATE_SHARE = 1 / 3  # of its target, below which a timed ratio is no longer put down to noise


class Target(NamedTuple):
    """We must be `times` as fast as the fastest contender whose name starts with `peers`."""

    times: float
    peers: str
    ours: str = OURS


class Race:
    """One workload. Its figures go into pytest-benchmark's `extra_info`."""

    def __init__(self, benchmark, *, scale=1, brief=False, gate=False):
        self.scale = scale
        self._benchmark, self._gate = benchmark, gate
        self._brief = brief or gate or scale > 1
        self._turn_seconds = 0.2 if gate else 1.0
        self._info = benchmark.extra_info
        self._info.update(contenders={}, targets=[], scale=scale, brief=self._brief)
        self._info["complete"] = False  # until the workload has passed all of its checks
        self._info["threads"] = bl.build_config()["threads"]

    def run(
        self,
        builders,
        *,
        batches,
        check,
        targets,
        batch_bytes=None,
        limits=(),
        stopwatch=time_epoch,
        rounds=5,
    ):
        """Checks and times each contender.

        Args:
            builders: By name, a function that sets a contender up. It returns another, which plans
                an epoch and gives its batches.
            check: `check(name, batches)` raises unless the contender does the workload's work.
            limits: Contenders that do less work, and so are not peers to be ahead of.
        """
        if self._brief:
            named = (OURS, *(target.peers for target in targets))
            builders = {name: build for name, build in builders.items() if name.startswith(named)}
        entries = {name: (build, None) for name, build in builders.items()}
        if not self._brief and hasattr(os, "sched_setaffinity"):
            fewer = [count for count in (1, 2) if count < self._info["threads"]]
            entries |= {_on_threads(count): (builders[OURS], count) for count in fewer}

        contenders = {}
        for name, (build, cores) in entries.items():
            try:
                with on_cores(cores):  # a loader takes its thread count from them
                    contenders[name] = Contender(build, batches, stopwatch, self._turn_seconds)
            except ImportError:
                self._info["contenders"][name] = None  # absent
                continue
            verify(name, contenders[name].epoch, batches, check, 2 * self._turn_seconds)

        def others_take_turns():
            for name, contender in contenders.items():
                if name != OURS:
                    contender.take_turn()

        rounds = self.rounds(rounds)
        self._benchmark.pedantic(contenders[OURS].take_turn, setup=others_take_turns, rounds=rounds)
        self._info["contenders"].update({name: each.result() for name, each in contenders.items()})
        self._info["batch_bytes"] = batch_bytes

        peers = {name: each for name, each in contenders.items() if not name.startswith(OURS)}
        for times, prefix, ours in targets:
            named = [each for name, each in peers.items() if name.startswith(prefix)]
            self._compare(f"{ours} against {prefix}", contenders.get(ours), named, times)
        field = [name for name in builders if not name.startswith(OURS) and name not in limits]
        if len(field) > 1 and not self._brief:
            # Nobody is the fastest of a field from which one is absent.
            rivals = [peers[name] for name in field] if peers.keys() >= set(field) else []
            what = f"{OURS} against the fastest of {len(field)} peers"
            self._compare(what, contenders[OURS], rivals, 1)

    def run_apart(self, builders, *, check, rounds, unnamed):
        """Checks and times contenders in processes of their own. Returns their results by name.

        Args:
            builders: As for `run`, but they must pickle. An absent contender's result is None.
            check: `check(name, digests)` is given each contender's first epoch, in their order.
            unnamed: More builders, of peers that no target names.
        """
        from harness.apart import Apart  # which needs torch

        builders, contenders = builders | ({} if self._brief else unnamed), {}
        with ExitStack() as stack:
            for name, build in builders.items():
                with suppress(ImportError):
                    contenders[name] = stack.enter_context(closing(Apart(build)))
                    check(name, contenders[name].digests)
            turns = [*contenders.values()] * rounds
            self.measure(lambda: [contender.take_turn() for contender in turns])
        results = dict.fromkeys(builders) | {name: one.result() for name, one in contenders.items()}
        self._info.update(contenders=results, batch_bytes=None)
        return results

    def rounds(self, wanted):
        return min(wanted, 3) if self._brief else wanted

    def sized(self, rows):
        """For data that is slow to make. Counts need less of it."""
        return rows * self.scale

    def measure(self, function):
        """For a workload that has figures but no contenders."""
        return self._benchmark.pedantic(function, rounds=1)

    def note(self, **figures):
        self._info.update(figures)

    def record(self, what, value, *, at_least=None, at_most=None, unit=""):
        bound = at_most if at_least is None else at_least
        met = value is not None and (value <= bound if at_least is None else value >= bound)
        sense = "at most" if at_least is None else "at least"
        target = {"what": what, "value": value, "sense": sense, "bound": bound, "unit": unit}
        self._info["targets"].append({**target, "met": bool(met)})

    def judge(self):
        """Targets are set for the plain size."""
        self._info["complete"] = True
        missed = [
            f"{each['what']} is {each['value']:.6g}, not {each['sense']} {each['bound']:.6g}"
            for each in self._info["targets"]
            if each["value"] is not None and not each["met"]
        ]
        if missed and self.scale == 1:
            pytest.fail("; ".join(missed), pytrace=False)

    def _compare(self, what, ours, peers, times):
        if ours is None or not peers:
            ratio = None
        elif self._gate:
            tries = zip(ours.seconds, *(each.seconds for each in peers), strict=True)
            ratio = max(min(theirs) / own for own, *theirs in tries)
        else:
            ratio = min(each.result()["seconds"] for each in peers) / ours.result()["seconds"]
        self.record(what, ratio, at_least=times * (_GATE_SHARE if self._gate else 1), unit="x")


class Checks(Race):
    """Checks every contender's batches. It times nothing, and so suits a busy machine."""

    def run(self, builders, *, batches, check, **_timing_options):
        for name, build in builders.items():
            verify(name, build(), batches, check, seconds=0.1)
        self.measure(lambda: None)

    def rounds(self, wanted):
        return 1

    def judge(self):
        """Nor are its results ever reported."""


def _on_threads(count):
    return f"{OURS}, {count} thread{'s' * (count > 1)}"


def verify(name, epoch, batches, check, seconds):
    sample = _Sample(epoch(), seconds)
    check(name, sample)
    assert sample.count > 0, f"{name} gave no batches"
    assert not sample.whole or abs(sample.count - batches) <= 0.1 * batches, name


class _Sample:
    """An epoch's batches, or as many as come in `seconds`."""

    def __init__(self, batches, seconds):
        self._batches, self._seconds = batches, seconds
        self.count, self.whole = 0, False

    def __iter__(self):
        deadline = None
        for batch in self._batches:
            deadline = deadline or time.perf_counter() + self._seconds
            self.count += 1
            yield batch
            if self.count >= _LEAST_CHECKED and time.perf_counter() > deadline:
                return
        self.whole = True
