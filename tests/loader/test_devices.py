"""to="jax", and device= for torch and JAX."""

from importlib.util import find_spec

import pytest

import batchloom as bl
from support import ROOT, counting_loader, numbered, run_python

torch = pytest.importorskip("torch")


def test_torch_batches_are_moved_before_the_transform():
    data = {"x": numbered([1, 2]), "name": bl.Objects(["ab"] * 2)}
    (batch,) = bl.Loader(data, bl.Packed(1, 4), to="torch", device="meta", transform=dict)
    assert {value.device.type for value in batch.values() if torch.is_tensor(value)} == {"meta"}
    assert (batch["name"], batch["max_seqlen"]) == (["ab", "ab"], 2)


@pytest.mark.parametrize("threads", [1, 3])
def test_one_batch_is_ahead_but_the_state_names_the_callers(threads, monkeypatch):
    moved, to = [], torch.Tensor.to
    monkeypatch.setattr(torch.Tensor, "to", lambda x, *a, **k: moved.append(x) or to(x, *a, **k))
    loader = counting_loader(4, bl.Sequential(1), to="torch", device="cpu", threads=threads)
    for step, batch in enumerate(loader, start=1):
        assert (batch["x"].item(), len(moved)) == (step - 1, min(step + 1, 4))
        assert (loader.epoch, loader.state_dict()["step"]) == divmod(step, 4)
    loader.seek(1, 3)
    assert [batch["x"].item() for batch in loader] == [3]


@pytest.mark.parametrize("bad", range(3))
def test_an_error_in_the_batch_ahead_waits_for_its_turn(bad):
    data = {"x": bl.Cast([999 if row == bad else row for row in range(3)], "uint8")}
    batches = iter(bl.Loader(data, bl.Sequential(1), to="torch", device="cpu"))
    for row in range(3):
        if row == bad:
            with pytest.raises(ValueError, match="999"):
                next(batches)
        else:
            assert next(batches)["x"].item() == row
    assert list(batches) == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"device": "cpu"}, "device needs to='torch' or to='jax'"),
        ({"to": "torch", "device": "gpu"}, "one that torch knows, not 'gpu'"),
        ({"to": "torch", "device": "cuda:99"}, "cannot use the device 'cuda:99'"),
    ],
)
def test_bad_devices(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        next(iter(counting_loader(4, bl.Sequential(1), **options)))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_batches_arrive_whole_on_a_busy_gpu():
    rows = torch.arange(4000.0)[:, None].repeat(1, 4096)
    sums = []
    for batch in bl.Loader({"x": rows}, bl.Sequential(100), to="torch", device="cuda"):
        torch.cuda._sleep(10**7)  # so that a batch is freed long before it is used
        sums.append(batch["x"].mean(1))
    assert torch.equal(torch.cat(sums).cpu(), rows[:, 0])


def test_jax():
    """In a process of its own, since others could not safely fork once JAX has started."""
    if find_spec("jax") is None:
        pytest.skip("needs jax")
    run_python(
        "-m",
        "pytest",
        "-q",
        "-p",
        "no:cacheprovider",
        ROOT / "tests/loader/under_jax.py",
        cwd=ROOT,
        JAX_PLATFORMS="cpu",
        XLA_FLAGS="--xla_force_host_platform_device_count=4",
    )
