"""A store that fails, shards that are not what was listed, saves that break off, and secrets."""

import errno
import gc
import os
import pickle
import shutil
import subprocess
import sys
import traceback
from collections import Counter
from itertools import count
from pathlib import Path

import numpy as np
import pytest

import batchloom as bl
from batchloom._remote import shard, store
from object_store import HOST
from remote_sets import tar_of
from support import epoch_rows, run_python

PLAN = bl.ByShard(bl.Sequential(10), window=1)


@pytest.fixture
def url(s3):
    bl.save("set", {"x": bl.Concat(list(np.arange(30).reshape(3, 10)))}, shard_bytes=1000)
    return s3.put_folder("set")


def texts(s3):
    for number in range(3):
        s3.put(f"{number}.tar", tar_of({"a.txt": b"%d" % number}))
    return "{0..2}.tar"


def first_tries(fault, tries=2):
    seen = Counter()
    return lambda *request: seen.update([request]) or (fault if seen[request] <= tries else None)


@pytest.mark.parametrize("fault", ["503", "cut", "lost", "stall"])
def test_a_request_that_fails_is_tried_again(s3, url, fault):
    s3.proxy.fault = first_tries(fault, 1)
    options = {"config_kwargs": {"read_timeout": 1}} if fault == "stall" else None
    data = bl.load(url, storage_options=options)
    assert list(epoch_rows(bl.Loader(data, bl.Sequential(10)))) == list(range(30))
    assert s3.proxy.faults >= 7


def test_tries_are_bounded_and_an_outage_loses_no_batch(s3, url):
    batches = iter(bl.Loader(bl.load(url), PLAN))
    s3.proxy.fault = lambda method, path: "503" if "000000/0-x" in path else None
    with pytest.raises(TimeoutError, match=r"cannot reach s3://.*-000000/0-x.* in 6 tries"):
        next(batches)
    assert s3.proxy.faults == store.ATTEMPTS
    s3.proxy.reset()
    assert list(epoch_rows(batches)) == list(range(30))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda s3, key: s3.delete(key), "is missing"),
        (lambda s3, key: s3.put(key, s3.get(key)[:-1] + b"\1"), "is corrupt"),
        (lambda s3, key: s3.put(key, s3.get(key)[:-8]), "has changed since it was listed"),
        (lambda s3, key: s3.put(key, b""), "has changed since it was listed"),
        (lambda s3, key: setattr(s3.proxy, "fault", lambda _, p: "flip" if key in p else None), ""),
    ],
)
def test_a_damaged_shard_is_an_error_in_its_turn(s3, url, damage, message):
    (key,) = s3.keys("000001/0-x")
    batches = iter(bl.Loader(bl.load(url), PLAN))
    damage(s3, key)
    assert next(batches)["x"].tolist() == list(range(10))
    for _ in range(2):
        with pytest.raises(OSError, match=f"{s3.url}/{key} {message}"):
            next(batches)


@pytest.mark.parametrize("beside", ["map", "device"])
def test_a_shard_that_is_missing_for_a_while_loses_no_batch(s3, url, beside):
    data, options = bl.load(url), {}
    if beside == "map":
        data["y"] = bl.Map(range(30))
    else:
        pytest.importorskip("torch")
        options = {"to": "torch", "device": "cpu"}
    loader = bl.Loader(data, bl.ByShard(bl.Sequential(5), window=1), **options)
    (key,), batches = s3.keys("000001/0-x"), iter(loader)
    kept = s3.get(key)
    s3.delete(key)
    seen = [next(batches), next(batches)]
    state = loader.state_dict()
    for _ in range(3):
        with pytest.raises(FileNotFoundError, match=f"{key} is missing"):
            next(batches)
    assert loader.state_dict() == state
    s3.put(key, kept)
    seen += batches
    for name in data:
        assert [row for batch in seen for row in batch[name].tolist()] == list(range(30))


def test_a_store_that_denies_what_is_absent(s3):
    bl.save("whole", {"x": [1, 2]})
    url = s3.put_folder("whole")
    s3.put("table.csv", b"x\n1\n2\n")
    allowed = {f"/{s3.name}/{key}" for key in s3.keys(".")}
    s3.proxy.fault = lambda method, path: None if path in allowed else "403"
    assert list(bl.load(url)["x"]) == list(bl.io.read(f"{s3.url}/table.csv")["x"]) == [1, 2]
    for open_ in bl.load, bl.io.read:
        with pytest.raises(PermissionError, match=f"cannot reach {s3.url}/other"):
            open_(f"{s3.url}/other")


