from collections import Counter, defaultdict
from itertools import combinations, islice

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import batchloom as bl


def loader_of(labels, classes, per_class, *, rank=0, world_size=1, seed=0, **options):
    plan = bl.Grouped(labels, classes, per_class, **options)
    data = {"row": np.arange(len(labels))}
    return bl.Loader(data, plan, rank=rank, world_size=world_size, seed=seed, threads=1)


def groups_in(batch, per_class):
    return batch["row"].reshape(-1, per_class)


def assert_passes(drawn, members):
    """Nothing comes again before all others have come."""
    for start in range(0, len(drawn), len(members)):
        one = drawn[start : start + len(members)]
        assert len(set(one)) == len(one)
        assert set(one) <= set(members)


@given(st.lists(st.integers(0, 90), min_size=1, max_size=80), st.integers(1, 70), st.integers(1, 9))
def test_batches_are_distinct_classes_of_distinct_rows_from_queues(spare, classes, per_class):
    classes = min(classes, len(spare))
    labels = np.repeat(np.arange(len(spare)), np.array(spare) + per_class)
    labels = np.random.default_rng(0).permutation(labels)
    loader = loader_of(labels, classes, per_class, num_batches=25)
    drawn_classes, drawn_rows = [], defaultdict(list)
    for batch in (batch for _ in range(3) for batch in loader):
        groups = groups_in(batch, per_class)
        assert (labels[groups] == labels[groups[:, :1]]).all()
        assert len(set(labels[groups[:, 0]])) == classes
        assert len(set(batch["row"])) == classes * per_class
        for group in groups.tolist():
            drawn_classes.append(labels[group[0]])
            drawn_rows[labels[group[0]]] += group
    assert_passes(drawn_classes, range(len(spare)))
    for label, rows in drawn_rows.items():
        assert_passes(rows, np.flatnonzero(labels == label))


def test_an_epoch_of_equal_classes_has_every_row_once():
    loader = loader_of(np.arange(1200) % 100, 15, 4)
    assert len(loader) == 20
    for _ in range(3):
        assert sorted(np.concatenate([batch["row"] for batch in loader])) == list(range(1200))


