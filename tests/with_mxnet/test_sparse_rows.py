import numpy as np
import pytest

import batchloom as bl
from batchloom._arrays.csr import CsrArrays

# As `load` makes it, since SciPy need not be installed beside MXNet.
MATRIX = CsrArrays(np.float32([1, 2, 3, 5]), np.int32([2, 0, 2, 1]), np.int32([0, 3, 4, 4]), (3, 3))


@pytest.mark.parametrize(("dense", "storage"), [(False, "csr"), (True, "default")])
@pytest.mark.parametrize("dtype", ["float32", "int32"])
def test_sparse_rows(dense, storage, dtype):
    column = bl.Sparse(MATRIX, dense=dense, dtype=dtype)
    batches = [batch["x"] for batch in bl.Loader({"x": column}, bl.Sequential(2), to="mxnet")]
    assert {(each.stype, each.dtype) for each in batches} == {(storage, getattr(np, dtype))}
    assert [each.asnumpy().tolist() for each in batches] == [[[2, 0, 4], [0, 5, 0]], [[0, 0, 0]]]
