"""The advice that errors, warnings and `explain()` give about torch and JAX, followed."""

import random
import re
import warnings
from collections import OrderedDict, namedtuple
from functools import cached_property
from itertools import islice

import numpy as np
import pytest

import batchloom as bl
from remedies import advises, rows
from support import ROOT, assert_same, counting_loader, run_script

torch = pytest.importorskip("torch")
pd = pytest.importorskip("pandas")
from torch.utils import data

from batchloom.torch import BatchSampler, DataLoader
from batchloom.torch._recognise.getitem.sandbox import opcodes
from batchloom.torch._tensor_reader import TENSORS
from getitem_core import make_dataset
from torch_passes import Stream, installed

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")
X = np.arange(12, dtype="f4").reshape(6, 2)
T = torch.from_numpy(X)


def test_tensors_that_are_not_plain():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # torch is retiring these
        quantized = torch.quantize_per_tensor(T, 0.5, 0, torch.qint8)
    for tensor, advice, mend in [
        (T.to_sparse(), "pass .to_dense()", torch.Tensor.to_dense),
        (quantized, "pass .dequantize()", torch.Tensor.dequantize),
        (T.clone().requires_grad_(), "pass .detach()", torch.Tensor.detach),
    ]:
        with advises(advice):
            rows(tensor)
        assert rows(mend(tensor)) == X.tolist()


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_tensor_on_a_gpu():
    with advises("pass .cpu()"):
        rows(T.cuda())
    assert rows(T.cuda().cpu()) == X.tolist()


def test_dtypes_that_torch_lacks():
    days = np.array([3], "M8[D]")
    with advises("convert it, wrap it in Objects, or use to='numpy'"):
        rows(days, to="torch")
    assert rows(days.astype("i8"), to="torch") == [3]
    assert rows(bl.Objects(days), to="torch") == list(days)
    assert rows(days, to="numpy") == days.tolist()


def test_dtypes_that_numpy_lacks():
    values = T.to(torch.float8_e4m3fn)
    with advises("convert the data, or use to='torch'"):
        rows(values)
    assert rows(values.float()) == rows(values, to="torch") == X.tolist()


def test_dtypes_that_jax_lacks():
    pytest.importorskip("jax")
    run_script(
        """
        import jax
        from remedies import advises, rows

        with advises("convert the data, or use to='numpy'"):
            rows(np.array([3], "M8[D]"), to="jax")
        assert rows(np.array([3], "M8[D]").astype("i4"), to="jax") == [3]
        ragged = bl.Ragged.from_list([[0.5]])
        for column in ([0.5], ragged):
            with advises("use Cast(values, 'float32') or dtype='float32', or set jax_enable_x64"):
                rows(column, to="jax")
        assert rows(bl.Cast([0.5], "float32"), to="jax") == [0.5]
        assert rows(ragged.replace(dtype="float32"), to="jax") == [[0.5]]
        with advises("use astype('complex64')"):
            rows([1j], to="jax")
        assert rows(np.array([1j]).astype("complex64"), to="jax") == [1j]
        with advises("set jax_enable_x64"):
            rows([2**31], to="jax")
        jax.config.update("jax_enable_x64", True)
        assert rows([2**31], to="jax") + rows([0.1], to="jax") == [2**31, 0.1]
        """,
        cwd=ROOT / "tests/helpers",
        JAX_PLATFORMS="cpu",
    )


def test_a_length_taken_too_early():
    early, told = (
        counting_loader(8, bl.Sequential(1), **given)
        for given in ({}, {"rank": 1, "world_size": 2})
    )
    assert (len(early), len(told)) == (8, 4)
    from torch.testing._internal.distributed.fake_pg import FakeStore  # two ranks, one process

    torch.distributed.init_process_group("fake", rank=1, world_size=2, store=FakeStore())
    try:
        with advises("take len() after torch.distributed has started, or pass rank and world_size"):
            list(early)
        assert len(early) == len(list(early)) == len(list(told)) == 4
    finally:
        torch.distributed.destroy_process_group()


