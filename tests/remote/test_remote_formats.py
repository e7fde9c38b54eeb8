"""Data at a URL gives the batches that its local copy gives."""

import io
import json
import pickle
from pathlib import Path

import numpy as np
import pytest

import batchloom as bl
from batchloom import cli
from remote_sets import documents, tar_of
from sample_files import write_encrypted
from support import snapshots

PLANS = [
    bl.Shuffled(16),
    bl.Chunks(4, 64),
    bl.ByShard(bl.Sequential(16), window=2),
    bl.ByShard(bl.Shuffled(16), window=2),
    bl.ByShard(bl.Chunks(4, 64, segments=True), window=2),
    bl.ByShard(bl.Buckets(batch_size=8, by="tokens"), window=2),
    bl.ByShard(bl.Packed(2, 256), window=2),
]


def batches(data, plan=None, **options):
    return snapshots(bl.Loader(data, plan or bl.ByShard(bl.Shuffled(4), window=2), **options))


def labelled(data):
    return {**data, "next": data["tokens"].replace(shift=1, pad_value=-1, dtype="int64")}


def write_parquet(path, columns, **options):
    arrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    parquet.write_table(arrow.table(columns), path, **options)


def write_token_files(**options):
    for number in range(4):
        data = documents(40 + number, 100 * number)
        tokens = [row.tolist() * (at % 9 > 0) for at, row in enumerate(data["tokens"])]
        columns = {"tokens": tokens, "row": data["row"]}
        write_parquet(f"set/part-{number}.parquet", columns, row_group_size=16, **options)


def write_tars(sample, shards=3):
    Path("set").mkdir()
    for shard in range(shards):
        rows = range(10 * shard, 10 * shard + 4 + shard)
        files = {f"{row}.{name}": data for row in rows for name, data in sample(row).items()}
        Path(f"set/{shard:02}.tar").write_bytes(tar_of(files))


def photograph(row):
    from pictures import encoded, photo

    kind, name = ("JPEG", "jpg") if row < 20 else ("PNG", "png")
    described = {"cls": b"%d" % row, "json": b'{"a": %d}' % row, **({"txt": b"x"} if row else {})}
    return {name: encoded(photo(24, 32, row), kind), **described}


def test_a_saved_set_under_every_plan(s3):
    bl.save("set", documents(), shard_bytes=16_000)
    local, remote = labelled(bl.load("set")), labelled(bl.load(s3.put_folder("set")))
    assert {each.path for each in s3.proxy.requests} == {f"/{s3.name}/set/shards.json"}
    for plan in PLANS:
        for options in {}, {"rank": 1, "world_size": 2, "index": True, "threads": 3}:
            assert batches(remote, plan, **options) == batches(local, plan, **options), plan
    for options in {"rows": [200, 5, 5, 90]}, {"static": True}:
        assert batches(remote, **options) == batches(local, **options)
    assert bl.Loader(remote, PLANS[0]).spec() == bl.Loader(local, PLANS[0]).spec()
    paths = [each.path for each in s3.proxy.fetched()]
    assert len(paths) == len(set(paths))


@pytest.mark.parametrize("shard_bytes", [None, 600])
def test_every_kind_of_column(s3, shard_bytes):
    sparse, torch = pytest.importorskip("scipy.sparse"), pytest.importorskip("torch")
    from pictures import encoded, photo
    from recordings import encoded as recorded
    from recordings import noise

    graph = {"nodes": np.ones((2, 3)), "senders": [0], "receivers": [1]}
    files = [encoded(photo(8, 9, row)) for row in range(4)]
    data = {
        "cast": bl.Cast(np.arange(4, dtype="u1"), "float32"),
        "text": ["a", "bb", "", "d"],
        "taken": bl.Take(bl.Ragged.from_list([[1], [2, 3]]), [1, 0, 1, 1]),
        "sparse": bl.Sparse(sparse.eye(4, format="csr"), dense=True),
        "graph": bl.Graphs.from_list([graph] * 4),
        "records": np.array([(n, n) for n in range(4)], "i4,f8"),
        "image": bl.Images(files, size=6, crop="random_resized"),
        "mask": bl.Images(files, size=6, mode="raw", dtype="uint8"),
        "audio": bl.Audio([recorded(noise(50 + row, 2)) for row in range(4)], sample_rate=4000),
    }
    bl.save("set", data, shard_bytes=shard_bytes)
    assert batches(bl.load(s3.put_folder("set")), bl.Shuffled(3)) == batches(data, bl.Shuffled(3))

    halves = torch.arange(4, dtype=torch.bfloat16)
    bl.save("halves", {"x": halves}, shard_bytes=shard_bytes)
    (batch,) = bl.Loader(bl.load(s3.put_folder("halves")), bl.Sequential(4), to="torch")
    assert batch["x"].dtype == halves.dtype
    assert batch["x"].equal(halves)


