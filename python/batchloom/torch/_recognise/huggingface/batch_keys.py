"""A collator's batch, as columns to gather and a way from their arrays to each key."""

from collections.abc import Callable
from operator import itemgetter
from typing import Any

from batchloom.columns import Table
from batchloom.torch._recognise.huggingface.features import Feature
from batchloom.torch._recognise.structure import Leaf, Samples, group_of

Arrays = tuple[Any, ...]
Getter = Callable[[Arrays], Any]


class BatchKeys:
    """`keys` is edited as the collator edits its batch, which gives the keys the same order."""

    def __init__(self) -> None:
        self.keys: dict[str, Getter] = {}
        self._columns: list[Any] = []
        self._arrays = 0

    def stacked(self, feature: Feature, dtype: str | None = None) -> Getter:
        return self._add(feature.stacked(dtype), 1 if feature.lengths is None else 2)

    def padded(self, feature: Feature, **options: Any) -> Getter:
        return self._add(feature.column.replace(dtype="int64", **options), 2)

    def padded_with_mask(self, feature: Feature, **options: Any) -> tuple[Getter, Getter]:
        values = self._add(feature.column.replace(dtype="int64", mask=True, **options), 3)
        mask = self._arrays - 1
        return values, lambda arrays: arrays[mask].long()

    def samples(self, container: Callable[[dict[str, Any]], Any] | None = None) -> Samples:
        keys = list(self.keys.items())

        def finish(*arrays: Any) -> Any:
            batch = {key: get(arrays) for key, get in keys}
            return batch if container is None else container(batch)

        table = Table({str(number): column for number, column in enumerate(self._columns)})
        return Samples(Leaf(finish, self._arrays), (group_of(table),))

    def _add(self, column: Any, arrays: int) -> Getter:
        self._columns.append(column)
        self._arrays += arrays
        return itemgetter(self._arrays - arrays)