class Unrepeatable(data.Sampler):
    def __init__(self, seed):
        self.seed = seed

    def __len__(self):
        return 6

    def __iter__(self):
        return iter(random.Random(self.seed).sample(range(6), 6))


class Repeatable(Unrepeatable):
    def state_dict(self):
        return {"seed": self.seed}

    def load_state_dict(self, state):
        self.seed = state["seed"]


def test_a_sampler_that_draws_another_order():
    def epoch(kind):
        saved, resumed = (DataLoader(range(6), 2, sampler=kind(seed)) for seed in (0, 1))
        head = next(iter(saved))
        resumed.load_state_dict(saved.state_dict())
        return torch.cat([head, *resumed]).tolist()

    with advises("give it state_dict() and load_state_dict(), for a generator of its own"):
        epoch(Unrepeatable)
    assert epoch(Repeatable) == list(Repeatable(0))


def made(body="return self.x[i]", x=X, **options):
    scope = {"torch": torch, "cached_property": cached_property}
    return make_dataset(body, scope=scope, x=x, **options)


def assert_explained(dataset, advice, **options):
    explanation = DataLoader(dataset, 2, **options).explain()
    assert advice in explanation
    assert not explanation.startswith("C++")


def assert_gathered(dataset, **options):
    ours = DataLoader(dataset, 2, **options)
    assert ours.explain().startswith("C++"), ours.explain()
    assert_same(list(ours), list(data.DataLoader(dataset, 2)))


class Subclass(torch.Tensor):
    pass


Row = namedtuple("Row", "x")
FRAME = pd.DataFrame(X)
LEARNED = T.clone().requires_grad_()
CONJUGATE = T.cfloat().conj()
# From the advice to a dataset that gets it, and the same one mended. `made()` returns x[i].
DATASETS = {
    "do that once in __init__, or on whole batches in the training loop": (
        made("return np.sort(self.x[i])"),
        made(x=np.sort(X)),
    ),
    "keep the data in arrays or tensors, and only index those": (made(x=[{}] * 6), made()),
    "store .to_numpy() of the numeric columns in __init__": (
        made("return self.x.iloc[i].sum()", FRAME),
        made(x=FRAME.sum(axis=1).to_numpy()),
    ),
    "store numbers, in the machine's byte order": (made(x=X.astype(">f4")), made()),
    "store np.asarray() of it": (made(x=X.view(np.recarray)), made(x=np.asarray(X))),
    "store .as_subclass(torch.Tensor) of it": (
        made(x=T.as_subclass(Subclass)),
        made(x=T.as_subclass(Subclass).as_subclass(torch.Tensor)),
    ),
    "store .detach() of it, or use a TensorDataset": (made(x=LEARNED), made(x=LEARNED.detach())),
    "store .cpu() of it, or use a TensorDataset": (made(x=T.to("meta")), made(x=T.cpu())),
    "store one that is": (made(x=T.to_sparse()), made(x=T.to_sparse().to_dense())),
    "store .clone() of it": (made(x=CONJUGATE), made(x=CONJUGATE.clone())),
    "store its .flip() in __init__": (made("return self.x[5 - i]", T), made(x=T.flip(0))),
    "move whole batches in the training loop": (
        made("return torch.tensor(self.x[i], device='meta')"),
        made("return torch.tensor(self.x[i])"),
    ),
    "call torch.tensor()": (
        made("return torch.Tensor(self.x[i, 0])"),
        made("return torch.tensor(self.x[i, 0])"),
    ),
    "write `x = x + y` for `x += y`": (
        made("x = self.x[i] * 2\nx += 1\nreturn x"),
        made("x = self.x[i] * 2\nx = x + 1\nreturn x"),
    ),
    "use windows of one size": (
        made("return self.x[:i]", rows=5),
        made("return self.x[i : i + 2]", rows=5),
    ),
    "make __len__ count only the samples that lie wholly inside the array": (
        made("return self.x[i : i + 2]"),
        made("return self.x[i : i + 2]", rows=5),
    ),
    "prepare those rows in __init__, or shorten __len__": (
        made("return self.x[i] if i < 4 else self.x[0]"),
        made("return self.x[i] if i < 4 else self.x[0]", rows=4),
    ),
    "return a tensor, or a .copy() of an array": (
        made("return self.x[i, ::-1]"),
        made("return self.x[i, ::-1].copy()"),
    ),
    "return arrays, tensors and numbers, in tuples, lists or dicts": (
        made("return self.x[i], None"),
        made("return self.x[i], 0"),
    ),
    "remove it": (made(members="def __getattr__(self, name): raise AttributeError(name)"), made()),
    "check the data once in __init__, and remove it": (
        made("try: return self.x[i]\nexcept IndexError: return self.x[0]"),
        made(),
    ),
    "use if and elif": (
        made("match self.rows:\n case int(): return self.x[i]"),
        made("if isinstance(self.rows, int): return self.x[i]"),
    ),
    "keep such state in the training loop": (
        made("global last\nlast = i\nreturn self.x[i]"),
        made(),
    ),
    "move it to the top of the file": (
        made("import torch\nreturn torch.tensor(self.x[i])"),
        made("return torch.tensor(self.x[i])"),
    ),
    "use == or isinstance()": (
        made("if self.rows is self.n: return self.x[i]", n=6),
        made("if self.rows == self.n: return self.x[i]", n=6),
    ),
    "write that line more plainly": (made("class Row: pass\nreturn self.x[i]"), made()),
    "use a plain attribute": (made("return self.__dict__['x'][i]"), made()),
    "define it in a module": (
        make_dataset("return np.float32(self.x[i])", scope=OrderedDict(), x=X),
        made("return np.float32(self.x[i])"),
    ),
    "remove that line": (made("int(self.x[i, 0])\nreturn self.x[i]"), made()),
    "join them into one array in __init__": (
        made("return [each[i] for each in self.x]", [X.copy() for _ in range(129)]),
        made(x=np.stack([X] * 129, 1)),
    ),
    "store its value in __init__": (
        made("return self.y[i]", members="@cached_property\ndef y(self): return self.x"),
        made("return self.y[i]", y=X),
    ),
}


