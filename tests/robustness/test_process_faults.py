"""Fork, Ctrl-C, exit and misuse. Each runs in a process of its own, under a time limit."""

import sys

import pytest

import batchloom as bl
from support import run_script

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

SETUP = """
import os, signal, threading, time
rows = 20_000
data = {"x": np.arange(rows)[:, None].repeat(64, axis=1)}
def rest(batches):
    return [row for batch in batches for row in batch["x"][:, -1].tolist()]
def status(field):
    with open("/proc/self/status") as lines:
        return next(int(line.split()[1]) for line in lines if line.startswith(field))
"""


def run(source, **options):
    return run_script(SETUP + source, **options).split()


@pytest.mark.uninstrumented  # a child can inherit the sanitizer's own allocator locked
@pytest.mark.parametrize("threads", [1, 4])
def test_both_sides_of_a_fork_finish_the_epoch(threads):
    source = f"""
loader = bl.Loader(data, bl.Shuffled(50), threads={threads})
for epoch in range(30):
    batches, unused = iter(loader), iter(bl.Loader(data, bl.Shuffled(50), threads=4))
    seen = rest([next(batches)])
    next(unused)
    child = os.fork()
    del unused
    right = seen + rest(batches) == list(bl.Permutation(rows, epoch=epoch))
    if child == 0:
        os._exit(0 if right and len(rest(loader)) == rows else 1)
    print(right and os.waitpid(child, 0)[1] == 0)
"""
    assert run(source) == ["True"] * 30


@pytest.mark.parametrize(
    "work",
    [
        "next(iter(bl.Loader({'x': many}, bl.Weighted(8, many, replacement=False))))",
        "bl.Permutation(10**12)[: 3 * 10**8]",
        "next(iter(bl.Loader({'x': slow}, bl.Shuffled(1000), threads=1)))",
        "next(iter(bl.Loader({'x': slow}, bl.Shuffled(1000), threads=3)))",
    ],
)
def test_a_signal_is_handled_inside_long_native_work(work):
    # Python runs a handler once for any number of signals that came during one native call. So if
    # many run on the same line, the native code let them in.
    source = f"""
many, slow = np.ones(3 * 10**7), np.broadcast_to(np.uint8(1), (1000, 2 * 10**6))
places = []
def interrupt(number, frame):
    places.append((frame.f_code, frame.f_lasti))
    # Only while the timer still ran, so that a late signal does not interrupt again.
    if places[-3:] == places[-1:] * 3 and signal.setitimer(signal.ITIMER_REAL, 0) != (0, 0):
        raise KeyboardInterrupt
signal.signal(signal.SIGALRM, interrupt)
signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
try:
    {work}
    signal.setitimer(signal.ITIMER_REAL, 0)
except KeyboardInterrupt:
    print("interrupted")
"""
    assert run(source) == ["interrupted"]


@pytest.mark.parametrize("attempt", range(4))
@pytest.mark.parametrize("threads", [1, 3])
def test_exit_with_live_iterators_in_daemon_threads(threads, attempt):
    source = f"""
def loop(loader):
    while True:
        for batch in loader:
            pass
for size in (5, 2000):
    loader = bl.Loader(data, bl.Shuffled(size), threads={threads})
    threading.Thread(target=loop, args=[loader], daemon=True).start()
live = iter(bl.Loader(data, bl.Shuffled(100), threads=3))
kept = next(live)
time.sleep(0.0{attempt + 1})
print("done")
"""
    assert run(source) == ["done"]


@pytest.mark.parametrize("attempt", range(6))
def test_exit_while_a_daemon_thread_is_inside_pillow(tmp_path, attempt):
    pytest.importorskip("PIL")
    source = f"""
from PIL import Image
Image.new("RGB", (64, 64)).save("a.png")
loader = bl.Loader({{"x": bl.Images(["a.png"] * 10**5, size=8)}}, bl.Sequential(8))
threading.Thread(target=lambda: [0 for _ in loader], daemon=True).start()
time.sleep(0.1{attempt})
print("done")
"""
    assert run(source, cwd=tmp_path) == ["done"]


