"""A map-style dataset is refused wherever it would be listed, before any of its rows is made."""

from collections import UserList, deque

import numpy as np
import pytest

import batchloom as bl
from remedies import first, rows


class Endless:
    def __len__(self):
        return 4

    def __getitem__(self, index):
        raise AssertionError("it was read")


class Iterable(Endless):
    def __iter__(self):
        raise AssertionError("it was read")


PLACES = {
    "column": lambda dataset: first({"x": dataset}),
    "data": first,
    "one of the tables": lambda dataset: first([dataset]),
    "inside a list": lambda dataset: first({"x": [dataset]}),
    "part": lambda dataset: bl.Concat([dataset]),
    "parts": bl.Concat,
    "Cast": lambda dataset: bl.Cast(dataset, "float32"),
    "Objects": bl.Objects,
    "Ragged": lambda dataset: bl.Ragged(dataset, [0, 4]),
    "Ragged.from_list": bl.Ragged.from_list,
    "Graphs.from_list": bl.Graphs.from_list,
    "Images": lambda dataset: bl.Images(dataset, size=4),
    "save": lambda dataset: bl.save("set", dataset),
    "saved column": lambda dataset: bl.save("set", {"x": dataset}),
    "weights": lambda dataset: bl.Weighted(2, dataset),
}


@pytest.mark.usefixtures("in_empty_folder")
@pytest.mark.parametrize("place", PLACES)
def test_a_dataset_is_refused(place):
    with pytest.raises(TypeError, match=r"Endless makes its rows one by one; .* Map\(dataset\)"):
        PLACES[place](Endless())


def test_one_that_can_be_iterated_is_no_column_either():
    with pytest.raises(TypeError, match=r"column 'x': .* Map"):
        first({"x": Iterable()})


@pytest.mark.usefixtures("in_empty_folder")
@pytest.mark.parametrize("place", PLACES)
def test_so_is_any_of_torchs(place):
    data = pytest.importorskip("torch.utils.data")
    with pytest.raises(TypeError, match="Map"):
        PLACES[place](type("Listed", (Iterable, data.Dataset), {})())


def test_torchs_iterable_dataset_is_a_stream_like_any_other(tmp_path):
    data = pytest.importorskip("torch.utils.data")

    def stream(*items):
        return type("Stream", (data.IterableDataset,), {"__iter__": lambda _: iter(items)})()

    bl.save(tmp_path / "set", stream({"x": [1, 2]}, {"x": [3]}))
    assert bl.load(tmp_path / "set")["x"].tolist() == [1, 2, 3]
    assert bl.Ragged.from_list(stream([1, 2], [3])).lengths.tolist() == [2, 1]


@pytest.mark.parametrize("kind", [tuple, deque, UserList, lambda values: range(len(values))])
def test_other_sequences_are_columns(kind):
    assert rows(kind([0, 1, 2])) == rows(bl.Objects(kind([0, 1, 2]))) == [0, 1, 2]


def test_our_own_classes_can_be_listed():
    assert sorted(rows(bl.Permutation(3))) == [0, 1, 2]
    assert bl.Ragged.from_list(bl.Ragged(np.arange(3), [0, 1, 3])).lengths.tolist() == [1, 2]