@pytest.mark.parametrize("advice", DATASETS)
def test_a_hand_written_dataset(advice):
    refused, mended = DATASETS[advice]
    assert_explained(refused, advice)
    assert_gathered(mended)


@pytest.mark.parametrize(
    ("body", "members"),
    [
        ("return np.load(self.x[i])", ""),
        ("return self.row(self.x[i])", "def row(self, path): return [open(path) for _ in 'ab']"),
        ("return self.y[self.x[i]]", f"y = [np.memmap({__file__!r}, mode='r')]"),
    ],
)
def test_a_dataset_that_reads_files_is_advised_nothing(body, members):
    explained = DataLoader(made(body, x=[{}] * 6, members=members), 2).explain()
    assert explained.endswith(", and it reads files; C++ collates them")


@pytest.mark.parametrize(
    ("setting", "advice"),
    [
        (lambda: np.errstate(all="raise"), "undo np.seterr()"),
        (lambda: torch.device("meta"), "leave that mode"),
    ],
)
def test_a_setting_of_the_process(setting, advice):
    dataset = made("return torch.tensor(self.x[i] * 2)")
    with setting():
        assert_explained(dataset, advice)
    assert_gathered(dataset)


def test_a_collate_function_of_ones_own(monkeypatch):
    def doubled(samples, collate_fn_map):
        return Row(2 * data.default_collate([each.x for each in samples]))

    dataset = make_dataset("return Row(self.x[i])", scope={"Row": Row}, x=X)

    with monkeypatch.context() as patch:
        patch.setitem(data._utils.collate.default_collate_fn_map, Row, doubled)
        assert_explained(dataset, "apply that function to whole batches")
        expected = list(DataLoader(dataset, 2))
    assert_gathered(dataset)
    assert_same([Row(2 * batch.x) for batch in DataLoader(dataset, 2)], expected)


