"""The iterators of MXNet's speech demo, giving the same batches under the same `numpy.random.seed`.

With `to="torch"` or `to="numpy"` they run where MXNet is not installed.
"""

from batchloom._stored.pickles import publish
from batchloom.compat.speech._base import SimpleBatch, read_content
from batchloom.compat.speech._buckets import BucketSentenceIter, SimpleIter
from batchloom.compat.speech._read_stream import DataReadStream
from batchloom.compat.speech._truncated import TruncatedSentenceIter

__all__ = [
    "BucketSentenceIter",
    "DataReadStream",
    "SimpleBatch",
    "SimpleIter",
    "TruncatedSentenceIter",
    "read_content",
]

publish(globals(), __all__)
