"""Tensors as columns, and tensors out."""

import gc

import numpy as np
import pytest

import batchloom as bl
from support import assert_same, exporters

torch = pytest.importorskip("torch")

DTYPES = "bool uint8 int16 uint32 int64 float16 bfloat16 float32 float64 complex128 float8_e4m3fn"


@pytest.fixture(params=["dlpack", "from_numpy"])
def hand_over(request, monkeypatch):
    """Both ways out: the second is what a torch without the exchange table gets."""
    if request.param == "from_numpy":
        monkeypatch.setattr(torch.Tensor, "__dlpack_c_exchange_api__", None, raising=False)
    elif not hasattr(torch.Tensor, "__dlpack_c_exchange_api__"):
        pytest.skip("this torch has no DLPack exchange table")
    return request.param


@pytest.fixture(params=["keeps memory", "watches memory"])
def borrowing(request, monkeypatch):
    """Both ways to survive a move: the second is for pinned tensors and for an older torch."""
    if request.param == "watches memory":
        monkeypatch.setattr(torch.Tensor, "is_pinned", lambda self: True)


def rows_of(tensor, index):
    """An older torch cannot index a tensor of 8-bit floats."""
    carried = tensor.view(torch.uint8) if tensor.element_size() == 1 else tensor
    return carried[index].contiguous().view(tensor.dtype)


def assert_batches_match(column, expected, batch_size=4):
    loader = bl.Loader({"x": column}, bl.Shuffled(batch_size), to="torch", index=True)
    assert len(loader) > 0
    for batch in loader:
        got, wanted = batch["x"], rows_of(expected, batch["index"])
        assert (type(got), got.dtype, got.shape) == (torch.Tensor, wanted.dtype, wanted.shape)
        assert got.is_contiguous()
        assert got.numel() == 0 or torch.equal(got.view(torch.uint8), wanted.view(torch.uint8))
    return loader


@pytest.mark.parametrize("name", DTYPES.split())
def test_every_dtype(name, hand_over):
    if not hasattr(torch, name):
        pytest.skip(f"this torch has no {name}")
    tensor = (torch.rand(10, 3, 4) * 4).floor().to(getattr(torch, name))
    for view in (tensor, tensor[1::2, :, 1:], tensor.permute(2, 0, 1), tensor[:, 1, 2]):
        loader = assert_batches_match(view, view)
        assert exporters(loader)[0].uses_dlpack == (hand_over == "dlpack")


def test_unusual_views(hand_over):
    numbers = torch.randn(9, 2, dtype=torch.complex64)
    assert_batches_match(numbers.conj(), numbers.conj().resolve_conj())
    assert_batches_match(numbers.conj().imag, -numbers.imag)
    assert_batches_match(numbers[:1].expand(9, 2), numbers[:1].repeat(9, 1))
    assert_batches_match(numbers[:, :0], numbers[:, :0])
    assert_batches_match(torch.nn.Parameter(numbers, requires_grad=False), numbers)


def test_tensors_and_arrays_mix():
    tensor = torch.arange(12.0).view(6, 2)
    assert_batches_match(bl.Concat([tensor[:2], tensor[2:].numpy().astype(">f4")]), tensor)
    (batch,) = bl.Loader({"x": tensor}, bl.Sequential(6))
    assert_same(batch["x"], tensor.numpy())


def test_numpy_bfloat16_reaches_torch(hand_over):
    ml_dtypes = pytest.importorskip("ml_dtypes")
    assert_batches_match(np.arange(9).astype(ml_dtypes.bfloat16), torch.arange(9).bfloat16())


def test_a_view_keeps_its_buffer_out_of_the_pool(hand_over):
    loader = bl.Loader({"x": np.arange(100)}, bl.Sequential(2), to="torch")
    views = [batch["x"][1:].numpy() for batch in loader]
    assert np.concatenate(views).tolist() == list(range(1, 100, 2))
    assert exporters(loader)[0].pool.in_use == 50
    del views
    assert exporters(loader)[0].pool.in_use == 0