def test_an_old_listing_does_not_hide_a_new_set(s3):
    s3.put("set/notes.txt", b"x")
    assert store.Store().listed(f"{s3.url}/set")
    bl.save("set", {"x": [1]}, shard_bytes=100)
    assert list(bl.load(s3.put_folder("set"))["x"]) == [1]


def test_urls_that_differ_only_in_their_queries_are_not_taken_for_one(s3):
    url = f"http://{HOST}:{s3.proxy.port}/{s3.name}/0.tar"
    with pytest.raises(ValueError, match=r"0.tar is given with two different queries"):
        bl.io.read([f"{url}?part=1", f"{url}?part=2"])


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("s3://KEY:se/cr+et@bucket/a", "s3://bucket/a"),
        ("HTTPS://me:se/cret@host/a?signature=x", "HTTPS://host/a"),
        ("hdfs://host:8020/a@b", "hdfs://host:8020/a@b"),
        ("hf://datasets/a/b@main/c:d@e", "hf://datasets/a/b@main/c:d@e"),
        ("abfs://container@account/a", "abfs://container@account/a"),
    ],
)
def test_what_is_shown_of_a_url(url, shown):
    assert store.public(url) == shown


def test_a_tar_that_changes_after_it_was_listed_is_refused(s3):
    cache = bl.io.Cache("cache", max_bytes=12_000)  # of one tar
    data = bl.io.read(f"{s3.url}/{texts(s3)}", cache=cache)
    s3.put("0.tar", tar_of({"a.txt": b"9"}))
    with pytest.raises(OSError, match=f"{s3.url}/0.tar has changed since it was listed"):
        data["txt"][0]
    gc.collect()
    assert list(bl.io.read(f"{s3.url}/*.tar", cache=cache)["txt"]) == ["9", "1", "2"]


@pytest.mark.parametrize("name", ["bad.tar", "bad.parquet"])
def test_a_file_that_is_not_of_its_format_is_named(s3, name):
    pytest.importorskip("pyarrow")
    s3.put(name, b"no such thing" * 100)
    with pytest.raises(OSError, match=f"{s3.url}/{name}"):
        bl.io.read(f"{s3.url}/{name}")


def test_a_missing_shard_or_set_is_named(s3):
    texts(s3)
    with pytest.raises(FileNotFoundError, match=f"{s3.url}/3.tar is missing"):
        bl.io.read(s3.url + "/{0..3}.tar")
    with pytest.raises(FileNotFoundError, match=f"{s3.url}/none holds no saved data set"):
        bl.load(f"{s3.url}/none")


