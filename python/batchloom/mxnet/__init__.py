"""Iterators for Apache MXNet."""

from batchloom._stored.pickles import publish
from batchloom._util.optional import require

require("mxnet", "batchloom.mxnet", "mxnet")

from batchloom.mxnet._data_iter import DataIter  # noqa: E402
from batchloom.mxnet._ndarray_iter import NDArrayIter  # noqa: E402

__all__ = ["DataIter", "NDArrayIter"]

publish(globals(), __all__)