@pytest.mark.parametrize(("size", "hand"), [(5, 4), (7, 2), (12, 4), (37, 8), (70, 9)])
@pytest.mark.parametrize("of", ["classes", "rows"])
def test_any_two_meet_about_equally_often(size, hand, of):
    shape = (np.arange(size), hand, 1) if of == "classes" else (np.zeros(size, int), 1, hand)
    loader = loader_of(*shape, num_batches=400 * size * size // hand**2)
    met = Counter(
        pair for batch in loader for pair in combinations(sorted(batch["row"].tolist()), 2)
    )
    chance = len(loader) * hand * (hand - 1) / (size * (size - 1))
    assert len(met) == size * (size - 1) // 2
    assert 0.6 < min(met.values()) / chance <= max(met.values()) / chance < 1.4


def test_short_classes_are_refused_dropped_or_repeated():
    labels = [0, 0, 0, 1, 1, 2, 2, 2]
    with pytest.raises(ValueError, match=r"1 of the 3 classes .* row 3 with 2; pass short='drop'"):
        loader_of(labels, 2, 3)
    dropped = loader_of(labels, 2, 3, short="drop")
    assert [sorted(batch["row"]) for batch in dropped] == [[0, 1, 2, 5, 6, 7]]
    assert dropped.report().left_out == 2
    (batch,) = loader_of(labels, 3, 3, short="repeat")
    counts = Counter(batch["row"])
    assert (len(counts), counts[3] + counts[4]) == (8, 3)


@pytest.mark.parametrize(
    "convert",
    [
        lambda labels: labels - 7,
        lambda labels: labels * 2**60,
        lambda labels: labels.astype(np.uint64) + np.uint64(2**63),
        lambda labels: labels.astype(np.uint8) * 2,
        lambda labels: labels / 2,
        lambda labels: [f"person {each}" for each in labels],
        lambda labels: labels.astype(str).astype(object),
        lambda labels: labels.astype(bytes).astype(object),
        lambda labels: [2**100 + each for each in labels.tolist()],
        lambda labels: bl.from_arrow(
            pytest.importorskip("pyarrow").table({"x": labels.astype(str)})
        )["x"],
        lambda labels: pytest.importorskip("torch").tensor(labels),
        lambda labels: pytest.importorskip("pandas").Series(labels.astype(str), dtype="category"),
    ],
)
def test_labels_of_any_kind_give_the_same_batches(convert):
    labels = np.arange(40) % 5
    ours, plain = (list(loader_of(each, 3, 2)) for each in (convert(labels), labels))
    np.testing.assert_equal(ours, plain)


@pytest.mark.parametrize("world_size", [2, 3, 7])
def test_ranks_split_the_last_batches_between_classes(world_size):
    labels = np.arange(240) % 20
    options = {"world_size": world_size, "num_batches": 11}
    loaders = [loader_of(labels, 5, 3, rank=rank, **options) for rank in range(world_size)]
    groups = [group for each in loaders for batch in each for group in groups_in(batch, 3).tolist()]
    alone = loader_of(labels, 5, 3, num_batches=11)
    assert sorted(groups) == sorted(g for batch in alone for g in groups_in(batch, 3).tolist())
    whole = loader_of(labels, 5, 3, rank=world_size - 1, drop_last=True, **options)
    assert [len(batch["row"]) for batch in whole] == [15] * (11 // world_size)


@pytest.mark.parametrize("num_batches", [4, 9, 10, 15, 17])
def test_no_rank_gets_under_half_of_the_classes(num_batches):
    options = {"world_size": 8, "num_batches": num_batches}
    loaders = [loader_of(np.arange(240) % 20, 8, 3, rank=rank, **options) for rank in range(8)]
    classes = [len(groups_in(batch, 3)) for each in loaders for batch in each]
    assert (set(classes), sum(classes)) == ({4, 8} if num_batches > 4 else {4}, 8 * num_batches)


def test_a_gap_in_numpys_own_strings_is_refused():
    kind = getattr(getattr(np, "dtypes", None), "StringDType", lambda **_: object)
    with pytest.raises(TypeError, match=r"labels\[1\] is nan"):
        bl.Grouped(np.array(["a", np.nan, "b"], kind(na_object=np.nan)), 1, 1)


def test_a_late_epoch_resumes_at_once():
    labels = np.arange(103) % 13
    first, second = loader_of(labels, 5, 3), loader_of(labels, 5, 3)
    first.seek(10**15, 2)
    batches = iter(first)
    next(batches)
    second.load_state_dict(first.state_dict())
    np.testing.assert_equal(list(second), list(batches))
    first.set_epoch(2**62)
    with pytest.raises(ValueError, match=r"past 2\^63 rows"):
        next(iter(first))


def test_a_state_of_other_labels_is_refused():
    first = loader_of(np.arange(40) % 5, 2, 2)
    list(islice(first, 1))
    with pytest.raises(ValueError, match="fingerprint differs"):
        loader_of(np.arange(40) // 8, 2, 2).load_state_dict(first.state_dict())


def test_labels_are_those_of_the_chosen_rows():
    labels, rows = np.arange(40) % 5, np.arange(0, 40, 2)
    with pytest.raises(ValueError, match="40 labels for 20 rows"):
        bl.Loader({"label": labels}, bl.Grouped(labels, 2, 2), rows=rows)
    for batch in bl.Loader({"label": labels}, bl.Grouped(labels[rows], 2, 2), rows=rows):
        assert batch["label"][::2].tolist() == batch["label"][1::2].tolist()


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        ([0, 0, 1, 1], {"classes": 3}, "needs 3 classes, but labels has 2; lower classes"),
        ([0, 0, 1], {"short": "drop"}, "labels has 1 with at least 2 rows"),
        ([], {}, "labels has 0"),
        ([0, 1, np.nan], {}, r"labels\[2\] is missing"),
        (np.array(["a", None], object), {}, r"labels\[1\] is None"),
        ([1, None], {}, r"labels\[1\] is None"),
        ([2**63 + 1, 2**63 + 2, -1], {}, "labels: row 0 holds .* would be rounded"),
        (np.eye(4), {}, "one-dimensional"),
        ("label", {}, "a value for each row"),
        ([0, 1], {"per_class": 0}, "per_class must be at least 1"),
    ],
)
def test_bad_input(labels, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        loader_of(labels, **{"classes": 2, "per_class": 2, **options})


def test_a_batch_that_no_memory_holds_is_refused_at_once():
    with pytest.raises(MemoryError, match="lower per_class"):
        loader_of([0, 1], 2, 2**50, short="repeat")