def test_a_full_disk_is_named(s3, url, monkeypatch):
    def fail(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    batches = iter(bl.Loader(bl.load(url), PLAN))
    with monkeypatch.context() as full:
        full.setattr(os, "fsync", fail)
        with pytest.raises(OSError, match=r"keep s3://.*-000000/.* in .*default: No space left"):
            next(batches)
    assert list(epoch_rows(batches)) == list(range(30))


ON_A_SMALL_DISK = """
import os, sys, batchloom as bl
with open("disk/other", "wb") as other:
    other.write(bytes(96 << 10))
data = bl.load(sys.argv[1], cache=bl.io.Cache("disk/cache", max_bytes=2**30))
batches = iter(bl.Loader(data, bl.Sequential(10_000)))
try:
    next(batches)
except OSError as error:
    print(error)
print(sum(len(files) for folder, _, files in os.walk("disk") if "partial" in folder))
os.remove("disk/other")
print(next(batches)["x"].sum())
"""


def test_a_disk_that_is_really_full(s3):
    Path("disk").mkdir()
    mounted = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=128k none disk && "$@"', "-"]
    if not shutil.which("unshare") or subprocess.run([*mounted, "true"]).returncode:
        pytest.skip("no tmpfs can be mounted here")
    bl.save(url := f"{s3.url}/set", {"x": np.arange(10_000)})
    command = [*mounted, sys.executable, "-c", ON_A_SMALL_DISK, url]
    error, left, total = subprocess.check_output(command, text=True).splitlines()
    assert f"cannot keep {url}/shard-" in error
    assert "disk/cache: No space left on device; make room" in error
    assert (int(left), int(total)) == (0, sum(range(10_000)))


def test_a_large_file_comes_in_pieces(s3, url, monkeypatch):
    monkeypatch.setattr(shard, "_PIECE_BYTES", 1500)
    assert list(epoch_rows(bl.Loader(bl.load(url), PLAN))) == list(range(30))
    assert len(s3.proxy.fetched(".npy")) == 9


def test_over_http_a_failure_is_not_taken_for_a_missing_file(s3):
    pattern = texts(s3)
    s3.proxy.fault = first_tries("503", 3)
    data = bl.io.read(f"http://{HOST}:{s3.proxy.port}/{s3.name}/{pattern}")
    assert list(data["txt"]) == ["0", "1", "2"]


def test_a_save_appears_whole_or_not_at_all(s3):
    def chunks():
        yield {"x": np.arange(30)}
        with pytest.raises(FileNotFoundError):
            bl.load(url)
        raise KeyError("the source broke")

    url = f"{s3.url}/set"
    with pytest.raises(KeyError):
        bl.save(url, chunks(), shard_bytes=80)
    assert s3.keys() == []
    s3.proxy.fault = lambda method, path: "503" if method == "PUT" and "0001/" in path else None
    with pytest.raises(TimeoutError, match="cannot reach"):
        bl.save(url, {"x": np.arange(30)}, shard_bytes=80)
    assert s3.keys() == []

    numbers = count()
    s3.proxy.fault = lambda method, path: "lost" if method == "PUT" and next(numbers) % 2 else None
    bl.save(url, {"x": np.arange(3)})
    s3.proxy.fault = first_tries("lost", 1)
    bl.save(f"{url}2", {"x": np.arange(3)})
    s3.proxy.reset()
    assert list(bl.load(url)["x"]) == list(bl.load(f"{url}2")["x"]) == [0, 1, 2]


def test_overwriting_replaces_a_saved_set_and_nothing_else(s3):
    bl.save("set", {"x": [1]})
    url = s3.put_folder("set")
    with pytest.raises(FileExistsError, match="overwrite=True"):
        bl.save(url, {"x": [2]})
    s3.put("set/shard-1000-0123abcd-000000/manifest.json", b"of a save that was killed")
    for value in 2, 3:
        bl.save(url, {"x": [value]}, overwrite=True)
        assert (list(bl.load(url)["x"]), len(s3.keys())) == ([value], 4)
    s3.put("set/thesis.tex", b"mine")
    with pytest.raises(FileExistsError, match="but nothing else"):
        bl.save(url, {"x": [4]}, overwrite=True)


@pytest.mark.parametrize("overwrite", [False, True])
def test_arrays_that_are_named_like_ours_are_not_replaced(s3, overwrite):
    s3.put("set/2024-weights.npy", b"mine")
    with pytest.raises(FileExistsError, match="but nothing else"):
        bl.save(f"{s3.url}/set", {"x": [1]}, overwrite=overwrite)
    assert s3.keys() == ["set/2024-weights.npy"]


@pytest.mark.parametrize("is_there", [False, True])
def test_of_two_saves_at_once_one_wins(s3, is_there):
    def chunks():
        yield {"x": [1]}
        bl.save(url, {"x": [2]}, overwrite=True)

    url = f"{s3.url}/set"
    if is_there:
        bl.save(url, {"x": [0]})
    with pytest.raises(FileExistsError, match="another process wrote"):
        bl.save(url, chunks(), overwrite=True)
    assert (list(bl.load(url)["x"]), len(s3.keys())) == ([2], 4)


@pytest.mark.parametrize("form", ["options", "login", "signature"])
def test_no_secret_is_kept_or_shown(s3, form):
    secret, place = "hunter" + "2hunter2", f"{HOST}:{s3.proxy.port}/{s3.name}/{texts(s3)}"
    given, options = {
        "options": (f"{s3.url}/*.tar", {"key": "dummy", "secret": secret, "token": secret}),
        "login": (f"http://me:{secret}@{place}", None),
        "signature": (f"http://{place}?signature={secret}", None),
    }[form]
    cache, plan = bl.io.Cache("cache", max_bytes=12_000), bl.ByShard(bl.Sequential(1), window=1)
    loader = bl.Loader(bl.io.read(given, cache=cache, storage_options=options), plan)
    assert (secret in s3.proxy.requests[-1].path) == (form == "signature")
    s3.proxy.fault = lambda method, path: "503"
    with pytest.raises(TimeoutError) as caught:
        list(loader)
    shown = [*traceback.format_exception(caught.value), loader, loader.state_dict()]
    kept = [(p, p.is_file() and p.read_bytes()) for p in Path("cache").rglob("*")]
    assert secret not in repr([shown, kept, pickle.dumps(loader)])


def test_a_pickle_works_in_another_process_with_its_own_credentials(s3, url):
    Path("loader").write_bytes(pickle.dumps(bl.Loader(bl.load(url), PLAN)))
    code = "import pickle; print(sum(b['x'].sum() for b in pickle.load(open('loader', 'rb'))))"
    assert run_python("-c", code) == "435\n"
