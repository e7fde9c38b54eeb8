"""A `datasets.Dataset` gives its own rows in its own order, wherever its columns go."""

import io
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pytest

import batchloom as bl
from arrow_tables import pickled, rows_of
from batchloom.columns import _copy_rows
from batchloom.columns._arrow import is_arrow_table
from batchloom.columns._table import Table

datasets, pa = map(pytest.importorskip, ["datasets", "pyarrow"])

ROWS = 90
FEATURES = datasets.Features(
    n=datasets.Value("int32"),
    flag=datasets.Value("bool"),
    label=datasets.ClassLabel(names=["a", "b", "c"]),
    text=datasets.Value("string"),
    ids=datasets.List(datasets.Value("int32")),
    pair=datasets.List(datasets.Value("float32"), length=2),
    grid=datasets.Array3D((1, 2, 2), "int16"),
    frames=datasets.Array2D((None, 2), "float32"),
)


def row(n):
    values = [n, n % 3 == 0, n % 3, "x" * (n % 4) + str(n), list(range(n, n + 1 + n % 7)), [n, -n]]
    return dict(zip(FEATURES, [*values, [[[n, 1], [2, n]]], [[n, 0.5]] * (1 + n % 3)], strict=True))


def mapped(folder, rows, features=None):
    """In chunks of seven rows."""
    table = datasets.Dataset.from_list(rows, features).data.table
    with pa.ipc.new_stream(folder / "data.arrow", table.schema) as writer:
        writer.write_table(table, 7)
    return datasets.Dataset.from_file(str(folder / "data.arrow"))


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return mapped(tmp_path_factory.mktemp("arrow"), list(map(row, range(ROWS))), FEATURES)


def expected(dataset):
    rows = [row(n) for n in dataset[:]["n"]]
    return {name: [each[name] for each in rows] for name in FEATURES}


VIEWS = {
    "plain": lambda d: d,
    "shuffle": lambda d: d.shuffle(0, writer_batch_size=11),
    "shuffle in memory": lambda d: d.shuffle(0, keep_in_memory=True),
    "contiguous select": lambda d: d.select(range(10, 61)),
    "select": lambda d: d.select([5, 80, 5, 0]),
    "filter": lambda d: d.filter(lambda n: n % 4 == 1, input_columns="n"),
    "filter of all": lambda d: d.filter(lambda n: False, input_columns="n"),
    "split": lambda d: d.train_test_split(0.3, seed=0)["test"],
    "several": lambda d: d.select(range(3, 80)).shuffle(1).select(range(5, 50)),
    "concatenate": lambda d: datasets.concatenate_datasets([d.shuffle(2), d.select(range(4, 9))]),
}


@pytest.mark.parametrize("view", VIEWS)
def test_each_column_keeps_the_order(dataset, view, tmp_path, monkeypatch):
    dataset = VIEWS[view](dataset)
    columns, rows = bl.from_arrow(dataset), expected(dataset)
    assert rows_of(columns) == rows
    for name, column in columns.items():
        assert rows_of({name: pickled(column)}) == {name: rows[name]}
    assert columns["ids"].lengths.tolist() == list(map(len, rows["ids"]))
    assert np.asarray(columns["pair"]).tolist() == rows["pair"]
    assert list(columns["text"]) == rows["text"]

    monkeypatch.setattr(_copy_rows, "_COPIED_AT_ONCE", 200)
    bl.save(tmp_path / "set", columns)
    assert rows_of(bl.load(tmp_path / "set")) == rows


