"""Keys of a batch that describe the batch, rather than come from a column."""

from collections.abc import Callable

from batchloom import _core
from batchloom._arrays.dtype import BOOL, INT32, INT64
from batchloom._schema.fields import Field, Kernel


def generated_keys(native: Callable[[], _core.Kernel], *outputs: Field) -> Kernel:
    return Kernel(outputs, lambda _: native())


INDEX = generated_keys(_core.RowNumbers, Field("index", INT64, 1))
VALID = generated_keys(_core.Validity, Field("valid", BOOL, 1))
RESET = generated_keys(_core.Resets, Field("reset", BOOL, 1))
SEGMENTS = generated_keys(
    _core.Segments,
    Field("segment_ids", INT32, 2),
    Field("position_ids", INT64, 2),
    Field("cu_seqlens", INT32, 1, extent=0),
    Field("max_seqlen", INT64, 0),
)
