"""A mapped file that is cut or written to gives an OSError that names it, and no other values."""

import os
import pickle
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import batchloom as bl
from support import run_script, snapshot, snapshots

pytestmark = pytest.mark.usefixtures("in_empty_folder")

ROWS, DOCUMENTS = 3000, 30
VALUES = np.arange(ROWS * 8, dtype=np.int32).reshape(ROWS, 8)
TOKENS = bl.Ragged(VALUES.ravel(), np.arange(0, VALUES.size + 1, 8))


def npy():
    np.save("x.npy", VALUES)
    return "x.npy", bl.io.read("x.npy")


def npz():
    np.savez("x.npz", x=VALUES)
    return "x.npz", bl.io.read("x.npz")


def safetensors(dtype):
    torch, library = pytest.importorskip("torch"), pytest.importorskip("safetensors.torch")
    library.save_file({"x": torch.from_numpy(VALUES).to(getattr(torch, dtype))}, "x.safetensors")
    return "x.safetensors", {"x": bl.Cast(bl.io.read("x.safetensors")["x"], "float32")}


def pt():
    torch = pytest.importorskip("torch")
    torch.save({"x": torch.from_numpy(VALUES), "y": torch.arange(ROWS)}, "x.pt")
    return "x.pt", bl.io.read("x.pt")


def arrow(values, column=None):
    pa = pytest.importorskip("pyarrow")
    table = pa.table({"x": values})
    with pa.ipc.new_file("x.arrow", table.schema) as file:
        file.write_table(table, max_chunksize=1000)
    if column is None:
        return "x.arrow", bl.io.read("x.arrow")
    if sys.platform != "linux":
        pytest.skip("only Linux tells what another library has mapped")
    return "x.arrow", {"x": column(pa.ipc.open_file(pa.memory_map("x.arrow")).read_all()["x"])}


def saved(column, role):
    bl.save("set", {"x": column})
    return next(Path("set").glob(f"*-{role}.npy")), bl.load("set")


def megatron(suffix):
    from megatron_files import write_megatron

    write_megatron("x", TOKENS.lengths, TOKENS.values)
    return f"x.{suffix}", dict(bl.io.read_megatron("x"))


def sparse():
    return bl.Sparse(pytest.importorskip("scipy.sparse").csr_array(VALUES), dense=True)


def pictures(kind):
    from pictures import encoded, photo

    return [encoded(photo(8, 8, seed), kind) for seed in range(6)] * 50


def images(source):
    return bl.Images(source, size=4)


GRAPH = {"nodes": np.ones((3, 2)), "senders": [0, 1], "receivers": [1, 2]}
STRINGS = [f"row {row}" for row in range(ROWS)]
SOURCES = {
    "npy": npy,
    "npz": npz,
    "safetensors": lambda: safetensors("int32"),
    "safetensors of bfloat16": lambda: safetensors("bfloat16"),
    "pt": pt,
    "Arrow's lists": lambda: arrow(VALUES.tolist()),
    "Arrow's strings": lambda: arrow(STRINGS),
    "Objects of Arrow's": lambda: arrow(STRINGS, bl.Objects),
    "Images of Arrow's": lambda: arrow(pictures("JPEG"), images),
    "Megatron's tokens": lambda: megatron("bin"),
    "Megatron's index": lambda: megatron("idx"),
    "saved values": lambda: saved(TOKENS, "values"),
    "saved offsets": lambda: saved(TOKENS, "offsets"),
    "saved strings": lambda: saved(bl.Objects(STRINGS), "values"),
    "saved graphs": lambda: saved(bl.Graphs.from_list([GRAPH] * ROWS), "senders"),
    "saved sparse rows": lambda: saved(sparse(), "indices"),
    "saved JPEGs": lambda: saved(images(pictures("JPEG")), "values"),
    "saved PNGs": lambda: saved(images(pictures("PNG")), "values"),
}


def other_bytes(path):
    return (~np.fromfile(path, np.uint8)).tobytes()


def write_in_place(path):
    content, modified = other_bytes(path), path.stat().st_mtime_ns
    with path.open("r+b") as file:
        file.write(content)
    os.utime(path, ns=(modified + 10**9,) * 2)  # as on a clock that has ticked since


def rewrite_and_restore_the_time(path):
    if sys.platform != "linux":
        pytest.skip("other systems show only the time")
    modified = path.stat().st_mtime_ns
    path.write_bytes(other_bytes(path))
    os.utime(path, ns=(modified,) * 2)