def test_options_and_casts_keep_the_order_too(dataset, tmp_path):
    dataset = dataset.shuffle(3)
    columns, rows = bl.from_arrow(dataset), expected(dataset)
    options = {"dtype": "int64", "pad_value": -100, "pad_side": "left", "mask": True}
    ours = {"ids": columns["ids"].replace(**options), "n": bl.Cast(columns["n"], "float32")}
    plain = {"ids": bl.Ragged.from_list(rows["ids"], **options), "n": np.float32(rows["n"])}
    bl.save(tmp_path / "set", ours)
    for data in (ours, pickled(ours), bl.load(tmp_path / "set")):
        loaders = [bl.Loader(each, bl.Buckets(max_tokens=40)) for each in (data, plain)]
        assert str(loaders[0].report()) == str(loaders[1].report())
        for got, wanted in zip(pickled(loaders[0]), loaders[1], strict=True):
            assert {k: (v.dtype, v.tolist()) for k, v in got.items()} == {
                k: (v.dtype, v.tolist()) for k, v in wanted.items()
            }
    assert rows_of({"ids": columns["ids"]})["ids"] == rows["ids"]
    with pytest.raises(TypeError, match="no option 'pad_value'"):
        columns["n"].replace(pad_value=1)


def test_concat_with_other_orders_and_other_columns(dataset, tmp_path):
    parts = [dataset.shuffle(0), dataset.select(range(8)), dataset.select([9, 2])]
    tables = list(map(bl.from_arrow, parts))
    more = {"n": bl.Cast([7], "int32"), "text": ["last"], "ids": bl.Ragged(np.int32([4]), [0, 1])}
    columns = {name: bl.Concat([*(t[name] for t in tables), more[name]]) for name in more}
    columns["ids"] = bl.Concat([columns["ids"]]).replace(pad_value=3)
    last = {"n": [7], "text": ["last"], "ids": [[4]]}
    rows = {name: [v for part in parts for v in expected(part)[name]] + last[name] for name in more}
    bl.save(tmp_path / "set", columns)
    for data in (columns, pickled(columns), bl.load(tmp_path / "set")):
        assert rows_of(data) == rows
    assert Table(columns).data_sizes.part_sizes["n"] == [ROWS, 8, 2, 1]
    with pytest.raises(ValueError, match="part 1 of Concat: its dtype is int64"):
        bl.Concat([tables[0]["n"], tables[1]["label"]])


def test_a_loader_and_save_take_the_tables_themselves(dataset, tmp_path):
    dataset = dataset.select_columns(["n", "ids"])
    parts = [dataset.shuffle(0), dataset.data.table.slice(3, 20)]
    numbers = np.array([*parts[0][:]["n"], *range(3, 23)])
    bl.save(tmp_path / "one", parts[0])
    bl.save(tmp_path / "both", parts)
    for loader in [
        bl.Loader(parts[0], bl.Shuffled(8), index=True, rows=[7, 3, 3, 50]),
        bl.Loader(parts, bl.Buckets(max_tokens=30, mix=[1, 3]), index=True, rows=slice(5, 99)),
        bl.Loader(bl.load(tmp_path / "one"), bl.Shuffled(8), index=True),
        bl.Loader(bl.load(tmp_path / "both"), bl.Shuffled(8), index=True),
    ]:
        batches = [*loader, *pickled(loader)]
        assert batches
        for batch in batches:
            assert batch["n"].tolist() == numbers[batch["index"]].tolist()
            assert batch["n"].tolist() == batch["ids"][:, 0].tolist()


@pytest.mark.parametrize("in_memory", [False, True])
def test_columns_share_one_row_map(dataset, in_memory):
    first = bl.from_arrow(dataset.shuffle(0, keep_in_memory=in_memory))
    first["ids"] = first["ids"].replace(pad_value=1)
    joined = {name: bl.Concat([first[name], first[name]]) for name in first}
    for columns in (first, pickled(first), joined, pickled(joined)):
        for table in (Table(columns), Table(columns).subset(np.array([4, 1]))):
            maps = list(table.stored_rows().values())
            assert maps[0] is not None
            assert all(each is maps[0] for each in maps)


def test_only_a_null_that_the_dataset_still_has_is_refused(tmp_path):
    rows = [row(n) if n % 9 != 4 else {**dict.fromkeys(FEATURES), "n": n} for n in range(30)]
    dataset = mapped(tmp_path, rows, FEATURES).select(range(29, -1, -1))
    for name in list(FEATURES)[1:]:
        with pytest.raises(ValueError, match=f"column '{name}': row 7 holds a null") as raised:
            bl.from_arrow(dataset, [name])
        assert f"filter(lambda row: row['{name}'] is not None)" in str(raised.value)
    kept = dataset.filter(lambda row: row["ids"] is not None)
    columns = bl.from_arrow(kept)
    assert rows_of(columns) == rows_of(pickled(columns)) == expected(kept)


