"""The cache's bound, what it shares, and what it fetches ahead."""

import gc
import io
import json
import multiprocessing
import os
import subprocess
import sys
import threading
import time
from itertools import islice
from pathlib import Path

import numpy as np
import pytest

import batchloom as bl
from batchloom._remote import cache as cache_module
from batchloom._remote.cache import CacheFolder
from remote_sets import cached_bytes
from support import epoch_rows, run_python

SHARD = 4096 + 800 + 400  # bytes at most: a header, 100 rows and a manifest
PLAN = bl.ByShard(bl.Shuffled(25), window=2)
RANK = """
import json, sys, batchloom as bl
data = bl.load(sys.argv[1], cache=bl.io.Cache("cache", max_bytes=10**6))
loader = bl.Loader(data, bl.ByShard(bl.Shuffled(25), window=2), rank=int(sys.argv[2]), world_size=2)
print(json.dumps([row for batch in loader for row in batch["x"][batch["valid"]].tolist()]))
"""


def numbers(s3, shards):
    parts = np.arange(100 * shards).reshape(shards, 100)
    bl.save("set", {"x": bl.Concat(list(parts))}, shard_bytes=10**6)
    return s3.put_folder("set")


def cache_of(shards, folder="cache"):
    return bl.io.Cache(folder, max_bytes=shards * SHARD)


def fetched_shards(s3):
    return [int(each.path.split("/")[-2][-6:]) for each in s3.proxy.fetched(".npy")]


