"""The promises that every plan keeps."""

import json
import pickle
from itertools import islice

import numpy as np
import pytest

import batchloom as bl
from plan_cases import CASES, FEATURES, ROWS
from support import exporters, snapshot, snapshots


@pytest.fixture(params=CASES)
def case(request):
    return CASES[request.param]


def load(case, **options):
    return bl.Loader(case.data, case.plan, index=True, **{"seed": 5, **options})


def test_len_is_exact_in_every_epoch(case):
    loader = load(case)
    assert len(loader) > 0
    assert [sum(1 for _ in loader) for _ in range(4)] == [len(loader)] * 4


def test_batches_hold_the_rows_they_name(case):
    for batch in load(case):
        real = batch["index"] >= 0
        np.testing.assert_array_equal(batch["x"][real], FEATURES[batch["index"][real]])
        np.testing.assert_array_equal(batch["row"][real], batch["index"][real])


def test_an_epoch_covers_the_rows(case):
    loader = load(case)
    if case.left_out is None:
        seen = {row for _ in range(100) for batch in loader for row in batch["index"]}
        assert seen == set(range(ROWS))
        return
    for _ in range(3):
        rows = np.concatenate([batch["index"] for batch in loader])
        assert len(set(rows) - {-1}) == ROWS - case.left_out
        assert case.in_windows or len(rows) == len(set(rows))


def test_thread_count_changes_nothing(case):
    one, four = load(case, threads=1), load(case, threads=4)
    for _ in range(3):
        assert snapshots(one) == snapshots(four)


def test_torch_gets_the_same_batches(case):
    pytest.importorskip("torch")
    assert snapshots(load(case, to="torch")) == snapshots(load(case))


def test_seed_and_epoch_each_change_the_batches(case):
    loader = load(case)
    first, second = snapshots(loader), snapshots(loader)
    next_seed = snapshots(load(case, seed=6))
    assert snapshots(load(case)) == first
    assert [second != first, next_seed != first, next_seed != second] == [case.random] * 3


@pytest.mark.parametrize("threads", [1, 4])
def test_resume_at_every_step(case, threads):
    loader = load(case, threads=threads)
    states, batches = [loader.state_dict()], []
    for _ in range(3):
        for batch in loader:
            batches.append(snapshot(batch))
            states.append(loader.state_dict())
    steps = len(loader)
    for done, state in enumerate(states[: 2 * steps + 1]):
        resumed = load(case, threads=threads)
        resumed.load_state_dict(json.loads(json.dumps(state)))
        assert resumed.state_dict() == state
        end = (done // steps + 1) * steps
        assert snapshots(resumed) == batches[done:end]
        assert snapshots(islice(resumed, 1 if end < 3 * steps else 0)) == batches[end : end + 1]


@pytest.mark.parametrize("threads", [1, 4])
def test_kept_batches_stay_intact(case, threads):
    expected = snapshots(load(case))
    loader = load(case, threads=threads)
    kept = list(loader)
    for _ in range(2):
        snapshots(loader)
    del loader
    assert snapshots(kept) == expected


def test_a_pickled_loader_goes_on_as_the_original_does(case):
    loader = load(case)
    next(iter(loader))
    copy = pickle.loads(pickle.dumps(loader))
    assert copy.state_dict() == loader.state_dict()
    assert snapshots(copy) == snapshots(loader)


def test_saved_data_gives_the_same_batches(case, tmp_path):
    bl.save(tmp_path / "data", case.data)
    loaded = load(case._replace(data=bl.load(tmp_path / "data")))
    assert loaded.state_dict() == load(case).state_dict()
    assert snapshots(loaded) == snapshots(load(case))


def test_the_report_describes_the_epoch(case):
    loader = load(case)
    report = loader.report()
    batches = list(loader)
    sizes = [len(batch.get("frames", batch["x"])) for batch in batches]
    seen = {row for batch in batches for row in batch["index"]} - {-1}
    assert (report.steps, report.left_out) == (len(batches), ROWS - len(seen))
    assert (report.min_batch_size, report.max_batch_size) == (min(sizes), max(sizes))
    assert report.mean_batch_size == np.mean(sizes)
    for name, frames in report.frames.items():
        assert frames.real == sum(batch[f"{name}_lengths"].sum() for batch in batches)
        assert frames.padded == sum(np.prod(batch[name].shape[:2]) for batch in batches)
    assert f"{report.steps}" in str(report)


def test_scribbling_on_a_batch_harms_no_other(case):
    clean, loader = load(case), load(case)
    for _ in range(2):
        for expected, batch in zip(clean, loader, strict=True):
            assert snapshot(batch) == snapshot(expected)
            for value in batch.values():
                np.asarray(value).reshape(-1).view(np.uint8).fill(0xAB)


def test_steady_state_allocates_nothing(case):
    loader = load(case, threads=1)

    def allocations_after(epochs):
        for _ in range(epochs):
            snapshots(loader)
        return sum(exporter.pool.allocations for exporter in exporters(loader))

    assert allocations_after(30) == allocations_after(5)