def test_sets_are_mixed_by_weight(s3):
    web, books = documents(120), documents(60, 1000)
    bl.save("web", web, shard_bytes=16_000)
    bl.save("books", books, shard_bytes=16_000)
    bl.save("both", {n: bl.Concat([web[n], books[n]]) for n in web}, shard_bytes=16_000)
    plan = bl.ByShard(bl.Chunks(4, 64, mix=[1, 3], num_batches=60), window=2)
    expected = batches([bl.load("web"), bl.load("books")], plan)
    urls = list(map(s3.put_folder, ["web", "books", "both"]))
    for data in list(map(bl.load, urls[:2])), bl.io.read(urls[:2]), bl.load(urls[2]):
        assert batches(data, plan) == expected


def test_a_column_gives_its_rows_and_can_be_saved_pickled_and_mapped(s3):
    data = documents(60)
    bl.save(f"{s3.url}/set", data, shard_bytes=8000)
    remote = bl.load(f"{s3.url}/set")
    assert remote["tokens"].lengths.tolist() == data["tokens"].lengths.tolist()
    assert list(remote["row"]) == list(range(60))
    with pytest.raises(TypeError, match="is not in memory"):
        np.asarray(remote["row"])
    with pytest.raises(TypeError, match="has no option 'size'"):
        remote["tokens"].replace(size=3)
    bl.save("copy", {"a": remote["tokens"], "b": bl.Take(remote["row"], slice(None, None, -1))})
    expected = {"a": data["tokens"], "b": data["row"][::-1]}
    assert batches(bl.load("copy"), PLANS[0]) == batches(expected, PLANS[0])

    loader = bl.Loader(labelled(remote), PLANS[3])
    assert b"batchloom._" not in (stored := pickle.dumps(loader))
    assert snapshots(pickle.loads(stored)) == snapshots(loader)
    beside = {**remote, "double": bl.Map(range(60), lambda row, rng: 2 * row)}
    for batch in bl.Loader(beside, PLANS[3]):
        assert (batch["double"] == 2 * batch["row"]).all()


@pytest.mark.parametrize("pattern", ["set", "set/*.parquet", "s?t/part-{0..3}.parquet"])
def test_parquet_is_opened_by_its_footers(s3, pattern):
    write_token_files()
    s3.put_folder("set")
    remote, local = labelled(bl.io.read(f"{s3.url}/{pattern}")), labelled(bl.io.read("set"))
    loader = bl.Loader(remote, PLANS[4])
    assert len(loader) == len(bl.Loader(local, PLANS[4]))
    loader.state_dict()
    assert not list(Path("default").rglob("*.parquet"))
    for plan in PLANS if pattern == "set" else PLANS[4:5]:
        assert batches(remote, plan) == batches(local, plan), plan


def test_parquet_without_statistics(s3):
    write_token_files(write_statistics=False)
    remote = bl.io.read(s3.put_folder("set"))
    assert batches(remote, PLANS[4]) == batches(bl.io.read("set"), PLANS[4])


@pytest.mark.parametrize("plaintext_footer", [True, False])
def test_encrypted_parquet_is_refused(s3, plaintext_footer):
    Path("set").mkdir()
    write_encrypted("set/0.parquet", plaintext_footer=plaintext_footer)
    with pytest.raises(OSError, match=r"0\.parquet.* encrypted"):
        bl.io.read(s3.put_folder("set"))


def test_parquet_files_get_the_types_that_hold_the_values_of_all(s3):
    pandas = pytest.importorskip("pandas")
    kinds = pandas.Categorical(["u", "v"])
    first = {"n": [1, 2], "wide": np.int8([1, 2]), "text": ["a", "b"], "kind": kinds}
    second = {"n": [None, 4], "wide": [2**40, 4], "text": [None, "d"], "kind": kinds[::-1]}
    write_parquet("set/year=2024/land=fr/0.parquet", first)
    write_parquet("set/year=2025/land=de/0.parquet", {**second, "late": [5, 6]})
    url, plan = s3.put_folder("set"), bl.Sequential(4)
    for columns in None, ["year", "n"]:
        (ours,), (theirs,) = (bl.Loader(bl.io.read(p, columns=columns), plan) for p in (url, "set"))
        assert ours.keys() == theirs.keys()
        np.testing.assert_equal(ours, theirs)


def test_a_folder_is_read_as_a_local_one_is(s3, caplog):
    write_parquet("set/train-0.parquet", {"x": [1]})
    Path("set/notes.txt").write_text("x")
    url = s3.put_folder("set")
    assert len(bl.io.read(url)["x"]) == 1
    assert f"{url}: leaves out 1 file: 'notes.txt'" in caplog.text
    s3.put("set/test-0.parquet", s3.get("set/train-0.parquet"))
    with pytest.raises(ValueError, match=f"{url} holds the splits"):
        bl.io.read(url)
    s3.put("set/_delta_log/0.json", b"{}")
    with pytest.raises(ValueError, match="a Delta table"):
        bl.io.read(f"{url}/train*.parquet")
    with pytest.raises(FileNotFoundError, match=f"no file matches {url}/valid"):
        bl.io.read(f"{url}/valid*")


