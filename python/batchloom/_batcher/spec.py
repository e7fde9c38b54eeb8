"""The keys of a loader's batches, with their dtypes and largest shapes."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from batchloom._batcher.batcher import Batcher
from batchloom._schema.sizes import FixedShape


class KeySpec(NamedTuple):
    """What `Loader.spec` says of one key of the batches.

    Attributes:
        dtype: As the target's arrays give it, or `object` for a list.
        shape: No batch of any epoch is larger on any axis.

    Example:
        >>> words = bl.Ragged.from_list([[1, 2, 3], [4], [5, 6]])
        >>> bl.Loader({"words": words}, bl.Sequential(2)).spec()["words"]
        KeySpec(dtype=dtype('int64'), shape=(2, 3))
    """

    dtype: Any
    shape: tuple[int, ...]

    def __reduce__(self) -> tuple[Any, ...]:
        return tuple, (tuple(self),)  # so that no pickle names this module


def largest_shapes(
    batcher: Batcher, shapes: Sequence[FixedShape], budgets: Mapping[Any, int]
) -> dict[str, KeySpec]:
    """Each key's dtype and largest shape. It reads sizes, but no values."""
    shapes = [each for each in shapes if batcher.table.rows] or [FixedShape(0, 0, [], False)]
    by_class = [batcher.maker().shapes(*each) for each in shapes]
    largest = [np.max(each, axis=0).tolist() for each in zip(*by_class, strict=True)]
    entries = max(each.entries for each in shapes)
    found = {}
    for (field, target), shape in zip(batcher.layout, largest, strict=True):
        if (kernel := batcher.varying.get(field.name)) and kernel.largest:
            most = kernel.largest(entries)
            shape[0] = min(most, budgets.get(kernel.along, most))
        if field.csr_width is not None:
            shape = [entries, field.csr_width]
        dtype = np.dtype(object) if field.finish else target.dtype(field)
        found[field.name] = KeySpec(dtype, target.shape(field, tuple(shape)))
    return found
