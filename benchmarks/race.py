"""Runs contenders in turns, so that a noisy machine slows them alike, and judges the ratios."""

import time
from typing import NamedTuple

import pytest

from timing import MOST_SECONDS, Contender, time_epoch

OURS = "batchloom"


class Target(NamedTuple):
    """We must be `times` as fast as the fastest contender whose name starts with `peers`."""

    times: float
    peers: str
    ours: str = OURS


class Race:
    def __init__(self, benchmark, options):
        self._benchmark, self._options = benchmark, options
        self._info = benchmark.extra_info
        self._info.update(contenders={}, targets=[], scale=options.scale, threads=options.threads)
        self.scale, self.threads = options.scale, options.threads

    def run(
        self, builders, *, batches, check, targets, batch_bytes=None, stopwatch=time_epoch, rounds=5
    ):
        """`check(name, batches)` raises unless the contender does the workload's work."""
        if self._options.brief:
            named = (OURS, *(target.peers for target in targets))
            builders = {name: build for name, build in builders.items() if name.startswith(named)}
            rounds = 3
        contenders = {}
        for name, build in builders.items():
            try:
                contenders[name] = Contender(build, batches, stopwatch)
            except ImportError:
                self._info["contenders"][name] = None  # absent
                continue
            sample = _Sample(contenders[name].epoch())
            check(name, sample)
            assert sample.count > 0, f"{name} gave no batches"
            assert not sample.whole or abs(sample.count - batches) <= 0.1 * batches, name

        def peers_take_turns():
            for name, contender in contenders.items():
                if name != OURS:
                    contender.take_turn()

        self._benchmark.pedantic(contenders[OURS].take_turn, setup=peers_take_turns, rounds=rounds)
        results = {name: contender.result() for name, contender in contenders.items()}
        self._info["contenders"].update(results)
        self._info["batch_bytes"] = batch_bytes
        for times, peers, ours in targets:
            found = [
                result
                for name, result in results.items()
                if name.startswith(peers) and name != ours
            ]
            ratio = (
                min(each["seconds"] for each in found) / results[ours]["seconds"] if found else None
            )
            self.record(f"{ours} against {peers}", ratio, at_least=times, unit="x")

    def measure(self, function):
        """For a workload that has figures but no contenders."""
        return self._benchmark.pedantic(function, rounds=1)

    def record(self, what, value, *, at_least=None, at_most=None, unit=""):
        bound = at_most if at_least is None else at_least
        met = value is not None and (value <= bound if at_least is None else value >= bound)
        sense = "at most" if at_least is None else "at least"
        self._info["targets"].append(
            {
                "what": what,
                "value": value,
                "sense": sense,
                "bound": bound,
                "unit": unit,
                "met": met,
            }
        )

    def judge(self):
        """Targets are set for the plain size and thread count."""
        missed = [t for t in self._info["targets"] if t["value"] is not None and not t["met"]]
        if missed and self.scale == 1 and self.threads is None:
            pytest.fail(
                "; ".join(
                    f"{t['what']} is {t['value']:.4g}, not {t['sense']} {t['bound']}"
                    for t in missed
                ),
                pytrace=False,
            )


class _Sample:
    """An epoch's batches, or as many as come in a few seconds."""

    def __init__(self, batches):
        self._batches, self.count, self.whole = batches, 0, False

    def __iter__(self):
        deadline = None
        for batch in self._batches:
            deadline = deadline or time.perf_counter() + 2 * MOST_SECONDS
            self.count += 1
            yield batch
            if time.perf_counter() > deadline:
                return
        self.whole = True
