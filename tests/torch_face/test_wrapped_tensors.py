"""Tensors that are more than the numbers in their memory, and the transforms that make them."""

import pytest

torch = pytest.importorskip("torch")
from torch.autograd import forward_ad
from torch.utils import data

from torch_passes import assert_as_torch

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit.script")
SHUFFLES_IN_GRAD = pytest.mark.skipif(
    torch.__version__ < "2.2", reason="this torch's own sampler fails inside grad"
)


class Rows(data.Dataset):
    def __init__(self, values):
        self.values = values

    def __len__(self):
        return len(self.values)

    def __getitem__(self, row):
        return self.values[row]


VALUES = torch.arange(24.0).view(6, 4)
DATASETS = pytest.mark.parametrize(
    "dataset_of",
    [data.TensorDataset, Rows, lambda values: [(row, "a name") for row in values]],
    ids=["TensorDataset", "__getitem__", "samples"],
)


def first(batch):
    return batch if torch.is_tensor(batch) else batch[0]


def loss_over(batches, weights):
    return sum((first(batch) * weights).sum() * step for step, batch in enumerate(batches))


@DATASETS
def test_a_forward_gradient_reaches_the_batch(dataset_of):
    def program(kind):
        with forward_ad.dual_level():
            loader = kind(dataset_of(forward_ad.make_dual(VALUES, VALUES + 1)), 2)
            return [forward_ad.unpack_dual(first(batch)).tangent.tolist() for batch in loader]

    assert_as_torch(program)


@DATASETS
def test_a_tensor_that_has_no_memory_is_not_read(dataset_of):
    zeros = torch._efficientzerotensor((7, 4))[1:]
    assert_as_torch(lambda kind: [first(batch).tolist() for batch in kind(dataset_of(zeros), 2)])


@DATASETS
@pytest.mark.parametrize("wrapped", [False, True])
@pytest.mark.parametrize("transform", [pytest.param("grad", marks=SHUFFLES_IN_GRAD), "vmap"])
def test_a_pass_inside_a_transform(dataset_of, wrapped, transform):
    def program(kind):
        def loss(weights):
            dataset = dataset_of(VALUES * weights if wrapped else VALUES)
            return loss_over(kind(dataset, 2, shuffle=True), weights)

        if transform == "grad":
            return torch.func.grad(loss)(torch.ones(4))
        return torch.func.vmap(loss, randomness="same")(torch.ones(3, 4))

    assert_as_torch(program)


@SHUFFLES_IN_GRAD
@DATASETS
def test_a_pass_that_begins_outside_a_transform_and_draws_inside(dataset_of):
    def program(kind):
        batches = iter(kind(dataset_of(VALUES), 2, shuffle=True))
        return torch.func.grad(lambda weights: loss_over(batches, weights))(torch.ones(4))

    assert_as_torch(program)