CHANGES = {
    "emptied": lambda path: os.truncate(path, 0),
    "halved": lambda path: os.truncate(path, path.stat().st_size // 2),
    "rewritten": rewrite_and_restore_the_time,
    "written in place": write_in_place,
}


def refusal(path):
    return pytest.raises(OSError, match=f"{Path(path).name}: it has been cut or written to")


def assert_right_until_refused(loader, path, change):
    expected = snapshots(loader)
    loader.set_epoch(0)
    batches = iter(loader)
    came = [next(batches)]
    change(Path(path))
    with refusal(path):
        came.extend(batches)
    assert list(map(snapshot, came)) == expected[: len(came)]
    with refusal(path):
        next(iter(loader))


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize(
    ("source", "change"),
    [
        (source, change)
        for source in SOURCES
        for change in CHANGES
        if not (source.endswith("of Arrow's") and change == "written in place")  # the caller's
    ],
)
def test_batches_are_right_until_the_error(source, change, threads):
    path, data = SOURCES[source]()
    loader = bl.Loader(data, bl.Shuffled(3), threads=threads)
    assert_right_until_refused(loader, path, CHANGES[change])


@pytest.mark.parametrize(("files", "threads"), [(16, 1), (16, 2), (500, 1), (500, 2)])
def test_no_batch_slips_through_between_two_looks_at_the_files(files, threads):
    names = [f"shard-{number}.npy" for number in range(files)]
    for name in names[1:]:
        np.save(name, VALUES[:1])
    for _ in range(10):
        np.save(names[0], VALUES[:300])
        os.utime(names[0], (0, 0))  # so that any write changes its time
        data = {"x": bl.Concat([next(iter(bl.io.read(name).values())) for name in names])}
        batches = iter(bl.Loader(data, bl.Sequential(1), threads=threads))
        with Path(names[0]).open("r+b", buffering=0) as file:
            file.seek(-VALUES[:300].nbytes, os.SEEK_END)
            came = [next(batches)]
            file.write(bytes(VALUES[:300].nbytes))
            with refusal(names[0]):
                came.extend(batches)
        np.testing.assert_array_equal([batch["x"][0] for batch in came], VALUES[: len(came)])


def corpora(count):
    from megatron_files import write_megatron

    for number in range(count):
        write_megatron(f"c{number}", np.full(DOCUMENTS, 4), np.arange(4 * DOCUMENTS) + number)
    tokens = bl.Concat([bl.io.read_megatron(f"c{number}")["tokens"] for number in range(count)])
    return {"tokens": tokens, "labels": tokens.replace(shift=1)}


def write_valid_values(path):
    """Other tokens, or other starts for the documents. Only the file's time gives that away."""
    starts = 8 * np.arange(DOCUMENTS)
    with path.open("r+b") as file:
        if path.suffix == ".idx":
            file.seek(file.read().index(starts.tobytes()))
        file.write((starts - 2 * (starts > 0)).tobytes())
    os.utime(path, (0, 0))  # for a file system that keeps whole seconds


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize(
    ("name", "change"),
    [
        *[(name, write_valid_values) for name in ("c0.bin", "c21.idx", "c39.bin", "c39.idx")],
        pytest.param("c21.bin", CHANGES["emptied"], id="c21.bin-emptied"),
    ],
)
@pytest.mark.parametrize(
    "plan",
    [
        bl.Shuffled(1),
        bl.Chunks(1, 4, shuffle=False),
        bl.Chunks(1, 5),
        bl.Chunks(1, 5, mix=[1] * 40, num_batches=1000),
    ],
    ids=["rows", "lines in order", "lines", "blend"],
)
def test_a_write_to_one_of_many_files_reaches_no_batch(plan, name, change, threads):
    loader = bl.Loader(corpora(40), plan, threads=threads)
    assert_right_until_refused(loader, name, change)


def test_a_shift_that_reaches_into_the_next_file():
    lengths = bl.Ragged(np.zeros(160 * DOCUMENTS), np.arange(0, 160 * DOCUMENTS + 1, 4))
    data = {"in one piece": lengths, "labels": corpora(40)["labels"]}
    loader = bl.Loader(data, bl.Chunks(1, 4, shuffle=False), threads=1)
    assert_right_until_refused(loader, "c21.bin", write_valid_values)


def test_a_small_batch_asks_only_for_the_times_of_its_own_files():
    batches = iter(bl.Loader(corpora(40), bl.Sequential(1), threads=1))
    came = [next(batches)]
    os.utime("c30.bin", (0, 0))
    with refusal("c30.bin"):
        came.extend(batches)
    assert len(came) == 30 * DOCUMENTS


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells a mapped file's new name")
@pytest.mark.parametrize("source", ["npy", "pt", "Arrow's lists", "saved values"])
def test_a_write_is_seen_after_a_rename(source):
    def rename_and_write(path):
        write_in_place(path.rename("renamed"))

    path, data = SOURCES[source]()
    assert_right_until_refused(bl.Loader(data, bl.Shuffled(3)), path, rename_and_write)


@pytest.mark.skipif(sys.platform != "linux", reason="the coarse clock is Linux's")
def test_a_write_just_after_the_mapping_would_change_the_files_time():
    from batchloom._arrays.mapped_file import map_whole

    coarse_clock = 5
    Path("x.bin").write_bytes(b"old")
    for _ in range(20):
        written = time.clock_gettime_ns(coarse_clock)
        os.utime("x.bin", ns=(written, written))
        map_whole("x.bin")
        assert time.clock_gettime_ns(coarse_clock) > Path("x.bin").stat().st_mtime_ns


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("source", ["saved offsets", "Megatron's index"])
@pytest.mark.parametrize("plan", [bl.Chunks(2, 50), bl.Chunks(2, 50, num_batches=300)], ids=repr)
def test_a_plan_that_reads_offsets_in_place(plan, source, change):
    path, data = SOURCES[source]()
    assert_right_until_refused(bl.Loader(data, plan), path, CHANGES[change])
    for other in plan, bl.Buckets(4):
        with refusal(path):
            next(iter(bl.Loader(data, other)))


@pytest.mark.parametrize("use", [pickle.dumps, lambda data: bl.save("copy", data)])
@pytest.mark.parametrize("source", ["npy", "pt", "Arrow's lists", "saved values", "saved strings"])
def test_other_values_are_neither_pickled_nor_saved(source, use):
    path, data = SOURCES[source]()
    given = bl.Loader(data, bl.Shuffled(3)) if use is pickle.dumps else data
    CHANGES["rewritten"](Path(path))
    with refusal(path):
        use(given)
    assert not Path("copy").exists()


@pytest.mark.parametrize("rows", [10, ROWS, 2 * ROWS])
def test_numpy_saves_over_it_before_the_loader_is_made(rows):
    path, data = npy()
    np.save(path, np.ones((rows, 8), np.int32))
    with refusal(path):
        next(iter(bl.Loader(data, bl.Shuffled(3))))


def test_a_file_that_is_replaced_or_removed_keeps_its_values():
    _, data = npy()
    np.save("new.npy", -VALUES)
    for change in (lambda: Path("new.npy").replace("x.npy"), Path("x.npy").unlink):
        change()
        (batch,) = bl.Loader(data, bl.Sequential(ROWS))
        np.testing.assert_array_equal(batch["x"], VALUES)


def test_the_callers_own_memmap_may_be_changed_but_not_cut():
    values = np.memmap("x.bin", np.int32, "w+", shape=VALUES.shape)
    loader = bl.Loader({"x": values}, bl.Sequential(ROWS))
    for factor in (1, 2):
        values[:] = factor * VALUES
        values.flush()
        np.testing.assert_array_equal(next(iter(loader))["x"], factor * VALUES)
    os.truncate("x.bin", 100)
    with refusal("x.bin"):
        next(iter(loader))


def test_a_data_set_of_hugging_faces_may_be_touched():
    datasets = pytest.importorskip("datasets")
    pytest.importorskip("torch")
    from batchloom.torch import DataLoader

    datasets.Dataset.from_dict({"x": VALUES[:, 0]}).save_to_disk("set")
    dataset = datasets.load_from_disk("set")
    loaders = bl.Loader(dataset, bl.Sequential(100)), DataLoader(dataset.with_format("torch"), 100)
    for second in (1, 2):
        for loader in loaders:
            assert [row for batch in loader for row in batch["x"].tolist()] == VALUES[:, 0].tolist()
        os.utime(next(Path("set").glob("*.arrow")), (second, second))


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_watching_many_files_leaves_the_process_its_mappings():
    from batchloom._arrays.mapped_file import map_whole

    Path("x.bin").write_bytes(b"old")
    kept = [map_whole("x.bin") for _ in range(10_000)]
    assert Path("/proc/self/maps").read_text().count(str(Path("x.bin").resolve())) <= 10_000 + 8192
    write_in_place(Path("x.bin"))
    with refusal("x.bin"):
        next(iter(bl.Loader({"x": kept[-1]}, bl.Sequential(1))))


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize("rows", [10, ROWS])
def test_the_drop_in_gathers_no_other_values(rows, workers):
    torch = pytest.importorskip("torch")
    from batchloom.torch import DataLoader

    path, data = pt()
    loader = DataLoader(torch.utils.data.TensorDataset(data["x"]), 1000, num_workers=workers)
    np.testing.assert_array_equal(torch.cat([x for (x,) in loader]), VALUES)
    torch.save({"x": torch.zeros(rows, 8, dtype=torch.int32), "y": torch.arange(rows)}, path)
    batches = iter(loader)
    for _ in range(len(loader)):
        with refusal(path):
            next(batches)
    assert list(batches) == []


def test_a_late_error_harms_no_memory_that_has_taken_the_files_place():
    run_script("""
        import mmap, os, threading
        np.save("x.npy", np.ones(1 << 20))
        kept, go = [bl.io.read("x.npy")["x"]], threading.Lock()
        os.truncate("x.npy", 0)

        def work():
            threading.Event().wait(0.2)  # for the main thread to block
            kept.pop().sum()
            kept.extend(np.frombuffer(mmap.mmap(-1, 8 << 20)) for _ in range(8))
            for each in kept:
                each[:] = 1
            go.release()

        thread = threading.Thread(target=work)
        go.acquire()
        try:
            thread.start()
            go.acquire()
            (lambda: None)()
            raise SystemExit("no error came")
        except OSError as error:
            assert "x.npy" in str(error)
        thread.join()
        assert [each.sum() for each in kept] == [1 << 20] * 8
    """)


def test_numpy_reads_no_zeros_in_place_of_what_was_cut():
    run_script("""
        import os, time
        np.save("x.npy", np.ones(100_000))
        x = bl.io.read("x.npy")["x"]
        os.truncate("x.npy", 0)
        for read in [lambda: x[::-1].sum(), lambda: x[5], x.tolist]:
            try:
                raise SystemExit(f"it gave {read()!r:.80}")
            except OSError as error:
                assert "x.npy" in str(error)
    """)


def test_a_file_that_is_rewritten_again_and_again_while_threads_gather():
    run_script("""
        import threading
        stored = np.ones((2000, 1024), np.uint8)
        for _ in range(30):
            np.save("x.npy", stored)
            loader = bl.Loader(bl.io.read("x.npy"), bl.Shuffled(1000), threads=3)
            writer = threading.Timer(0.002, np.save, ["x.npy", stored + 1])
            writer.start()
            try:
                while True:
                    assert all((batch["x"] == 1).all() for batch in loader)
            except OSError as error:
                assert "x.npy" in str(error)
            writer.join()
    """)


def test_a_worker_of_torch_has_a_handler_of_its_own():
    torch = pytest.importorskip("torch")
    path, data = npy()
    loader = bl.Loader(data, bl.Shuffled(3), threads=1)

    class Batches(torch.utils.data.IterableDataset):
        def __iter__(self):
            batches = iter(loader)
            yield next(batches)
            os.truncate(path, 0)
            yield next(batches)

    options = {"num_workers": 1, "multiprocessing_context": "fork"}
    with refusal(path):
        list(torch.utils.data.DataLoader(Batches(), None, **options))


def test_the_programs_own_handler_gets_every_signal_that_is_sent():
    run_script("""
        import signal
        came = []
        signal.signal(signal.SIGBUS, lambda *_: came.append(1))
        np.save("x.npy", np.ones(9))
        loader = bl.Loader(bl.io.read("x.npy"), bl.Shuffled(3))
        for _ in range(3):
            list(loader)
            signal.raise_signal(signal.SIGBUS)
        assert len(came) == 3
    """)


@pytest.mark.uninstrumented
@pytest.mark.parametrize(
    ("before", "after"),
    [("", ""), ("faulthandler.enable()", ""), ("faulthandler.enable()", "faulthandler.disable()")],
)
def test_a_fault_in_another_mapping_still_ends_the_process(before, after):
    script = f"""if True:
        import faulthandler, os, numpy as np, batchloom as bl
        np.save("x.npy", np.ones(9)), np.save("y.npy", np.ones(100_000))
        loader = bl.Loader(bl.io.read("x.npy"), bl.Shuffled(3))
        {before}
        list(loader)
        {after}
        other = np.load("y.npy", mmap_mode="r")
        os.truncate("y.npy", 0)
        other.sum()
    """
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=60)
    assert ended.returncode == -signal.SIGBUS
    assert (b"Bus error" in ended.stderr) == bool(before and not after)


def test_the_files_of_deepks_readers():
    pytest.importorskip("torch")
    from batchloom.compat.deepks import Reader
    from deepks_systems import write_system

    reader = Reader(write_system(Path("system")), 2, mmap=True)
    reader.sample_train()
    np.save("system/dm_eig.npy", np.zeros((7, 3, 6)))
    with refusal("dm_eig.npy"):
        reader.sample_train()