def test_tars_of_images_are_listed_once(s3):
    write_tars(photograph)
    url = s3.put_folder("set") + "/{00..02}.tar"

    def small(data):
        texts = {name: list(map(str, data[name])) for name in data.keys() & {"json", "txt"}}
        return {**data, **texts, "image": data["image"].replace(size=8, crop="random_resized")}

    for columns in None, ["image", "cls"]:
        local = small(bl.io.read("set", columns=columns))
        assert batches(small(bl.io.read(url, columns=columns))) == batches(local)
    assert len(s3.proxy.fetched(".tar")) == len(list(Path("default").rglob(".note"))) == 3

    assert cli.main(["list", url]) == 0
    s3.proxy.reset()
    remote = bl.io.read(url, cache=bl.io.Cache("other", max_bytes=10**6))
    assert len(bl.Loader(remote, bl.ByShard(bl.Shuffled(5)))) == 3
    assert not s3.proxy.fetched(".tar")
    assert batches(small(remote)) == batches(small(bl.io.read("set")))

    s3.put("set/01.tar", s3.get("set/02.tar"))
    with pytest.raises(OSError, match=r"01.tar has changed since it was listed; run `batchloom l"):
        bl.io.read(url)
    assert cli.main(["list", url]) == 0
    assert len(bl.io.read(url)["cls"]) == 16


def test_tars_of_audio_go_into_buckets(s3):
    from recordings import encoded, noise

    write_tars(lambda row: {"flac": encoded(noise(100 + 30 * row)), "txt": b"%d" % row})
    assert cli.main(["list", s3.put_folder("set")]) == 0
    plan = bl.ByShard(bl.Buckets(max_tokens=1500), window=2)
    sets = [bl.io.read(path) for path in (f"{s3.url}/set", "set")]
    ours, theirs = ({**each, "flac": each["flac"].replace(sample_rate=4000)} for each in sets)
    assert batches(ours, plan) == batches(theirs, plan)


def test_lengths_that_would_cost_more_than_the_cache_holds_must_be_stored(s3):
    write_token_files()
    url, size = s3.put_folder("set"), Path("set/part-3.parquet").stat().st_size
    cache, plan = bl.io.Cache("small", max_bytes=3 * size), bl.ByShard(bl.Packed(2, 256), window=1)
    with pytest.raises(ValueError, match="store them once with `batchloom list`"):
        bl.Loader(bl.io.read(url, cache=cache), plan)
    assert cli.main(["list", url]) == 0
    assert batches(bl.io.read(url, cache=cache), plan) == batches(bl.io.read("set"), plan)


def test_other_formats_are_fetched_whole(s3):
    s3.put("a/table.csv", b"x,y\n1,2\n3,4\n")
    np.save(array := io.BytesIO(), np.arange(2))
    s3.put("b/z.npy", array.getvalue())
    data = bl.io.read([f"{s3.url}/a/table.csv", f"{s3.url}/b/*.npy"])
    assert {name: each.tolist() for name, each in data.items()} == {
        "x": [1, 3],
        "y": [2, 4],
        "z": [0, 1],
    }
    with pytest.raises(ValueError, match="do not fit the cache"):
        bl.io.read(f"{s3.url}/a", cache=bl.io.Cache("tiny", max_bytes=5))
    with pytest.raises(ValueError, match="partly URLs and partly local"):
        bl.io.read([f"{s3.url}/a", "a"])


def test_a_listing_of_several_pages_is_whole_though_a_page_fails(s3, monkeypatch):
    monkeypatch.setenv("MOTO_S3_DEFAULT_MAX_KEYS", "2")
    write_tars(lambda row: {"txt": b"%d" % row}, shards=5)
    url, faults = s3.put_folder("set"), iter(["503", None, "cut"])
    s3.proxy.fault = lambda method, path: next(faults, None) if "continuation" in path else None
    assert len(bl.io.read(f"{url}/*.tar")["txt"]) == len(bl.io.read("set")["txt"])
    assert s3.proxy.faults == 2


def test_the_commands(s3, capsys):
    write_tars(photograph)
    assert cli.main(["convert", s3.put_folder("set"), f"{s3.url}/saved"]) == 0
    assert f"wrote 15 rows to {s3.url}/saved\n" in capsys.readouterr().out
    assert cli.main(["convert", "set", "saved"]) == 0
    plan = bl.Sequential(8)
    assert batches(bl.load(f"{s3.url}/saved"), plan) == batches(bl.load("saved"), plan)

    bl.save(url := f"{s3.url}/tokens", documents(), shard_bytes=50_000)
    capsys.readouterr()
    assert cli.main(["plan", url, "--json"]) == 0
    assert "column tokens" in json.loads(capsys.readouterr().out)["source"]
    assert not s3.proxy.fetched("tokens.0.0-values")
    assert cli.main(["bench", url, "--seconds", "0.01"]) == 0
    assert "only the first shard is read" in capsys.readouterr().err
    assert cli.main(["list", url]) == 2
