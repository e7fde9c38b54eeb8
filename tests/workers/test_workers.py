"""Worker processes, side by side with torch's: what they make, and what arrives."""

import multiprocessing
import random
from dataclasses import dataclass
from functools import partial
from itertools import islice

import numpy as np
import pytest

torch = pytest.importorskip("torch")
from torch.utils import data

from batchloom.torch import DataLoader
from batchloom.torch._compare import describe
from getitem_core import make_dataset
from torch_passes import (
    Made,
    Pairs,
    Stream,
    assert_as_torch,
    explained,
    installed,
    numbers,
    outcome,
)

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create", "ignore:.*fork")
PERSISTENT = {"num_workers": 1, "persistent_workers": True}
LARGE = 5000  # values, which take a shared buffer


def drawn(row):
    return torch.rand(LARGE) + row, {"n": np.random.rand(3), "p": random.random(), "s": str(row)}


def sent(make):
    """A program whose one batch is what `make()` returns in the worker."""
    dataset = Made(1, lambda row: make())
    return lambda kind: list(kind(dataset, None, collate_fn=lambda x: x, num_workers=1))


def both_ways(program):
    return [outcome(program, kind)[0] for kind in (data.DataLoader, DataLoader)]


@pytest.mark.parametrize("dataset", [Made(11, drawn), Stream(11, drawn), Pairs(11)])
@pytest.mark.parametrize(
    "options",
    [
        {"batch_size": 2},
        {"batch_size": 2, "drop_last": True, "persistent_workers": True, "prefetch_factor": 3},
        {"batch_size": None},
        {"batch_size": 3, "collate_fn": lambda samples: (data.default_collate(samples), samples)},
    ],
)
def test_every_kind_of_loader(dataset, options):
    def program(kind):
        loader = kind(dataset, num_workers=2, **options)
        return [(list(islice(loader, stop)), torch.rand(1)) for stop in (2, None)]

    assert_as_torch(program)
    with installed():
        assert "shared buffers" in explained(data.DataLoader(dataset, num_workers=1, **options))


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_other_ways_to_start_a_worker(method):
    dataset = data.StackDataset(torch.rand(4, LARGE), np.arange(4))
    loader = DataLoader(dataset, 2, shuffle=True, multiprocessing_context=method, **PERSISTENT)
    ours = list(loader)
    theirs = [data.default_collate([loader.dataset[row] for row in rows]) for _, rows in ours]
    assert describe(ours) == describe(theirs)
    assert not ours[0][0].is_shared()  # as torch's segments are
    assert loader.explain().startswith("C++ gather in each worker")


@pytest.mark.skipif(not hasattr(DataLoader([0]), "in_order"), reason="this torch keeps the order")
def test_batches_in_any_order():
    with installed():
        loader = data.DataLoader(numbers(40), 3, num_workers=2, in_order=False)
        assert sorted(row for (batch,) in loader for row in batch.tolist()) == list(range(40))


@dataclass
class Own:
    values: torch.Tensor
    name: str


class Other(torch.Tensor):
    pass


def anything():
    base = torch.arange(4.0 * LARGE)
    return [
        Own(base.view(4, -1).T, "own"),
        base[3:9].view(torch.int16),
        torch.arange(7, dtype=torch.uint8)[:4].view(torch.int32),
        [
            torch.empty(0, 3),
            torch.tensor(2.5),
            torch.ones(1).expand(9),
            # Older workers of torch's own cannot send one.
            torch.ones(2, device="meta" if torch.__version__ >= "2.5" else "cpu"),
        ],
        torch.rand(LARGE).bfloat16().as_subclass(Other),
        torch.nn.Parameter(torch.rand(LARGE)),
        np.asfortranarray(np.random.rand(70, 90)),
        np.arange(3 * LARGE)[::-3],
        np.arange(LARGE, dtype=">i4"),
        np.broadcast_to(1.5, LARGE),
        np.array(["text"] * LARGE),
        "long text" * LARGE,
    ]


def test_whatever_a_collate_function_returns():
    (theirs,), (ours,) = both_ways(sent(anything))
    assert describe(ours) == describe(theirs)
    assert (ours[5].requires_grad, ours[1].storage_offset()) == (True, theirs[1].storage_offset())
    for own, other in zip(ours[6:11], theirs[6:11], strict=True):
        assert (own.strides, own.dtype, own.flags.writeable) == (other.strides, other.dtype, True)
    assert not any(each.is_shared() for each in (ours[0].values, ours[1], ours[4], ours[5]))
    assert all(each.data_ptr() % 64 == 0 for each in (ours[0].values, ours[2], ours[3][1]))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.skipif(torch.__version__ < "2.2", reason="this torch's own workers cannot send them")
