"""Run by test_devices.py, with four devices on the CPU."""

import gc

import jax
import ml_dtypes
import numpy as np
import pytest

import batchloom as bl
from plan_cases import CASES, LENGTHS
from support import counting_loader, exporters, numbered


@pytest.mark.parametrize("name", CASES)
def test_jax_gets_the_same_values(name):
    plan, data = CASES[name][:2]
    loader = bl.Loader(data, plan, to="jax", index=True)
    spec = loader.spec()
    for ours, expected in zip(list(loader), bl.Loader(data, plan, index=True), strict=True):
        for key, value in expected.items():
            if isinstance(value, np.ndarray):
                assert isinstance(ours[key], jax.Array)
                assert ours[key].dtype == spec[key].dtype
            np.testing.assert_array_equal(ours[key], value)


def test_a_buffer_is_not_refilled_while_work_on_it_is_pending():
    rows = np.arange(200, dtype="f4")[:, None, None] * np.ones((1, 200, 200), "f4")
    slow = jax.jit(lambda x: jax.lax.fori_loop(0, 20, lambda _, y: y + 0 * (y @ y), x).mean())
    loader = bl.Loader({"x": rows}, bl.Sequential(1), to="jax")
    means = [slow(batch["x"]) for batch in loader]
    np.testing.assert_allclose(means, np.arange(200), rtol=1e-5)
    gc.collect()
    assert exporters(loader)[0].pool.in_use < 200


def test_nothing_is_cut_to_32_bits_in_silence():
    batches = iter(bl.Loader({"x": [2**31, 5]}, bl.Sequential(1), to="jax"))
    with pytest.raises(ValueError, match="column 'x': 2147483648 does not fit int32"):
        next(batches)
    assert next(batches)["x"].dtype == "int32"
    with pytest.raises(TypeError, match=r"column 'x': .*float64.*Cast\(values, 'float32'\)"):
        bl.Loader({"x": [0.1]}, bl.Sequential(1), to="jax")
    (batch,) = bl.Loader({"x": bl.Cast([0.1], "float32")}, bl.Sequential(1), to="jax")
    assert batch["x"].dtype == "float32"
    with jax.enable_x64(True):
        loader = bl.Loader({"x": [2**31], "y": [0.1]}, bl.Sequential(1), to="jax")
        assert [value.item() for value in next(iter(loader)).values()] == [2**31, 0.1]
    with pytest.raises(ValueError, match="does not fit int32"):
        list(loader)


def test_other_dtypes():
    data = {"x": np.ones(2, ml_dtypes.bfloat16), "y": bl.Cast([1, 2], "bfloat16"), "z": ["a", "b"]}
    (batch,) = bl.Loader(data, bl.Sequential(2), to="jax")
    assert (batch["x"].dtype, batch["y"].dtype, batch["z"]) == ("bfloat16", "bfloat16", ["a", "b"])
    with pytest.raises(TypeError, match="JAX has no dtype"):
        bl.Loader({"x": np.zeros(2, "M8[s]")}, bl.Sequential(2), to="jax")


def test_devices_and_shardings():
    mesh = jax.sharding.Mesh(np.array(jax.devices()), "data")
    sharding = jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec("data"))
    second = {jax.devices()[1]}
    for device, expected in [("cpu:1", second), (*second, second), (sharding, {*jax.devices()})]:
        loader = counting_loader(8, bl.Sequential(4), to="jax", device=device)
        batch = next(iter(loader))
        assert (batch["x"].devices(), batch["x"].tolist()) == (expected, [0, 1, 2, 3])
        assert loader.state_dict()["step"] == 1
    with pytest.raises(ValueError, match="JAX has no device 'cpu:4'"):
        list(counting_loader(4, bl.Sequential(2), to="jax", device="cpu:4"))
    with pytest.raises(TypeError, match="must be a JAX device"):
        counting_loader(4, bl.Sequential(2), to="jax", device=0)


@pytest.mark.parametrize(
    ("plan", "world_size", "compilations"),
    [(bl.Packed(4, 40), 1, 1), (bl.Buckets(max_tokens=100, num_buckets=3), 8, 3)],
)
def test_static_batches_compile_once_for_each_bucket(plan, world_size, compilations):
    traces = []
    step = jax.jit(lambda batch: traces.append(1) or batch["x"].sum())
    data, options = (
        {"x": numbered(LENGTHS)},
        {"to": "jax", "static": True, "world_size": world_size},
    )
    loaders = [bl.Loader(data, plan, rank=rank, **options) for rank in range(world_size)]
    for _ in range(3):
        assert sum(int(step(b)) for each in loaders for b in each) == data["x"].values.sum()
    assert len(traces) == compilations


def test_a_maps_arrays_are_handed_over_and_moved():
    rows = bl.Map(
        [[1, 2], [3]], lambda ids, rng: {"ids": ids, "w": np.float32(2)}, lengths={"ids": None}
    )
    (batch,) = bl.Loader(rows, bl.Sequential(2), to="jax", device="cpu:1")
    assert {array.device for array in batch.values()} == {jax.devices()[1]}
    assert (batch["ids"].dtype, batch["ids"].tolist()) == (np.int32, [[1, 2], [3, 0]])


def along(*spec, shape=(4,)):
    mesh = jax.sharding.Mesh(np.reshape(jax.devices(), shape), ("data", "model")[: len(shape)])
    return jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec(*spec))


@pytest.mark.parametrize("name", CASES)
def test_a_sharding_changes_no_value(name):
    plan, data = CASES[name][:2]
    loader = bl.Loader(data, plan, to="jax", device=along("data", "model", shape=(2, 2)))
    for ours, expected in zip(loader, bl.Loader(data, plan), strict=True):
        for key, value in expected.items():
            np.testing.assert_array_equal(ours[key], value)


@pytest.mark.parametrize("name", ["shuffled", "packed", "buckets-two-budgets", "shards-chunks"])
def test_every_key_of_a_static_batch_is_shared_among_four_devices(name):
    plan, data = CASES[name][:2]
    options = {"index": True, "static": True}
    loader = bl.Loader(data, plan, to="jax", device=along("data"), **options)
    spec = loader.spec()
    for ours, plain in zip(loader, bl.Loader(data, plan, **options), strict=True):
        assert np.array(ours["index"])[ours["valid"]].tolist() == [*plain["index"][plain["valid"]]]
        for key in ours.keys() - {"cu_seqlens", "max_seqlen"}:
            value, axis = ours[key], int(key == "words")  # which is time-major
            assert value.addressable_shards[0].data.shape[axis] * 4 == value.shape[axis], key
            assert np.less_equal(value.shape, spec[key].shape).all()


def test_a_sparse_batch_is_whole_on_every_device():
    matrix = pytest.importorskip("scipy.sparse").eye(6, dtype="f4", format="csr")
    (batch,) = bl.Loader({"x": matrix}, bl.Sequential(6), to="jax", device=along("data"))
    np.testing.assert_array_equal(batch["x"].todense(), np.eye(6))
    assert batch["x"].data.devices() == {*jax.devices()}
