"""MXNet's entries, with one part of a valid call spoilt."""

from contextlib import suppress
from functools import partial
from itertools import islice

import mxnet as mx
import numpy as np
import pytest

import batchloom as bl
from batchloom.mxnet import DataIter, NDArrayIter
from hostile import Entry, survives_each_fault

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


def arrays_of(iterator):
    return [[array.asnumpy() for array in batch.data] for batch in islice(iterator, 20)]


def from_arrays(data, label, kind=NDArrayIter, **options):
    np.random.seed(0)
    try:
        return arrays_of(kind(data, label, **options))
    finally:
        with suppress(mx.MXNetError):  # or its engine would raise it in a later test
            mx.nd.waitall()


def check_like_mxnet(batches, **arguments):
    np.testing.assert_equal(batches, from_arrays(kind=mx.io.NDArrayIter, **arguments))


def from_loader(x, batch_size, **keys):
    return arrays_of(DataIter(bl.Loader({"x": x}, bl.Sequential(batch_size)), **keys))


def check_rows(batches, x, **_):
    for arrays in zip(*batches, strict=True):
        np.testing.assert_array_equal(np.concatenate(arrays), x)


X = np.arange(10, dtype=np.float32).reshape(5, 2)
ENTRIES = {
    "NDArrayIter": Entry(
        from_arrays,
        {"data": X, "label": X[:, 0], "batch_size": 2, "shuffle": True, "last_batch_handle": "pad"},
        check_like_mxnet,
        original=partial(from_arrays, kind=mx.io.NDArrayIter),
    ),
    "DataIter": Entry(
        from_loader, {"x": X, "batch_size": 2, "data": ["x"], "label": ()}, check_rows
    ),
}


@pytest.mark.parametrize("name", ENTRIES)
def test_one_fault(name):
    survives_each_fault(ENTRIES[name])


def test_an_array_past_the_limit_of_mxnet():
    row = np.broadcast_to(np.uint8(0), (1, 2**31))
    with pytest.raises(ValueError, match=r"2\^31 - 1 elements"):
        next(iter(bl.Loader({"x": row}, bl.Sequential(1), to="mxnet")))
