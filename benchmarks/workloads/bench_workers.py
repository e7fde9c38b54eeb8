"""Users' own datasets and collate functions, under `install()` and the drop-in DataLoader."""

import sys
from functools import partial

import pytest

from harness.race import OURS
from peers import workers as peers
from workloads import user_datasets as sets

pytestmark = [
    pytest.mark.unscaled,
    pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's clocks and memory figures"),
]

DROP_IN, TORCH, BARE = "batchloom's DataLoader", "torch DataLoader", "bare __getitem__ calls"
FILE_SYSTEM = {"torch DataLoader, file_system": peers.file_system}
PERSISTENT = {"num_workers": peers.WORKERS, "persistent_workers": True}
FIGURES = {
    "seconds": "time",
    "cpu_seconds": "CPU time",
    "parent_seconds": "the parent's CPU time",
    "peak_bytes": "memory",
}


class Figures:
    """One race's. Each target holds for the worse of `install()` and the drop-in."""

    def __init__(self, race, results):
        self._race, self._results = race, results

    def gain(self, key, at_least):
        what = f"gain in {FIGURES[key]}, over {TORCH}"
        self._race.record(what, 1 / self._share(key, TORCH), at_least=at_least, unit="x")

    def cost(self, key, at_most, peer=TORCH):
        what = f"{FIGURES[key]}, against {peer}"
        self._race.record(what, self._share(key, peer), at_most=at_most, unit="x")

    def _share(self, key, peer):
        ours = max(self._results[name][key] for name in (OURS, DROP_IN))
        return ours / self._results[peer][key]


@pytest.fixture
def compare(race, tmp_path):
    """Races, and records what must hold of every workload."""

    def run(workload, batches, *, limits=(), others=(), rounds=None, **options):
        if workload in (sets.mnist, sets.cifar):
            pytest.importorskip("torchvision")
        job, epochs = peers.Job(partial(workload, tmp_path, batches), **options), {}

        def builders(contenders):
            return {name: partial(peer, job) for name, peer in dict(contenders).items()}

        def check(name, digests):
            epochs[name] = digests
            assert len(digests) == batches, name
            assert name in limits or digests == epochs[TORCH], name

        drop_in = partial(peers.drop_in, proven=workload in sets.PROVEN)
        named = {TORCH: peers.data_loader, OURS: peers.installed, DROP_IN: drop_in, **dict(limits)}
        results = race.run_apart(
            builders(named), check=check, rounds=rounds or race.rounds(5), unnamed=builders(others)
        )
        figures = Figures(race, results)
        figures.cost("seconds", 1.03)
        figures.cost("peak_bytes", 1.25)
        return figures

    return run


def cases(*rows):
    return [pytest.param(*row, id=row[0].__name__) for row in rows]


@pytest.mark.parametrize(
    ("workload", "batches", "in_all", "in_parent"),
    cases(
        (sets.tuples, 200, 6, 8),
        (sets.dicts, 100, 6, 8),
        (sets.padded, 200, 6, 8),
        (sets.arrays, 32, 6, 20),
        (sets.detection, 12, 7, 20),
        (sets.volumes, 10, 5, 20),
        (sets.json_lines, 200, 4, 8),
        (sets.mnist, 50, 20, 1),
        (sets.cifar, 30, 20, 1),
    ),
)
def test_workers(compare, workload, batches, in_all, in_parent):
    # The other libraries have no streams of torch's kind, nor its workers' random draws.
    indexed = workload is not sets.json_lines and workload not in sets.PROVEN
    others = FILE_SYSTEM | (peers.OTHER_LIBRARIES if indexed else {})
    figures = compare(workload, batches, others=others, **PERSISTENT)
    figures.gain("cpu_seconds", in_all)
    figures.gain("parent_seconds", in_parent)


def test_workers_with_pillow(compare):
    limits, others = {BARE: peers.bare_calls}, FILE_SYSTEM | peers.OTHER_LIBRARIES
    figures = compare(sets.photos, 4, limits=limits, others=others, **PERSISTENT)
    figures.cost("cpu_seconds", 1.15, BARE)
    figures.gain("parent_seconds", 20)


@pytest.mark.parametrize(
    ("workload", "batches", "times"), cases((sets.tuples, 200, 1.3), (sets.volumes, 10, 1.5))
)
def test_no_workers(compare, race, workload, batches, times):
    compare(workload, batches, rounds=2 * race.rounds(5)).gain("cpu_seconds", times)


@pytest.mark.parametrize(("workload", "batches"), cases((sets.padded, 200), (sets.detection, 12)))
def test_own_collate(compare, race, workload, batches):
    """Without workers no stage is ours, so it takes many turns to see a difference."""
    compare(workload, batches, rounds=3 * race.rounds(7))


@pytest.mark.parametrize(
    ("workload", "workers"),
    [
        pytest.param(workload, workers, id=f"{workload.__name__}-{workers}")
        for workers in (0, peers.WORKERS)
        for workload in (sets.tuples, sets.padded, sets.arrays, sets.table)
    ],
)
def test_short_epochs(compare, race, workload, workers):
    """Four batches, for which any workers are started anew."""
    compare(workload, 4, rounds=2 * race.rounds(7), num_workers=workers)
