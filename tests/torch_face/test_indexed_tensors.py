"""Tensors that C++ cannot read: those that need gradients, and those on another device."""

from collections import Counter

import pytest

from support import assert_same

torch = pytest.importorskip("torch")
from torch.overrides import TorchFunctionMode
from torch.utils import data

from batchloom.torch import DataLoader

NESTINGS = {
    "plain": lambda x: data.TensorDataset(x, torch.arange(len(x))),
    "tensor": lambda x: data.StackDataset(x),
    "subset": lambda x: data.Subset(data.TensorDataset(x), [3, 3, 0, 3, 7, 3, 0, -1]),
    "concat": lambda x: data.TensorDataset(x) + data.TensorDataset(2 * x[:5]),
}


class Operations(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.counts = Counter()

    def __torch_function__(self, function, types, arguments=(), options=None):
        self.counts[function.__name__] += 1
        return function(*arguments, **(options or {}))


@pytest.mark.parametrize("nesting", NESTINGS)
@pytest.mark.parametrize("replacement", [False, True])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_the_same_values_and_gradients_bit_for_bit(nesting, replacement, dtype):
    def run(kind):
        torch.manual_seed(0)
        x = torch.randn(3, 9, dtype=dtype).t().requires_grad_()
        dataset = NESTINGS[nesting](x)
        loader = kind(dataset, 20, sampler=data.RandomSampler(dataset, replacement, 50))
        batches = [batch[0] for batch in loader]
        sum((each * torch.randn_like(each)).sum() for each in [*batches, x]).backward()
        return loader, torch.cat([*batches, x.grad]).tolist()

    loader, ours = run(DataLoader)
    assert loader.explain().startswith("C++")
    assert ours == run(data.DataLoader)[1]


def test_a_parameter_that_is_trained_is_read_as_it_is_for_each_batch():
    def run(kind):
        table = torch.nn.Parameter(torch.arange(6.0))
        optimiser = torch.optim.SGD([table], 0.1, weight_decay=0.5)
        for (rows,) in kind(data.TensorDataset(table), 2):
            optimiser.zero_grad()
            rows.square().sum().backward()
            optimiser.step()
        return table.tolist()

    assert run(DataLoader) == run(data.DataLoader)


@pytest.mark.parametrize("options", [{"device": "meta"}, {"requires_grad": True}])
def test_one_operation_for_each_tensor_and_batch(options):
    tensors = torch.ones(40, 3, **options), torch.ones(40, **options), torch.arange(40)
    batches = iter(DataLoader(data.TensorDataset(*tensors), 8, shuffle=True))
    first = next(batches)
    with Operations() as operations:
        assert len(list(batches)) == 4
    assert operations.counts["index_select"] == 2 * 4
    assert operations.counts["stack"] == 0
    assert [(each.shape[1:], each.device, each.requires_grad) for each in first] == [
        (each.shape[1:], each.device, each.requires_grad) for each in tensors
    ]


def test_workers_get_such_tensors_as_in_torch():
    loader = DataLoader(data.TensorDataset(torch.ones(4, requires_grad=True)), num_workers=1)
    assert loader.explain().startswith("torch's own path")


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("nesting", NESTINGS)
def test_on_a_gpu(nesting):
    def run(kind):
        torch.manual_seed(0)
        loader = kind(NESTINGS[nesting](torch.randn(9, 3, device="cuda")), 4, shuffle=True)
        return loader, [[(str(each.device), each.cpu()) for each in batch] for batch in loader]

    loader, ours = run(DataLoader)
    assert loader.explain().startswith("C++")
    assert_same(ours, run(data.DataLoader)[1])
