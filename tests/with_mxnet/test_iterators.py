from itertools import islice

import mxnet as mx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import batchloom as bl
import mxnet_speech
from batchloom.compat import speech
from batchloom.mxnet import DataIter, NDArrayIter
from originals import load_original
from plan_cases import CASES
from support import ROOT, assert_same, numbered, numpy_random_state, run_python, snapshots

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


def as_numpy(batch):
    return {
        key: value.asnumpy() if hasattr(value, "asnumpy") else value for key, value in batch.items()
    }


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("name", ["shuffled", "every-column", "packed", "lanes"])
def test_a_loader_gives_the_same_batches_while_the_engine_lags(name, threads):
    plan, data = CASES[name][:2]
    slow, late = mx.nd.zeros((600, 600)), []
    for batch in bl.Loader(data, plan, to="mxnet", threads=threads):
        late.append({"x": batch["x"] + mx.nd.dot(slow, slow).sum()})
    expected = list(bl.Loader(data, plan))
    assert snapshots(map(as_numpy, late)) == snapshots({"x": batch["x"]} for batch in expected)
    assert snapshots(
        map(as_numpy, bl.Loader(data, plan, to="mxnet", threads=threads))
    ) == snapshots(expected)


def test_what_mxnet_cannot_hold():
    with pytest.raises(TypeError, match="column 'x': MXNet has no dtype complex128"):
        bl.Loader({"x": [1j]}, bl.Shuffled(1), to="mxnet")
    with pytest.raises(ValueError, match=r"shape \(1, 0\)"):
        list(bl.Loader({"x": numbered([0])}, bl.Shuffled(1), to="mxnet"))


FORMS = {
    "one": lambda x, y: (x, None),
    "pair": lambda x, y: (x, y),
    "lists": lambda x, y: ([x, mx.nd.array(y, dtype="i4")], [y, y]),
    "dicts": lambda x, y: ({"b": x, "a": y}, {"a": x}),
}


@given(
    st.integers(1, 20),
    st.integers(1, 9),
    st.booleans(),
    st.sampled_from(["pad", "discard", "roll_over"]),
    st.sampled_from(list(FORMS)),
)
def test_ndarray_iter_side_by_side(rows, batch_size, shuffle, last, form):
    if last == "roll_over":
        rows += batch_size  # below that, MXNet's own fails

    def run(kind):
        np.random.seed(0)
        iterator = kind(
            *FORMS[form](np.random.rand(rows, 2), np.arange(rows)), batch_size, shuffle, last
        )
        events = [
            [
                (*each, np.dtype(each.dtype).name)
                for each in iterator.provide_data + iterator.provide_label
            ]
        ]
        for reset in (iterator.reset, iterator.reset, iterator.hard_reset, iterator.reset):
            events.append(
                [([a.asnumpy() for a in b.data + b.label], b.pad, b.index) for b in iterator]
            )
            events.append([array.asnumpy() for _, array in iterator.data + iterator.label])
            reset()
        return [events, numpy_random_state()]

    assert_same(run(NDArrayIter), run(mx.io.NDArrayIter))


def after_slow_work(value):
    slow = mx.nd.zeros((400, 400))
    return value + mx.nd.dot(slow, slow).sum()


EDITS = {
    "the caller's array": lambda given, iterator: given.__iadd__(after_slow_work(100)),
    "the iterator's array": lambda given, iterator: iterator.data[0][1].__imul__(-1),
    "data_list": lambda given, iterator: iterator.data_list[1].__imul__(-1),
    "an entry": lambda given, iterator: iterator.data.__setitem__(0, ("data", given * 2)),
    "the labels": lambda given, iterator: setattr(iterator, "label", [("y", given * 3)]),
}


@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.parametrize("shuffle", [False, True])
def test_ndarray_iter_sees_the_edits_that_mxnets_sees(edit, shuffle):
    def run(kind):
        np.random.seed(0)
        given = mx.nd.arange(11)
        iterator, seen = kind(given, np.arange(11.0), 3, shuffle), []
        for _ in range(3):
            EDITS[edit](given, iterator)
            for step, batch in enumerate(iterator):
                seen.append([array.asnumpy() for array in batch.data + batch.label])
                if step == 1:
                    EDITS[edit](given, iterator)
            iterator.reset()
        return seen

    assert_same(run(NDArrayIter), run(mx.io.NDArrayIter))


