from typing import NamedTuple

from batchloom._arrays.dtype import DType


class Field(NamedTuple):
    """One key of a batch. At rank 0 it is a Python integer."""

    name: str
    dtype: DType
    rank: int
