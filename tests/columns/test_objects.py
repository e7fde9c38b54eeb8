import gc
import pickle
import sys
import weakref

import numpy as np
import pytest

import batchloom as bl
from batchloom._batcher.batcher import Batcher
from batchloom._batcher.targets import find_target
from batchloom.columns._table import Table
from support import numbered

WORDS = ["", "naïve", "zero\0", "\ud800", "長い" * 50, "f", "g"]
PLAIN_WORDS = ["a", "", "naïve", "dd"]


def values_of(column, **options):
    (batch,) = bl.Loader({"x": column}, bl.Sequential(len(column)), **options)
    assert type(batch["x"]) is list
    return batch["x"]


@pytest.mark.parametrize("to", ["numpy", "torch"])
def test_a_batch_is_a_list_of_the_very_objects(to):
    pytest.importorskip(to)
    given = [None, [1], {"a": 2}, np.arange(3), "text"]
    column, kept = bl.Objects(given), given.copy()
    given.clear()
    assert list(map(id, values_of(column, to=to))) == list(map(id, kept))
    assert column[-1] == "text"
    with pytest.raises(IndexError, match="row 5 is outside"):
        column[5]


@pytest.mark.parametrize(
    "plan",
    [bl.Shuffled(3), bl.Mixture(3, [1, 3]), bl.Packed(1, 4, overlong="split"), bl.Lanes(2, 2)],
    ids=repr,
)
def test_objects_go_where_a_plain_column_goes_filler_included(plan):
    names = bl.Concat([bl.Objects(WORDS[:2]), bl.Concat([bl.Objects([]), WORDS[2:]])])
    data = {"x": numbered([1, 2, 3, 9, 1, 2, 2]), "row": np.arange(7), "name": names}
    for rank in range(4):
        loader = pickle.loads(
            pickle.dumps(bl.Loader(data, plan, rank=rank, world_size=4, threads=2))
        )
        batches = list(loader)
        assert batches
        assert all(batch["name"] == [WORDS[row] for row in batch["row"]] for batch in batches)


def test_a_subset_of_objects_and_casts():
    wide = bl.Cast(np.arange(7) * 50, "uint8")
    table = Table({"name": bl.Objects(WORDS), "x": wide}).subset(np.array([4, 1, 4, 6]))
    batcher = Batcher(table, find_target("numpy"))
    batch = batcher.take([2, 1])
    assert (batch["name"], batch["x"].tolist()) == ([WORDS[4], WORDS[1]], [200, 50])
    with pytest.raises(ValueError, match="row 6 holds 300"):
        batcher.take([3])


def test_references_are_neither_lost_nor_leaked():
    class Sample:
        pass

    sample = Sample()
    sample.loader = bl.Loader({"x": bl.Objects([sample] * 5)}, bl.Shuffled(2))
    before = sys.getrefcount(sample)
    assert sum(len(batch["x"]) for batch in sample.loader) == 5
    assert sys.getrefcount(sample) == before
    alive = weakref.ref(sample)
    del sample
    gc.collect()
    assert alive() is None

    iterator = iter(bl.Loader({"x": bl.Objects([[1], [2]])}, bl.Sequential(1)))
    next(iterator)
    gc.collect()
    assert next(iterator) == {"x": [[2]]}


@pytest.mark.parametrize("values", ["abc", b"abc", {1, 2}, {"a": 1}, 5, None, np.array(1)])
def test_what_is_not_a_list_of_rows(values):
    with pytest.raises(TypeError, match="Objects takes a list"):
        bl.Objects(values)


@pytest.mark.parametrize("strings", [PLAIN_WORDS, [b"\0a", b""]])
def test_a_list_of_strings_comes_as_a_list_under_every_target(strings, tmp_path):
    pytest.importorskip("torch")
    halves = bl.Concat([strings[:1], strings[1:]])
    bl.save(tmp_path, {"x": strings, "y": halves})
    for column in (
        strings,
        halves,
        pickle.loads(pickle.dumps(halves)),
        *bl.load(tmp_path).values(),
    ):
        assert values_of(column) == values_of(column, to="torch") == strings
    (batch,) = bl.Loader({"x": np.array(strings)}, bl.Sequential(9))
    assert batch["x"].dtype == np.array(strings).dtype