def test_the_format_selects_columns(dataset):
    chosen = dataset.with_format("numpy", ["ids", "n"])
    assert list(bl.from_arrow(chosen)) == list(chosen[0]) == ["n", "ids"]
    assert list(bl.from_arrow(chosen, ["text"])) == ["text"]
    everything = dataset.with_format("numpy", ["ids"], output_all_columns=True)
    assert list(bl.from_arrow(everything)) == list(FEATURES)


def test_what_runs_python_on_each_row_is_refused(dataset):
    class Doubled(datasets.Dataset):
        def __getitem__(self, key):
            return super().__getitem__(2 * key)

    stored = pa.table({"image": [{"bytes": b"ab", "path": None}]})
    images = datasets.Dataset(stored).cast_column("image", datasets.Image())
    for given, message in [
        (dataset.with_transform(dict), "has a transform"),
        (Doubled(dataset.data), "Doubled overrides __getitem__"),
        (images, r"column 'image': the Dataset decodes its Image.*columns=\['image.bytes'\]"),
        (datasets.DatasetDict(train=dataset), r"one split, such as data\['train'\]"),
        (dataset.to_iterable_dataset(), "without streaming=True"),
    ]:
        assert is_arrow_table(given)
        with pytest.raises((TypeError, ValueError), match=message):
            bl.from_arrow(given)
    assert rows_of(bl.from_arrow(images, ["image.bytes"])) == {"image.bytes": [b"ab"]}
    assert rows_of(bl.from_arrow(dataset.with_transform(dict).with_format(None))) == dataset[:]


on_linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux names a mapping's file")


@pytest.fixture
def large(tmp_path):
    numbers = np.arange(50_000)
    lists = pa.ListArray.from_arrays(np.arange(50_001, dtype="i4"), numbers)
    table = pa.table({"n": numbers, "flag": numbers % 3 == 0, "ids": lists})
    datasets.Dataset(table, fingerprint="0").save_to_disk(tmp_path / "set", num_shards=2)
    return datasets.load_from_disk(tmp_path / "set").shuffle(0)


def first_batch(loader):
    return {name: values.tolist() for name, values in next(iter(loader)).items()}


@on_linux
def test_a_mapped_dataset_pickles_as_its_path_by_public_names(large):
    loader = bl.Loader(bl.from_arrow(large), bl.Sequential(3))
    dump, names = pickle.dumps(loader), set()
    assert len(dump) < 20_000  # the order alone has 400,000 bytes

    class Recorder(pickle.Unpickler):
        def find_class(self, module, name):
            names.add(module.partition(".")[0] if module.startswith("numpy") else module)
            return super().find_class(module, name)

    copy = Recorder(io.BytesIO(dump)).load()
    assert names == {"batchloom", "numpy"}
    assert len(pickle.dumps(copy)) < 20_000
    assert first_batch(copy) == {**large[:3], "ids_lengths": [1] * 3}

    program = """if True:
        import pickle, sys
        from batchloom.columns._arrow import is_arrow_table
        print(next(iter(pickle.load(sys.stdin.buffer)))["n"].tolist(), is_arrow_table({}))
        assert not {"pyarrow", "polars", "datasets"} & set(sys.modules)"""
    done = subprocess.run(
        [sys.executable, "-c", program], input=dump, capture_output=True, check=True
    )
    assert done.stdout.decode().strip() == f"{large[:3]['n']} False"


@on_linux
def test_a_replaced_file_is_never_read_in_its_place(large, tmp_path):
    loader = bl.Loader(bl.from_arrow(large), bl.Sequential(3))
    before = pickle.dumps(loader)
    first, second = sorted((tmp_path / "set").glob("data-*.arrow"))
    first.unlink()
    shutil.copy(second, first)
    with pytest.raises(OSError, match=r"data-00000.*replaced, changed or removed"):
        pickle.loads(before)
    assert first_batch(pickled(loader)) == first_batch(loader)
