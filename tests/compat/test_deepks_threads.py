"""A large DeePKS batch is copied by several threads, and ahead where that cannot show."""

import copy
import os
import time
from collections import OrderedDict
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice, repeat

import numpy as np
import psutil
import pytest

from deepks_systems import write_system

pytest.importorskip("torch")
from batchloom.compat import deepks

FRAMES = 24
GRADIENTS = np.arange(FRAMES * 3 * 6 * 2000.0).reshape(FRAMES, 3, 6, -1)  # 288 kB a frame


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setattr("batchloom.compat.deepks._draws.available_threads", lambda: 4)
    files = {"l_e_delta": np.arange(float(FRAMES)), "eg_base": GRADIENTS[:, 0, 0]}
    return write_system(tmp_path / "a", FRAMES, grad_veg=GRADIENTS, **files)


def gives_whole_batches(reader, epochs=3):
    batches = [batch for _ in range(epochs) for batch in reader]
    return len(batches) > epochs and all(
        np.array_equal(batch["gveg"].numpy(), GRADIENTS[batch["lb_e"].numpy().astype(int).ravel()])
        for batch in batches
    )


def threads():
    return {thread.id for thread in psutil.Process().threads()}


@pytest.mark.parametrize("mmap", [False, True])
@pytest.mark.parametrize(("batch_size", "group_batch"), [(13, 1), (2, 7)])
def test_every_frame_arrives_whole(path, batch_size, group_batch, mmap):
    assert gives_whole_batches(deepks.GroupReader([path] * 2, batch_size, group_batch, mmap=mmap))


def test_all_frames_at_once(path):
    assert np.array_equal(deepks.Reader(path, 1).sample_all()["gveg"].numpy(), GRADIENTS)


def test_readers_on_several_threads_share_the_workers(path):
    readers = [deepks.GroupReader(path, 13) for _ in range(3)]
    with ThreadPoolExecutor(3) as pool:
        assert all(pool.map(gives_whole_batches, readers))


# ThreadSanitizer cannot follow threads that start in the child of a process with threads.
@pytest.mark.uninstrumented
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_has_workers_of_its_own_until_they_are_idle(path):
    reader = deepks.GroupReader(path, 13)
    assert gives_whole_batches(reader)
    if (child := os.fork()) == 0:
        status = 1
        try:
            if gives_whole_batches(reader) and len(threads()) > 1:
                deadline = time.monotonic() + 30
                while len(threads()) > 1 and time.monotonic() < deadline:
                    time.sleep(0.05)
                status = len(threads()) - 1
        finally:
            os._exit(status)
    assert gives_whole_batches(reader)
    assert os.waitpid(child, 0)[1] == 0


def history(reader, between, steps=12):
    """The batches and NumPy's next number, if `between(reader, step)` follows each step."""
    np.random.seed(0)
    seen = []
    for step, batch in enumerate(islice(chain.from_iterable(repeat(reader)), steps)):
        seen.append({key: value.numpy().tobytes() for key, value in batch.items()})
        between(reader, step)
    return seen, np.random.random()


def right_guesses(reader):
    return sum(draws.right_guesses for draws in reader._draws.values())


def subtract(reader, step):
    system = reader.readers[0]
    system.atom_info["nelem"] = np.ones((FRAMES, 1))
    system.revert_elem_const() if step % 2 else system.subtract_elem_const([0.5])


def edit_through_a_kept_tensor(reader, step):
    if step == 3:
        reader.kept = reader.readers[0].t_data["gveg"]
    if step >= 3:
        reader.kept += 1


def from_the_fourth(edit):
    return lambda reader, step: step >= 3 and edit(reader.readers[0])


BETWEEN_STEPS = {
    "nothing": lambda reader, step: None,
    "a draw": lambda reader, step: step % 3 == 2 and np.random.random(),
    "a seed": lambda reader, step: step % 4 == 3 and np.random.seed(step),
    "a batch of one system": lambda reader, step: step % 3 == 2 and reader.sample_train(0),
    "a batch size": lambda reader, step: setattr(reader.readers[0], "batch_size", 2 + step // 4),
    "constants": lambda reader, step: step >= 3 and subtract(reader, step),
    "a kept tensor": edit_through_a_kept_tensor,
    "data_ec": from_the_fourth(lambda system: system.data_ec.__iadd__(1)),
    "data_dm": from_the_fourth(lambda system: system.data_dm.__iadd__(1)),
    "a shallow copy": from_the_fourth(lambda system: copy.copy(system).data_ec.__iadd__(1)),
}


@pytest.mark.parametrize("between", BETWEEN_STEPS.values(), ids=BETWEEN_STEPS)
@pytest.mark.parametrize("sizes", [(5, 1), (2, 3)])
def test_copying_ahead_changes_no_batch_and_no_draw(path, monkeypatch, sizes, between):
    ahead = deepks.GroupReader([path] * 2, *sizes)
    found = history(ahead, between)
    monkeypatch.setattr("batchloom.compat.deepks._draws.available_threads", lambda: 1)
    on_demand = deepks.GroupReader([path] * 2, *sizes)
    assert found == history(on_demand, between)
    assert right_guesses(on_demand) == 0


@pytest.mark.parametrize("sizes", [(5, 1), (2, 3)])
def test_each_batch_but_the_first_is_copied_ahead_also_across_epochs(path, sizes):
    reader = deepks.GroupReader([path] * 2, *sizes)
    history(reader, BETWEEN_STEPS["nothing"], steps=30)
    assert right_guesses(reader) == 29


def test_nothing_is_copied_ahead_from_a_mapped_file(path):
    reader = deepks.GroupReader(path, 5, mmap=True)
    history(reader, BETWEEN_STEPS["nothing"])
    assert right_guesses(reader) == 0


@pytest.mark.skipif(not hasattr(np.random, "set_bit_generator"), reason="needs NumPy 1.24")
def test_another_bit_generator_is_not_rehearsed(path):
    reader, usual = deepks.GroupReader(path, 5), np.random.get_bit_generator()
    np.random.set_bit_generator(np.random.PCG64(0))
    try:
        assert gives_whole_batches(reader)
    finally:
        np.random.set_bit_generator(usual)
    assert right_guesses(reader) == 0


def test_chances_in_another_kind_of_dict_give_the_same_batches(path):
    usual, ordered = (deepks.GroupReader([path] * 2, 2, 3) for _ in range(2))
    ordered.group_prob = OrderedDict(ordered.group_prob)
    assert history(ordered, BETWEEN_STEPS["nothing"]) == history(usual, BETWEEN_STEPS["nothing"])
    assert ordered._draws == {True: None}
