"""The readers of DeePKS-kit, giving the same batches under the same `numpy.random.seed`."""

from batchloom._stored.pickles import publish
from batchloom.compat.deepks._group_reader import GroupReader
from batchloom.compat.deepks._helpers import concat_batch, split_batch
from batchloom.compat.deepks._readers import Reader, SimpleReader

__all__ = ["GroupReader", "Reader", "SimpleReader", "concat_batch", "split_batch"]

publish(globals(), __all__)