def test_batches_take_part_in_autograd(hand_over):
    (batch,) = bl.Loader({"x": torch.ones(3)}, bl.Sequential(3), to="torch")
    batch["x"].mul_(2).requires_grad_().square().sum().backward()
    assert batch["x"].grad.tolist() == [4, 4, 4]


def test_the_default_device_does_not_matter():
    tensor = torch.arange(3)
    with torch.device("meta"):
        (batch,) = bl.Loader({"x": tensor}, bl.Sequential(3), to="torch")
    assert batch["x"].tolist() == [0, 1, 2]


@pytest.mark.usefixtures("borrowing")
@pytest.mark.parametrize("threads", [1, 4])
def test_a_tensor_moved_to_shared_memory_in_mid_epoch(threads):
    # Large enough to be unmapped when it is freed, so that a stale read would crash.
    tensor = torch.arange(10_000.0)[:, None].repeat(1, 1024)
    loader = bl.Loader({"x": tensor}, bl.Shuffled(300), to="torch", index=True, threads=threads)
    seen = []
    for batch in loader:
        tensor.share_memory_()
        assert (batch["x"] == batch["index"][:, None]).all()
        seen += batch["index"].tolist()
    assert tensor.is_shared()
    assert sorted(seen) == list(range(10_000))

    tensor += 1
    assert all((batch["x"] == batch["index"][:, None] + 1).all() for batch in loader)


def test_a_borrowed_tensor_outlives_its_loaders_and_is_then_freed():
    from batchloom._arrays.tensor import _keepers

    gc.collect()
    before = len(_keepers)
    tensor = torch.arange(1000)
    address = tensor.data_ptr()
    for _ in range(3):
        assert_batches_match(tensor, tensor, batch_size=500)
        gc.collect()
    assert (tensor.data_ptr(), tensor.tolist()) == (address, list(range(1000)))
    assert len(_keepers) <= before + 1
    del tensor
    gc.collect()
    assert len(_keepers) == before


@pytest.mark.usefixtures("borrowing")
def test_a_tensor_resized_before_the_pass():
    tensor = torch.arange(6)
    loader = bl.Loader({"x": tensor}, bl.Sequential(6))
    tensor.resize_(10**6)
    assert next(iter(loader))["x"].tolist() == list(range(6))

    tensor = torch.arange(6)
    loader = bl.Loader({"x": tensor}, bl.Sequential(6))
    for size in (0, 8):
        tensor.untyped_storage().resize_(size)
        with pytest.raises(ValueError, match=f"column 'x'.*cut to {size} bytes"):
            next(iter(loader))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: torch.eye(3).to_sparse(), "must be dense.*to_dense"),
        (lambda: torch.eye(3).to_sparse_csr(), "must be dense"),
        (lambda: torch.ones(3, device="meta"), "on the CPU, not on meta"),
        (lambda: torch.ones(3, requires_grad=True), "detach"),
        (lambda: torch.nested.nested_tensor([torch.ones(1), torch.ones(2)]), "nested"),
        (lambda: torch.quantize_per_tensor(torch.ones(3), 0.1, 0, torch.qint8), "dequantize"),
        (lambda: torch.masked.masked_tensor(torch.ones(3), torch.ones(3).bool()), "MaskedTensor"),
        (lambda: torch.ones(3, dtype=torch.bfloat16), "NumPy has no bfloat16"),
    ],
)
def test_tensors_that_cannot_be_batched(make, message):
    with pytest.raises(TypeError, match=f"column 'x': .*{message}"):
        bl.Loader({"x": make()}, bl.Sequential(1))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_cuda_tensor_is_refused():
    with pytest.raises(TypeError, match=r"column 'x': .*not on cuda"):
        bl.Loader({"x": torch.ones(3, device="cuda")}, bl.Sequential(1))


@pytest.mark.parametrize("dtype", ["U3", "M8[s]", "i4,f4"])
def test_a_dtype_that_torch_lacks_is_not_cast(dtype):
    with pytest.raises(TypeError, match="column 'x': torch has no dtype"):
        bl.Loader({"x": np.zeros(3, dtype)}, bl.Sequential(1), to="torch")
