"""Keys of a batch that describe the batch, rather than come from a column."""

from collections.abc import Callable
from typing import NamedTuple

from batchloom import _core
from batchloom._arrays.dtype import BOOL, INT32, INT64
from batchloom._schema.fields import Field


class GeneratedKeys(NamedTuple):
    fields: tuple[Field, ...]
    kernel: Callable[[], _core.Kernel]


INDEX = GeneratedKeys((Field("index", INT64, 1),), _core.RowNumbers)
VALID = GeneratedKeys((Field("valid", BOOL, 1),), _core.Validity)
RESET = GeneratedKeys((Field("reset", BOOL, 1),), _core.Resets)
SEGMENTS = GeneratedKeys(
    (
        Field("segment_ids", INT32, 2),
        Field("position_ids", INT64, 2),
        Field("cu_seqlens", INT32, 1),
        Field("max_seqlen", INT64, 0),
    ),
    _core.Segments,
)