@pytest.mark.parametrize("kind", [object, "str", "string[python]", "string[pyarrow]", "category"])
def test_string_columns_of_pandas(kind):
    pd = pytest.importorskip("pandas")
    if kind == "string[pyarrow]":
        pytest.importorskip("pyarrow")
    frame = pd.DataFrame({"x": pd.Series(PLAIN_WORDS, [3, 2, 1, 0], kind), "y": range(4)})
    (batch,) = bl.Loader(frame[1:], bl.Sequential(4))
    assert (batch["x"], batch["y"].tolist()) == (PLAIN_WORDS[1:], [1, 2, 3])
    assert list(bl.Loader(frame[:0], bl.Sequential(4))) == []
    gappy = frame["x"].where(frame["y"] != 2)
    with pytest.raises(ValueError, match=r"column 'x': row 2 holds .* wrap the column in Objects"):
        values_of(gappy)
    assert list(pd.isna(values_of(bl.Objects(gappy)))) == [False, False, True, False]


@pytest.mark.parametrize("kind", ["string", "large_string", "string_view", "binary", "coded"])
def test_strings_of_arrow(kind, tmp_path):
    pa = pytest.importorskip("pyarrow")
    words = [word.encode() for word in PLAIN_WORDS] if kind == "binary" else PLAIN_WORDS
    array = pa.array(words).dictionary_encode() if kind == "coded" else pa.array(words, kind)
    chunked = pa.chunked_array([array[2:], array[:0], array[1:2], array[:3]])
    expected = chunked.to_pylist()
    bl.save(tmp_path, {"x": chunked})
    for each in (chunked, pickle.loads(pickle.dumps(bl.Objects(chunked))), bl.load(tmp_path)["x"]):
        assert values_of(each) == expected
    gappy = pa.array(["a", None])
    for each in (gappy, gappy.dictionary_encode("encode")):
        with pytest.raises(ValueError, match="row 1 holds None"):
            values_of(each)
    assert values_of(bl.Objects(pa.array([[1], None]))) == [[1], None]


def test_saved_strings_and_bytes_stay_mapped(tmp_path):
    chunks = [[], WORDS, [b"\xff\0", "x" * 10_000]]
    bl.save(tmp_path, ({"x": bl.Objects(chunk)} for chunk in chunks))
    sent = pickle.dumps(bl.load(tmp_path)["x"])
    assert len(sent) < 2000
    assert values_of(pickle.loads(sent)) == chunks[1] + chunks[2]


def test_other_objects_are_not_saved(tmp_path):
    with pytest.raises(TypeError, match="column 'x' of chunk 0: row 1 is of type dict"):
        bl.save(tmp_path, {"x": bl.Objects(["a", {}])})


def test_a_damaged_string_spoils_only_its_batch(tmp_path):
    bl.save(tmp_path, {"x": bl.Objects(["a", "b"])})
    (path,) = tmp_path.glob("*values.npy")
    path.write_bytes(path.read_bytes()[:-2] + b"\xffb")
    iterator = iter(bl.Loader(bl.load(tmp_path), bl.Sequential(1)))
    with pytest.raises(ValueError, match="column 'x': row 0 is damaged"):
        next(iterator)
    assert next(iterator) == {"x": ["b"]}


def test_strings_and_frames_of_polars():
    polars, _ = pytest.importorskip("polars"), pytest.importorskip("torch")
    frame = polars.DataFrame({"x": PLAIN_WORDS, "id": [2**62 + 1] * 4, "flag": [True] * 4})
    assert values_of(frame["x"], to="torch") == PLAIN_WORDS
    assert bl.Cast(frame.drop("x"), "int64").values[0].tolist() == [2**62 + 1, 1]
