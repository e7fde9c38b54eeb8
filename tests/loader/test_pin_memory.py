"""pin_memory=True. The CPU tests ask torch's allocator for ordinary memory at the same seam."""

import pickle

import pytest

import batchloom as bl
from plan_cases import CASES
from support import counting_loader, exporters, snapshots

torch = pytest.importorskip("torch")
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.fixture
def requested(monkeypatch):
    """The tensors that were asked for as pinned."""
    tensors, empty = [], torch.empty

    def record(*arguments, pin_memory=False, **options):
        tensor = empty(*arguments, **options)
        tensors.extend([tensor] * pin_memory)
        return tensor

    monkeypatch.setattr(torch, "empty", record)
    monkeypatch.setattr("batchloom._batcher.targets.torch.can_pin", lambda: True)
    return tensors


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("name", ["every-column", "packed", "lanes"])
def test_batches_are_gathered_straight_into_torchs_tensors(requested, name, threads):
    plan, data = CASES[name][:2]
    loader = bl.Loader(data, plan, to="torch", pin_memory=True, threads=threads)
    batches = list(loader)
    assert snapshots(batches) == snapshots(bl.Loader(data, plan))
    tensors = [value for batch in batches for value in batch.values() if torch.is_tensor(value)]
    assert list(map(id, tensors)) == list(map(id, requested))
    assert exporters(loader)[0].pool.allocations == 0


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_without_a_gpu_it_warns_once_and_goes_on():
    loader = counting_loader(4, bl.Sequential(2), to="torch", pin_memory=True)
    with pytest.warns(UserWarning, match="pin_memory is ignored") as caught:
        passes = [len(list(loader)), len(list(loader))]
    assert (len(caught), passes) == (1, [2, 2])


def test_it_needs_torch():
    with pytest.raises(ValueError, match="pin_memory needs to='torch'"):
        counting_loader(4, bl.Sequential(2), pin_memory=True)


@needs_gpu
def test_copies_in_flight_are_not_overwritten():
    rows = torch.arange(4000.0)[:, None].repeat(1, 4096)
    loader = bl.Loader({"x": rows}, bl.Sequential(100), to="torch", pin_memory=True, threads=3)
    torch.cuda._sleep(10**9)  # so that the copies queue up
    copies = []
    for batch in loader:
        assert batch["x"].is_pinned()
        copies.append(batch["x"].to("cuda", non_blocking=True))
    assert torch.equal(torch.cat(copies).cpu(), rows)


def test_the_accelerator_is_left_alone_until_a_pass_begins(monkeypatch):
    asked = []
    accelerator = getattr(torch, "accelerator", torch.cuda)
    monkeypatch.setattr(accelerator, "is_available", lambda: asked.append(1))
    loader = counting_loader(4, bl.Sequential(2), to="torch", pin_memory=True)
    pickle.loads(pickle.dumps(loader))
    assert (len(loader), loader.report().rows, asked) == (2, 4, [])


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore:.*no accelerator")
def test_tensors_that_are_made_after_the_gather_are_pinned_too(requested, monkeypatch):
    sparse = pytest.importorskip("scipy.sparse")
    from batchloom.compat import widedeep
    from batchloom.torch import DataLoader

    monkeypatch.setattr("batchloom.torch._iterators.can_pin", lambda: True)
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda x, *_: requested.append(x) or x)
    columns = {"wide": sparse.eye(3), "deep_img": torch.ones(3, 2).numpy()}
    (inputs,) = DataLoader(widedeep.WideDeepLoader(columns, mode="test"), 3, pin_memory=True)
    assert {*map(id, inputs)} <= {*map(id, requested)}


@pytest.mark.parametrize("threads", [1, 3])
def test_one_batch_under_inference_mode_leaves_the_others_trainable(requested, threads):
    loader = counting_loader(40, bl.Sequential(2), to="torch", pin_memory=True, threads=threads)
    assert not inference_tensors_after_a_peek(loader)
    assert len(requested) == 20


@needs_gpu
@pytest.mark.parametrize("options", [{"pin_memory": True}, {"device": "cuda"}], ids=str)
def test_inference_mode_on_a_gpu(options):
    loader = counting_loader(40, bl.Sequential(2), to="torch", threads=3, **options)
    assert not inference_tensors_after_a_peek(loader)


@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_inference_mode_does_not_reach_the_batch_that_is_moved_ahead(device):
    loader = counting_loader(40, bl.Sequential(2), to="torch", device=device)
    assert not inference_tensors_after_a_peek(loader)


def inference_tensors_after_a_peek(loader):
    batches = iter(loader)
    with torch.inference_mode():
        next(batches)
    return sum(batch["x"].is_inference() for batch in batches)