def test_four_rows_wrap_round_at_batch_size_nine():
    (batch,) = NDArrayIter(np.arange(4), batch_size=9)
    assert (batch.data[0].asnumpy().tolist(), batch.pad) == ([0, 1, 2, 3, 0, 1, 2, 3, 0], 5)


def test_sparse_data_takes_mxnets_path():
    pytest.importorskip("scipy")
    sparse = mx.nd.array(np.eye(4)).tostype("csr")
    batches = NDArrayIter(sparse, None, 2, True, "discard")
    assert sum(batch.data[0].asnumpy().sum(axis=0) for batch in batches).tolist() == [1] * 4


def test_a_module_trains_and_predicts():
    x = np.random.default_rng(0).normal(size=(203, 4)).astype("f4")
    data = {"data": x, "y": (x[:, 0] > 0).astype("f4")}
    train = DataIter(bl.Loader(data, bl.Shuffled(16)), data="data", label={"softmax_label": "y"})
    assert train.provide_data == [mx.io.DataDesc("data", (16, 4))]
    module = mx.mod.Module(
        mx.sym.SoftmaxOutput(
            mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=2), name="softmax"
        )
    )
    module.fit(train, num_epoch=8, optimizer_params={"learning_rate": 0.5})
    ordered = DataIter(
        bl.Loader(data, bl.Sequential(16)), data=["data"], label={"softmax_label": "y"}
    )
    scores = module.predict(ordered).asnumpy()
    assert (scores.argmax(axis=1) == data["y"]).mean() > 0.95


@pytest.mark.parametrize("time_major", [False, True])
def test_a_bucketing_module_trains(time_major):
    words = [np.full(length, length % 2, "f4") for length in range(1, 41)]
    data = {
        "x": bl.Ragged.from_list(words, time_major=time_major),
        "y": np.float32([w[0] for w in words]),
    }
    loader = bl.Loader(data, bl.Buckets(4, boundaries=[10, 25, 40], pad_to="boundary"))
    batches = DataIter(loader, data=["x"], label=["y"])
    assert (batches.default_bucket_key, batches.provide_data[0].layout) == (
        40,
        "TN" if time_major else "NT",
    )
    assert loader.state_dict()["step"] == 0

    def network(key):
        pooled = mx.sym.var("x").max(axis=0 if time_major else 1).reshape((-1, 1))
        return (
            mx.sym.SoftmaxOutput(
                mx.sym.FullyConnected(pooled, num_hidden=2, name="fc"), mx.sym.var("y")
            ),
            ["x"],
            ["y"],
        )

    module = mx.mod.BucketingModule(network, batches.default_bucket_key)
    module.fit(batches, num_epoch=10, optimizer_params={"learning_rate": 0.5})
    assert module.score(batches, "acc")[0][1] == 1
    assert set(module._buckets) == {10, 25, 40}


def test_a_column_named_like_a_graph_field_is_declared_at_the_largest_batch_size():
    sizes = [4, 1, 1, 1]
    graphs = bl.Graphs(n_node=sizes, n_edge=[1] * 4, senders=[0] * 4, receivers=[0] * 4)
    loader = bl.Loader({"g": graphs, "g_label": sizes}, bl.Budget(max_nodes=4, shuffle=False))
    assert DataIter(loader, data="g_label").provide_data[0].shape == (3,)


def test_a_gluon_loop_and_filler():
    layer = mx.gluon.nn.Dense(1)
    layer.initialize()
    loader = bl.Loader(
        {"x": np.ones((3, 2), "f4")}, bl.Sequential(1), index=True, rank=1, world_size=2
    )
    steps = [
        (layer(b.data[0]).shape, b.pad, b.index.tolist())
        for b in islice(DataIter(loader, data="x"), 9)
    ]
    assert steps == [((1, 1), 0, [1]), ((1, 1), 1, [-1])]


@pytest.mark.parametrize("mode", ["buckets", "truncated"])
def test_the_example_has_the_losses_that_it_has_with_the_originals(mode, tmp_path):
    listing = mxnet_speech.write_made_up_corpus(tmp_path)
    ours, theirs = (
        list(mxnet_speech.train(listing, mode, epochs=3, iterators=module))
        for module in (speech, load_original("speech_io_util"))
    )
    assert ours == theirs
    assert ours[-1] < 0.9 * ours[0]


def test_the_example_runs():
    assert "epoch 1: loss" in run_python(ROOT / "examples/mxnet_speech.py", "--epochs=1")