@pytest.mark.uninstrumented
def test_abandoned_iterators_leave_no_threads_or_memory():
    source = """
loader = bl.Loader(data, bl.Shuffled(100), threads=3)
def abandon(count):
    for _ in range(count):
        next(iter(loader))
    time.sleep(0.05)
    return status("Threads"), status("VmRSS")
before, after = abandon(500), abandon(10_000)
pool = [*loader._batchers.values()][0].exporters[0].pool
print(after[0] - before[0], after[1] - before[1] < 8000, pool.in_use)
"""
    assert run(source) == ["0", "True", "0"]


@pytest.mark.parametrize("threads", [1, 3])
def test_one_iterator_serves_two_threads(threads):
    source = f"""
from concurrent.futures import ThreadPoolExecutor
loader = bl.Loader(data, bl.Shuffled(600), threads={threads})
with ThreadPoolExecutor(2) as pool:
    for _ in range(20):
        halves = pool.map(rest, [iter(loader)] * 2)
        print(sorted(sum(halves, [])) == list(range(rows)))
"""
    assert run(source) == ["True"] * 20


@pytest.mark.parametrize("threads", [1, 3])
def test_batches_outlive_their_loader_and_data(threads):
    source = f"""
import gc
kept = list(bl.Loader({{"x": data.pop("x")}}, bl.Shuffled(50), threads={threads}))
gc.collect()
for _ in bl.Loader({{"x": np.zeros((rows, 64), int)}}, bl.Shuffled(50)):
    pass
print(rest(kept) == list(bl.Permutation(rows)))
dropping = threading.Thread(target=kept.clear)
dropping.start()
dropping.join()
"""
    assert run(source) == ["True"]


@pytest.mark.uninstrumented
@pytest.mark.parametrize("threads", [1, 2])
def test_a_failed_allocation_loses_no_batch(threads):
    source = f"""
import resource
wide = np.broadcast_to(np.arange(4, dtype="u1")[:, None], (4, 2**27))
batches = iter(bl.Loader({{"x": wide}}, bl.Sequential(2), threads={threads}))
limits = resource.getrlimit(resource.RLIMIT_AS)
resource.setrlimit(resource.RLIMIT_AS, (status("VmSize") * 1024 + 2**27, limits[1]))
try:
    next(batches)
except MemoryError:
    print("refused")
resource.setrlimit(resource.RLIMIT_AS, limits)
print(*rest(batches))
"""
    assert run(source) == ["refused", "0", "1", "2", "3"]


def test_importing_needs_no_framework():
    script = "import sys; print(sorted({'torch', 'mxnet', 'pandas', 'PIL'} & set(sys.modules)))"
    assert run_script(script).strip() == "[]"


@pytest.mark.uninstrumented
def test_other_threads_run_while_an_abandoned_pass_waits_for_a_stalled_read(tmp_path):
    if bl.build_config()["jpeg"] == "Pillow":
        pytest.skip("no worker opens files in this build")
    source = """
from PIL import Image
Image.new("RGB", (8, 8)).save("a.jpg")
os.mkfifo("stalled.jpg")
images = bl.Images(["a.jpg"] * 100 + ["stalled.jpg"] + ["a.jpg"] * 100, size=8)
def first_batches():
    batches = iter(bl.Loader({"x": images}, bl.Sequential(1), threads=3))
    for _ in range(100):
        next(batches)
        time.sleep(0.005)  # a caller that had to wait would help, and might open that file itself
    time.sleep(0.5)
    print("dropping", flush=True)
    threading.Timer(0.2, lambda: (print("ran"), os._exit(0))).start()
    del batches
    print("not stalled")
first_batches()
"""
    assert run(source, cwd=tmp_path, timeout=20, PYTHONUNBUFFERED="1") == ["dropping", "ran"]
