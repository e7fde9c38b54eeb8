import numpy as np
import pytest

import batchloom as bl
from support import counting_loader

PLAN = bl.Shuffled(2)


def load(plan=PLAN, **columns):
    return bl.Loader(columns, plan)


def joined(*sizes):
    return bl.Concat([np.zeros(size) for size in sizes])


WRONG_TYPE = {
    "column 'x': dtype object has no fixed size": lambda: load(x=np.array([1, None])),
    "column 'x': dtype .* has no fixed size": lambda: load(x=np.zeros(2, "i4,O")),
    "column 'x': expected an array.*not generator": lambda: load(x=(i for i in [1])),
    "column 'x': expected an array.*not str": lambda: load(x="data.npy"),
    "column 'x': a masked array": lambda: load(x=np.ma.masked_equal([1, 2], 2)),
    "data must map names to columns": lambda: bl.Loader(np.zeros(3), PLAN),
    "name must be a string, not 0": lambda: bl.Loader({0: [1]}, PLAN),
    "plan must be a plan such as .*, not 32": lambda: load(32, x=[1]),
    "batch_size must be an integer, not 2.0": lambda: bl.Shuffled(2.0),
    "batch_size must be an integer, not True": lambda: bl.Sequential(True),
    "drop_last must be True or False, not 'no'": lambda: bl.Shuffled(2, drop_last="no"),
    "seed must be an integer, not None": lambda: counting_loader(1, PLAN, seed=None),
    "weights must be real numbers": lambda: bl.Weighted(2, [1j]),
    "no column is a Concat": lambda: load(bl.Mixture(2, [1]), x=[1]),
    "Concat takes a list of columns, not a ndarray": lambda: bl.Concat(np.zeros((2, 2))),
}

WRONG_VALUE = {
    "'x' has 3 and 'y' has 4": lambda: load(x=np.zeros(3), y=np.zeros(4)),
    "column 'x': the rows must all have the same shape; for sequences, use Ragged": lambda: load(
        x=[[1], [1, 2]]
    ),
    "column 'x': .*not a single value": lambda: load(x=np.array(1)),
    "at least one column": load,
    "column 'index': the loader adds a key": lambda: bl.Loader({"index": [1]}, PLAN, index=True),
    "to must be one of 'numpy', 'torch'.*not 'tf'": lambda: counting_loader(1, PLAN, to="tf"),
    "seed must be at least 0": lambda: counting_loader(1, PLAN, seed=-1),
    "seed must be at most": lambda: counting_loader(1, PLAN, seed=2**64),
    "threads must be at least 1, not 0": lambda: counting_loader(1, PLAN, threads=0),
    "epoch must be at least 0": lambda: counting_loader(1, PLAN).set_epoch(-1),
    "n must be at least 0": lambda: bl.Permutation(-1),
    "3 weights for 2 rows": lambda: load(bl.Weighted(2, [1, 1, 1]), x=[1, 2]),
    "draw 3 rows without .* only 2": lambda: bl.Weighted(2, [1, 0, 1], replacement=False),
    "from no rows": lambda: bl.Weighted(2, [], num_samples=1),
    "1 weights for 2 parts": lambda: load(bl.Mixture(2, [1]), x=joined(1, 1)),
    "part 1 has no rows": lambda: load(bl.Mixture(2, [1, 1]), x=joined(1, 0)),
    "cut alike": lambda: load(bl.Mixture(2, [1, 1]), x=joined(1, 2), y=joined(2, 1)),
    "at least one part": joined,
    "part 1 of Concat: its dtype is int64.* float64": lambda: bl.Concat([[1.0], [1]]),
    r"part 1 of Concat: its row shape is \(3,\).* \(2,\)": lambda: joined((1, 2), (1, 3)),
}


@pytest.mark.parametrize("message", WRONG_TYPE)
def test_wrong_type(message):
    with pytest.raises(TypeError, match=message):
        WRONG_TYPE[message]()


@pytest.mark.parametrize("message", WRONG_VALUE)
def test_wrong_value(message):
    with pytest.raises(ValueError, match=message):
        WRONG_VALUE[message]()


@pytest.mark.parametrize("plan", [bl.Sequential, bl.Shuffled, bl.Weighted, bl.Mixture])
def test_batch_size_zero(plan):
    weights = [[1]] if plan in (bl.Weighted, bl.Mixture) else []
    with pytest.raises(ValueError, match="batch_size must be at least 1, not 0"):
        plan(0, *weights)


@pytest.mark.parametrize("plan", [bl.Weighted, bl.Mixture])
@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, -2], r"weights\[1\] is -2"),
        ([np.nan, 1], r"weights\[0\] is nan"),
        ([1, np.inf], r"weights\[1\] is inf"),
        ([0, 0], "all zero"),
        ([[1, 1]], "one-dimensional"),
    ],
)
def test_bad_weights(plan, weights, message):
    with pytest.raises(ValueError, match=message):
        plan(2, weights)


def test_a_mixture_refuses_an_epoch_that_it_cannot_count_to():
    loader = load(bl.Mixture(2, [1, 1]), x=joined(5, 5))
    loader.set_epoch(2**62)
    with pytest.raises(ValueError, match=r"past 2\^63 rows"):
        next(iter(loader))
