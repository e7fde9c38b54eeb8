"""Shards in S3: moto's server on this machine, behind a proxy that delays each request by 20 ms.

The server takes its share of the cores, from every contender alike.
"""

import json
import os
import shutil
import subprocess
import sys
import time
from importlib.util import find_spec
from itertools import count, cycle, islice
from math import inf
from pathlib import Path
from statistics import median
from urllib.request import urlopen

import numpy as np
import pytest

import batchloom as bl
import object_store
from harness.race import OURS
from peers import remote as peers
from remote_sets import Bucket, cached_bytes

pytest.importorskip("moto")
pytestmark = pytest.mark.unscaled

DELAY, HOSTS, SHARDS = 0.02, 4, 256
NO_CALLS_HOME = {"HF_HUB_OFFLINE": "1", "LITDATA_DISABLE_VERSION_CHECK": "1"}


class Server:
    def __init__(self, process):
        self.port, self.upstream = map(int, process.stdout.readline().split())
        self.bucket = Bucket(self, "bench")

    def bytes_sent(self):
        with urlopen(f"http://{object_store.HOST}:{self.port}/_bytes") as answer:
            return int(answer.read())


@pytest.fixture
def server(monkeypatch, tmp_path):
    pytest.importorskip("s3fs").S3FileSystem.clear_instance_cache()
    monkeypatch.chdir(tmp_path)
    command = [sys.executable, object_store.__file__, str(DELAY)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        server = Server(process)
        own = {"PYTHONPATH": str(Path(__file__).parents[1])}
        for name, value in (object_store.environment(server.port) | NO_CALLS_HOME | own).items():
            monkeypatch.setenv(name, value)
        yield server
    shutil.rmtree(tmp_path)


@pytest.fixture
def share(request):
    """Of the data, of which `--check` needs little."""
    return 1 / 16 if request.config.option.check else 1


@pytest.fixture
def epoch(server):
    """Times one, in a process of its own."""
    command, pipe = [sys.executable, "-m", "peers.remote"], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as process:

        def timed(name, kind, url, cache, workers=0, limit=inf):
            print(name, kind, url, cache, workers, limit, file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        yield timed


def result_of(runs, batch_size):
    seconds = [run["seconds"] * batch_size / run["rows"] for run in runs]
    return {
        "seconds": median(seconds),
        "fastest": min(seconds),
        "slowest": max(seconds),
        "first_batch_seconds": median(run["first"] for run in runs),
        "cpu_seconds": median(run["cpu"] * batch_size / run["rows"] for run in runs),
        "peak_bytes": None,
    }


@pytest.mark.parametrize(("kind", "times"), [("tokens", 2), ("jpeg", 1.3)], ids=["tokens", "jpeg"])
def test_remote(race, server, epoch, share, request, kind, times):
    """An epoch from opening the data on. Peers run with no workers, and with one for each core.

    A peer is stopped once it has taken longer than another's whole epoch, and that time is shown
    as its least. The fastest then takes turns with ours.
    """
    if kind == "tokens":
        shape = int(2**17 * share), peers.LENGTH
        rows = list(map(bytes, np.random.default_rng(0).integers(50_000, size=shape, dtype="u2")))
        form = ["torch.int64", peers.LENGTH]
    else:
        photos = sorted(request.getfixturevalue("reference").glob("data/images/coco/*/*/*.jpg"))
        rows = list(islice(cycle(map(Path.read_bytes, photos)), int(2048 * share)))
        form = ["torch.float32", 3, peers.SIDE, peers.SIDE]
    contenders, caches = {}, (f"cache-{n}" for n in count())
    absent = dict.fromkeys(peers.LOADERS.keys() - peers.installed().keys())
    for name, loader in peers.installed().items():
        loader.write(kind, rows, Path(name).absolute())
        url = server.bucket.put_folder(name)
        if name != OURS:
            shutil.rmtree(name)
        for workers in [0] if name == OURS else [len(os.sched_getaffinity(0)), 0]:
            contenders[f"{name}, {workers} workers" if workers else name] = name, url, workers

    def cold(label, limit=inf):
        name, url, workers = contenders[label]
        found = {label: epoch(name, kind, url, cache := next(caches), workers, limit)}
        if name == OURS:
            found[f"{OURS}, warm"] = epoch(name, kind, url, cache)
            found[f"{OURS}, local"] = epoch(name, kind, name, cache)
        shutil.rmtree(cache, ignore_errors=True)
        return found

    def take_turns():
        heats, best, limit = {}, None, inf
        # Mosaic comes last, because it is slow on tokens, and the first has no limit.
        for label in sorted([*contenders][1:], key=lambda label: label.startswith("mosaic")):
            run = cold(label, limit)[label]
            if run["seconds"] < limit:
                best, limit = label, run["seconds"]
            elif run["rows"] < len(rows):
                label, run = f"{label}, at least", {**run, "rows": len(rows)}
            heats[label] = [run]
        turns = [cold(OURS) | (cold(best) if best else {}) for _ in range(race.rounds(3))]
        return heats | {label: [turn[label] for turn in turns] for label in turns[0]}

    runs = race.measure(take_turns)
    for label, own in runs.items():
        assert all(run["form"] == form and run["rows"] >= 0.99 * len(rows) for run in own), label
    results = {label: result_of(own, peers.BATCH_SIZES[kind]) for label, own in runs.items()}
    race.note(contenders=results | absent, batch_bytes=None)
    ours = results[OURS]["seconds"]
    theirs = [results[label]["seconds"] for label in [*contenders][1:] if label in results]
    fastest = None if absent else min(theirs) / ours
    race.record("cold cache, against the fastest peer", fastest, at_least=times, unit="x")
    # From the first batch on, since opening a URL takes a request and an import.
    warm, local = (
        median(run["seconds"] - run["first"] for run in runs[f"{OURS}, {place}"])
        for place in ("warm", "local")
    )
    race.record("warm cache, of a local set's time", 100 * warm / local, at_most=110, unit="%")


def test_remote_bytes_and_resuming(race, server, share):
    lengths = np.random.default_rng(0).lognormal(6, 1, int(50_000 * share)).astype(np.int64) + 1
    tokens = np.resize(np.arange(50_000, dtype="u2"), lengths.sum())
    data = {"x": bl.Ragged(tokens, np.r_[0, lengths.cumsum()])}
    bl.save("set", data, shard_bytes=tokens.nbytes // int(SHARDS * share))
    url, caches = server.bucket.put_folder("set"), (f"cache-{n}" for n in count())
    total = sum(path.stat().st_size for path in Path("set").rglob("*") if path.is_file())

    def loader(cache=None, max_bytes=2**36, window=8, **ranks):
        data = bl.load(url, cache=bl.io.Cache(cache or next(caches), max_bytes=max_bytes))
        return bl.Loader(data, bl.ByShard(bl.Chunks(2, peers.LENGTH), window=window), **ranks)

    def fetched_by(host):
        before = server.bytes_sent()
        list(loader(rank=host, world_size=HOSTS))
        return server.bytes_sent() - before

    most = race.measure(lambda: max(map(fetched_by, range(HOSTS))))
    race.record("a host's bytes, of its share", most * HOSTS / total, at_most=1.15, unit="x")

    bound, peak = int(total / 10 / share**0.5), 0
    for step, _ in enumerate(loader("small", bound, window=max(int(8 * share), 1))):
        while step % 8 == 0:
            try:
                peak = max(peak, cached_bytes("small"))
                break
            except FileNotFoundError:  # evicted as it was measured
                pass
    race.record("the cache's peak, of its bound", 100 * peak / bound, at_most=100, unit="%")

    def first_batch(state):
        begun, batches = time.perf_counter(), loader()
        batches.load_state_dict(state)
        next(iter(batches))
        seconds = time.perf_counter() - begun
        time.sleep(1)  # for what was being fetched ahead
        return seconds

    late = loader()
    start = late.state_dict()
    late.seek(0, int(0.9 * len(late)))
    pairs = [(first_batch(start), first_batch(late.state_dict())) for _ in range(race.rounds(5))]
    fresh, resumed = map(median, zip(*pairs, strict=True))
    race.record("the first batch at 90%, of the first", resumed / fresh, at_most=2, unit="x")


def test_remote_labels(race, share):
    """Ten million rows, sorted by their thousand labels. A global batch has 1,024."""
    rows, batch_size = int(40_000 * share), 256
    labels = np.arange(SHARDS * rows) * 1000 // (SHARDS * rows)

    def variety(order):
        batches = np.sort(labels[order].transpose(1, 0, 2).reshape(order.shape[1], -1))
        return 1 + (np.diff(batches) != 0).sum(axis=1).mean()

    def ours(window):
        data = {"row": bl.Concat(np.split(np.arange(len(labels)), SHARDS))}
        plan = bl.ByShard(bl.Shuffled(batch_size), window=window)
        hosts = (bl.Loader(data, plan, rank=host, world_size=HOSTS) for host in range(HOSTS))
        return np.array([[batch["row"] for batch in host][:-1] for host in hosts])

    window, theirs = 8, None
    if find_spec("streaming"):
        order = peers.mosaic_order(np.full(SHARDS, rows), HOSTS, batch_size)[:, :-1]
        window, theirs = shards_in_use(order // rows) - 1, variety(order)
    order = race.measure(lambda: ours(window))
    race.note(window=window, labels=variety(order), mosaic_labels=theirs)
    assert shards_in_use(order // rows) <= window + 1
    what = "labels in a global batch, against Mosaic's with as many shards in the cache"
    race.record(what, theirs and variety(order) / theirs, at_least=1, unit="x")


def shards_in_use(shards):
    """The most that a host has begun and not finished, given each entry's by host and step."""
    most = 0
    for host in shards:
        steps = [np.flatnonzero((host == shard).any(axis=1)) for shard in np.unique(host)]
        first, last = np.array([own[[0, -1]] for own in steps]).T
        most = max(most, *(int(((first <= step) & (step <= last)).sum()) for step in first))
    return most