def test_a_newer_python_than_the_tracer_knows(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(opcodes, "_NEWEST_PYTHON", (3, 0))
        assert_explained(made(), "update batchloom")
    assert_gathered(made())


def test_a_tensor_dataset_keeps_gradients():
    ours = DataLoader(data.TensorDataset(LEARNED), 2)
    assert not ours.explain().startswith("torch's own path"), ours.explain()
    assert next(iter(ours))[0].requires_grad


def test_indices_of_another_kind():
    series = pd.Series([2, 1], index=[1, 0])
    assert_explained(data.Subset(data.TensorDataset(T), series), "give a list or an array")
    assert_gathered(data.Subset(data.TensorDataset(T), series.tolist()))
    assert_gathered(data.Subset(data.TensorDataset(T), series.to_numpy()))


def test_a_dataset_as_a_column():
    dataset = torch.utils.data.Subset([5, 6, 7], [2, 0])
    with advises(
        "give a loader Map(dataset), which calls it for each batch, or if its rows "
        "never change, list them: [dataset[i] for i in range(len(dataset))]"
    ):
        bl.Loader({"x": dataset}, bl.Sequential(2))
    (batch,) = bl.Loader(bl.Map(dataset), bl.Sequential(2))
    (listed,) = bl.Loader({"x": [dataset[i] for i in range(len(dataset))]}, bl.Sequential(2))
    assert batch["data"].tolist() == listed["x"].tolist() == [7, 5]


def test_a_batch_sampler_that_would_be_sharded_twice():
    shard = pytest.importorskip("accelerate.data_loader").BatchSamplerShard  # as prepare() makes
    samplers = [BatchSampler(bl.Shuffled(2), 8, rank=rank, world_size=2) for rank in range(2)]
    with advises("leave its loader out of prepare()"):
        list(shard(samplers[0], num_processes=2))
    assert sorted(row for each in samplers for batch in each for row in batch) == list(range(8))


@pytest.mark.filterwarnings("ignore:.*fork", "ignore:.*set_vital")
def test_an_iterable_dataset_in_mid_epoch():
    stateful = pytest.importorskip("torchdata.stateful_dataloader").StatefulDataLoader

    def epoch(kind):
        saved, resumed = kind(Stream(6), 2), kind(Stream(6), 2)
        head = next(iter(saved))
        resumed.load_state_dict(saved.state_dict())
        return torch.cat([head, *resumed]).tolist()

    with advises("use torchdata's StatefulDataLoader, with batchloom.torch.install()"):
        epoch(DataLoader)
    with installed():
        assert epoch(stateful) == list(range(6))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_batch_sampler_behind_another():
    class EveryOther:
        def __init__(self):
            self.sampler = BatchSampler(bl.Shuffled(2), 30)

        def __iter__(self):
            yield from islice(self.sampler, 0, None, 2)

    saved, resumed = (
        DataLoader(range(30), batch_sampler=EveryOther(), num_workers=1) for _ in "ab"
    )
    batches = iter(saved)
    next(batches)
    advice = "call the state_dict() of a batchloom.torch.DataLoader or a StatefulDataLoader"
    with pytest.raises(RuntimeError, match=re.escape(advice)):
        saved.batch_sampler.sampler.state_dict()
    resumed.load_state_dict(saved.state_dict())
    assert_same(list(resumed), list(batches))


@pytest.mark.filterwarnings("ignore")
def test_graphs_whose_nodes_are_counted_by_an_index():
    graphs = pytest.importorskip("torch_geometric.data")
    if not TENSORS.works:
        pytest.skip("this torch shows C++ no tensors")
    from batchloom.compat import pyg

    graph = graphs.Data(node_index=torch.arange(3))
    assert "give them a num_nodes" in pyg.DataLoader([graph] * 2, 2).explain()
    graph.num_nodes = 3
    assert pyg.DataLoader([graph] * 2, 2).explain().startswith("C++")