def test_sparse_tensors():
    def make():
        return torch.eye(LARGE // 5).to_sparse(), torch.eye(3).to_sparse_csr()

    (theirs,), (ours,) = both_ways(sent(make))
    assert all(torch.equal(a.to_dense(), b.to_dense()) for a, b in zip(ours, theirs, strict=True))


@pytest.mark.filterwarnings("ignore")
def test_the_batches_of_pyg_and_transformers():
    graphs, encodings = map(pytest.importorskip, ["torch_geometric.data", "transformers"])

    def make():
        pair = graphs.Data(x=torch.rand(LARGE, 2), edge_index=torch.tensor([[0], [1]]))
        encoding = encodings.BatchEncoding({"input_ids": torch.arange(LARGE)})
        return graphs.Batch.from_data_list([pair, pair]), encoding

    (theirs,), (ours,) = both_ways(sent(make))
    assert describe(ours) == describe(theirs)
    assert describe(ours[0].to_data_list()) == describe(theirs[0].to_data_list())
    assert not any(each.is_shared() for each in (ours[0].x, ours[0].edge_index, ours[1].input_ids))


@pytest.mark.parametrize("size", [4, LARGE])
def test_views_of_one_storage_stay_views(size):
    def make():
        tokens = torch.zeros(2, size)
        return tokens[:, :-1], tokens[:, 1:], tokens.untyped_storage()

    for ((inputs, targets, storage),) in both_ways(sent(make)):
        targets += 1
        assert inputs[0, :3].tolist() == [0, 1, 1]
        assert inputs.untyped_storage().data_ptr() == storage.data_ptr()


@pytest.mark.parametrize("size", [4, LARGE])
@pytest.mark.parametrize("shared", [False, True])
def test_a_tensor_that_the_worker_keeps_stays_shared(size, shared):
    def program(kind):
        kept = torch.zeros(size).share_memory_() if shared else torch.zeros(size)
        loader = kind(Made(1, lambda row: kept[1:]), None, **PERSISTENT)
        return [next(iter(loader)).add_(1)[0].item() for _ in range(3)], kept[1].item()

    assert assert_as_torch(program) == ([1, 2, 3], 3 * shared)


def test_kept_batches_never_change():
    loader = DataLoader(Made(60, lambda row: np.full(LARGE + row % 7, row)), None, **PERSISTENT)
    kept = [batch for _ in range(3) for batch in islice(loader, 0, None, 2)]
    del loader
    assert [batch.unique().tolist() for batch in kept] == [[row] for row in range(0, 60, 2)] * 3


def test_a_later_loaders_workers_keep_the_batch_that_they_inherited():
    batches = iter(DataLoader(Made(30, partial(torch.full, (LARGE,))), num_workers=1))
    held = [next(batches) for _ in range(3)]
    later = DataLoader(
        Made(1, lambda row: held[2].max()), multiprocessing_context="fork", **PERSISTENT
    )
    list(later)
    held.clear()
    assert len(list(batches)) == 27
    assert list(later) == [2]


def test_what_a_later_worker_writes_to_an_array_stays_there():
    (array,) = sent(lambda: np.zeros(LARGE))(DataLoader)
    list(DataLoader(Made(1, lambda row: array.fill(1) or 0), num_workers=1))
    assert not array.any()


def test_a_batch_can_be_sent_on_to_another_process():
    (batch,) = DataLoader(Made(1, lambda row: torch.arange(LARGE)), num_workers=1)
    onward = torch.multiprocessing.get_context("fork").SimpleQueue()
    onward.put(batch)
    onward.get().add_(1)
    assert batch[0, :2].tolist() == [1, 2]


@pytest.mark.skipif(torch.__version__ < "2.2", reason="this torch keeps no object for a storage")
@pytest.mark.parametrize("size", [4, LARGE])
def test_an_array_of_a_batch_outlives_its_being_sent_on(size):
    batches = iter(DataLoader(Made(20, partial(torch.full, (size,))), num_workers=1))
    batch = next(batches)
    array = batch.numpy()
    batch.share_memory_()
    assert len([each.sum() for each in batches]) == 19
    assert not array.any()


def count_rows(loader):
    assert sum(len(rows) for (rows,) in loader) == 6


def test_a_stock_loader_with_workers_can_be_given_to_a_spawned_process():
    stock = DataLoader(numbers(6), 2, num_workers=1, multiprocessing_context="fork").as_stock()
    child = multiprocessing.get_context("spawn").Process(target=count_rows, args=(stock,))
    child.start()
    child.join()
    assert child.exitcode == 0


def test_a_loader_inside_a_worker_gives_plain_batches():
    def inner(row):
        return sum(
            batch.sum() for kind in (data.DataLoader, DataLoader) for batch in kind(values, 2)
        )

    values = torch.ones(4, LARGE)
    assert assert_as_torch(lambda kind: list(kind(Made(1, inner), num_workers=1))) == [8 * LARGE]


@pytest.mark.parametrize("ctype", ["d", "i"])
def test_persistent_workers_see_labels_in_shared_memory(ctype):
    def program(kind):
        labels = np.ctypeslib.as_array(multiprocessing.RawArray(ctype, 4))
        loader = kind(make_dataset("return self.y[i]", rows=4, y=labels), 4, **PERSISTENT)
        return [(list(loader), labels.fill(5))[0] for _ in range(2)]

    assert assert_as_torch(program)[1][0].tolist() == [5] * 4


def test_each_worker_has_its_own_info():
    body = "info = get_worker_info()\nreturn self.x[i] + (100 * (info.id + 1) if info else 0)"
    scope = {"get_worker_info": data.get_worker_info}
    dataset = make_dataset(body, rows=4, scope=scope, x=torch.arange(4))
    batches = assert_as_torch(lambda kind: list(kind(dataset, 2, num_workers=2)))
    assert torch.cat(batches).tolist() == [100, 101, 202, 203]


def test_a_batch_sampler_that_resamples_the_dataset_as_it_starts():
    class Resampling:
        def __init__(self, subset):
            self.subset = subset

        def __iter__(self):
            self.subset.indices = torch.randperm(50)[:4].tolist()
            return iter([[0, 1], [2, 3]])

    def program(kind):
        subset = data.Subset(numbers(50), range(4))
        loader = kind(subset, batch_sampler=Resampling(subset), num_workers=1)
        return [list(loader) for _ in range(3)]

    assert_as_torch(program)


def shift(worker):
    dataset = data.get_worker_info().dataset
    dataset.tensors = (dataset.tensors[0] + 100 * (worker + 1),)


@pytest.mark.parametrize("stock", [False, True])
def test_a_dataset_is_proven_as_worker_init_fn_leaves_it(stock):
    loader = DataLoader(numbers(4), 2, num_workers=2, worker_init_fn=shift, persistent_workers=True)
    rows = [batch.tolist() for (batch,) in (loader.as_stock() if stock else loader)]
    assert rows == [[100, 101], [202, 203]]
    assert loader.explain().startswith("C++ gather in each worker")


def test_explain_passes_on_what_a_persistent_worker_has_found():
    def spoil(worker):
        data.get_worker_info().dataset.x = [0.5] * 4

    loader = DataLoader(Pairs(4), 2, worker_init_fn=spoil, **PERSISTENT)
    assert loader.explain().startswith("C++ gather")
    assert next(iter(loader))[0].tolist() == [0.5, 0.5]
    assert loader.explain().startswith("torch's own path for the samples")


def test_a_batch_whose_cast_fails_its_check_has_one_source():
    def program(kind):
        x, y = np.zeros(4), np.array([0, 1, 2, np.nan])
        dataset = make_dataset("return self.x[i], self.y[i].astype('int64')", rows=4, x=x, y=y)
        batches = iter(kind(dataset, 1, num_workers=1))
        x += 1
        y += 1
        return list(batches)

    with np.errstate(invalid="ignore"):
        assert_as_torch(program)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("workers", [0, 12])
@pytest.mark.parametrize("proven", [False, True])
def test_pinned_batches_reach_a_busy_gpu_whole(proven, workers):
    rows = torch.arange(2000.0)[:, None].repeat(1, 4096)
    dataset = data.TensorDataset(rows) if proven else Made(2000, lambda row: (rows[row],))
    loader = DataLoader(dataset, 20, num_workers=workers, pin_memory=True)
    for _ in range(2):
        torch.cuda._sleep(10**9)  # so that the copies queue up
        copies = [batch.is_pinned() and batch.to("cuda", non_blocking=True) for (batch,) in loader]
        assert torch.equal(torch.cat(copies).cpu(), rows)