def eventually(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_the_bound_holds_for_data_of_ten_times_the_cache(s3):
    url, sizes = numbers(s3, 40), []

    def measure(method, path):  # as each request comes, when the most is on its way
        entries = Path("cache").glob("*/entries/*")
        sizes.append(sum(int(each.suffix[1:]) for each in entries))

    s3.proxy.fault = measure
    loader = bl.Loader(bl.load(url, cache=cache_of(4)), PLAN)
    assert sorted(epoch_rows(loader)) == list(range(4000))
    assert max(*sizes, cached_bytes("cache")) <= 4 * SHARD
    assert sorted(fetched_shards(s3)) == list(range(40))


def test_without_by_shard_the_data_must_fit(s3):
    data = bl.load(numbers(s3, 6), cache=cache_of(4))
    with pytest.raises(ValueError, match="wrap the plan in ByShard"):
        next(iter(bl.Loader(data, bl.Shuffled(25))))
    with pytest.raises(OSError, match=r"has no room for .* use a smaller window"):
        next(iter(bl.Loader(data, bl.ByShard(bl.Shuffled(25), window=6))))
    assert not fetched_shards(s3)
    assert len(epoch_rows(bl.Loader(data, PLAN))) == 600


def test_a_host_fetches_its_share_and_no_shard_that_is_finished(s3):
    url = numbers(s3, 12)
    loader = bl.Loader(bl.load(url, cache=cache_of(20)), PLAN, rank=1, world_size=3)
    rows = epoch_rows(loader)
    assert sorted(fetched_shards(s3)) == sorted({row // 100 for row in rows})
    assert sum(each.bytes for each in s3.proxy.fetched("/shard-")) == loader.report().host_bytes[1]

    loader = bl.Loader(bl.load(url, cache=cache_of(20)), PLAN)
    before = epoch_rows(islice(loader, 41))
    resumed = bl.Loader(bl.load(url, cache=cache_of(20, "other")), PLAN)
    resumed.load_state_dict(json.loads(json.dumps(loader.state_dict())))
    s3.proxy.reset()
    assert sorted([*before, *epoch_rows(resumed)]) == list(range(1200))
    assert len(fetched_shards(s3)) == 2


def test_the_next_window_is_fetched_while_the_caller_works(s3):
    batches = iter(bl.Loader(bl.load(numbers(s3, 10), cache=cache_of(20)), PLAN))
    next(batches)
    eventually(lambda: len(fetched_shards(s3)) >= 4)
    assert len(fetched_shards(s3)) < 10
    del batches
    eventually(lambda: not list(Path("cache").glob("*/holds/*")))


def test_from_the_second_epoch_on_the_next_is_fetched_ahead(s3):
    url = numbers(s3, 8)
    loader = bl.Loader(bl.load(url, cache=cache_of(6)), PLAN, rank=0, world_size=4)
    loader.set_epoch(1)
    own = {row // 100 for row in epoch_rows(loader)}
    local = bl.Loader(bl.load("set"), PLAN, rank=0, world_size=4)
    local.set_epoch(2)
    expected = list(epoch_rows(local))
    eventually(lambda: not list(Path("cache").glob("*/holds/*")))  # so that others find room
    assert set(fetched_shards(s3)) == own | {row // 100 for row in expected} != own
    s3.proxy.reset()
    s3.proxy.fault = lambda method, path: "503"
    assert list(epoch_rows(loader)) == expected


def test_the_ranks_of_a_host_fetch_each_shard_once(s3, monkeypatch):
    monkeypatch.setenv("GROUP_WORLD_SIZE", "1")
    command = [sys.executable, "-c", RANK, numbers(s3, 6)]
    ranks = [subprocess.Popen([*command, rank], stdout=subprocess.PIPE) for rank in "01"]
    rows = [json.loads(each.communicate()[0]) for each in ranks]
    assert sorted(rows[0] + rows[1]) == list(range(600))
    assert {row // 100 for row in rows[0]} == set(range(6))
    assert sorted(fetched_shards(s3)) == list(range(6))


def test_a_kill_in_mid_fetch_leaves_a_cache_that_works(s3):
    url, asked = numbers(s3, 6), threading.Event()
    s3.proxy.fault = lambda method, path: (asked.set() or "stall") if ".npy" in path else None
    with subprocess.Popen([sys.executable, "-c", RANK, url, "0"]) as rank:
        assert asked.wait(120)
        rank.kill()
    assert list(Path("cache").glob("*/entries/*/partial"))
    assert list(Path("cache").glob("*/holds/*"))
    s3.proxy.reset()
    loader = bl.Loader(bl.load(url, cache=cache_of(3)), PLAN)
    assert sorted(epoch_rows(loader)) == list(range(600))


def test_a_terminal_shows_the_wait(s3, monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    data = bl.load(numbers(s3, 2))
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    s3.proxy.fault = lambda *_: eventually(lambda: "fetching 2 shards" in terminal.getvalue())
    assert len(next(iter(bl.Loader(data, PLAN)))["x"]) == 25
    assert cached_bytes("default") > 1600


def test_what_is_in_use_is_never_evicted_and_the_oldest_goes_first(tmp_path, monkeypatch):
    monkeypatch.setattr(cache_module, "PATIENCE", 0)
    ours, theirs = CacheFolder(tmp_path, 30), CacheFolder(tmp_path, 30)

    def entries():
        return "".join(sorted(each.stem for each in tmp_path.glob("*/entries/*")))

    held = theirs.hold([("a", 10)])
    for key in "bcbd":
        ours.hold([(key, 10)])
        time.sleep(0.02)  # for the file system's clock
    assert entries() == "abd"
    assert ours.hold_ahead([("e", 20)]) == []
    with pytest.raises(OSError, match="beside the shards that others use"):
        ours.hold([("e", 15), ("f", 15)])
    del held
    gc.collect()
    ours.hold([("e", 15), ("f", 15)])
    assert entries() == "ef"


def test_other_users_can_neither_read_nor_plant_shards(tmp_path, monkeypatch):
    tmp_path.chmod(0o777)
    CacheFolder(tmp_path, 30).hold([("a", 10)])
    (own,) = tmp_path.iterdir()
    assert own.stat().st_mode & 0o777 == 0o700
    own.chmod(0o777)
    CacheFolder(tmp_path, 30).hold([("a", 10)])
    assert own.stat().st_mode & 0o777 == 0o700

    other = os.geteuid() + 1
    own.rename(tmp_path / f"user-{other}")
    own.symlink_to(tmp_path / f"user-{other}")
    for user in os.geteuid(), other:
        monkeypatch.setattr(os, "geteuid", lambda user=user: user)
        with pytest.raises(PermissionError, match="is a link, or belongs to another user"):
            CacheFolder(tmp_path, 30).hold([("a", 10)])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: bl.io.Cache("cache", max_bytes=0), "max_bytes"),
        (lambda: bl.io.Cache("memory://cache", max_bytes=1), "expected a local folder"),
        (lambda: bl.io.read("memory://a.tar", cache="cache"), r"must be a bl.io.Cache\("),
        (lambda: bl.load("memory://a", storage_options="key"), "must be a dict"),
    ],
)
def test_bad_arguments(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()


def test_python_exits_without_fetching_what_lay_ahead(s3):
    code = RANK.rpartition("print")[0] + "batches = iter(loader); next(batches)"
    url, shards = numbers(s3, 40), set()

    def delay_those_ahead(method, path):
        shards.update(path.split("/")[3:-1])
        time.sleep(len(shards) > 2)

    s3.proxy.fault = delay_those_ahead
    assert run_python("-c", code, url, "0") == ""
    assert len(shards) <= 5
    assert not list(Path("cache").glob("*/holds/*"))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning", "ignore:os.fork")
def test_workers_keep_no_shard_on_the_disk(s3):
    data = {**bl.load(numbers(s3, 6), cache=cache_of(4)), "y": bl.Map(range(600))}
    batches = [next(later := iter(bl.Loader(data, PLAN, workers=2)))]
    workers = multiprocessing.active_children()
    assert len(workers) >= 2
    for mapped in filter(Path.exists, (Path(f"/proc/{each.pid}/maps") for each in workers)):
        assert str(Path("cache").resolve()) not in mapped.read_text()
    batches += later
    assert sorted(epoch_rows(batches)) == list(range(600))
    assert all((batch["x"] == batch["y"]).all() for batch in batches)
