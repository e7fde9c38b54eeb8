"""WebDataset's tar shards, as columns."""

from collections.abc import Sequence

from batchloom._listing.shards import (
    ANY_IMAGE,
    LABEL,
    Shards,
    is_image,
    members_of,
    values_of,
)
from batchloom.columns._images.sources import in_tars
from batchloom.io._formats.images import fitted_images
from batchloom.io._source import Columns, KeyedSource, Record
from batchloom.io._values import ColumnType, Mixed, from_values

_KEY = "__key__"


class TarShards(KeyedSource):
    """`__key__`, and a column for each extension. A record's item is its tar and its members.

    Images stay in the tars. If each sample has one, but their formats differ, their column is
    called `image`. `cls` becomes numbers, `txt` strings, `json` what it holds, and the rest bytes.
    """

    def open(self) -> list[str]:
        self._shards = Shards(self.files)
        extensions = self._shards.extensions
        images = list(filter(is_image, extensions))
        counts = (sum(map(is_image, members)) for _, (_, members) in self._shards.records)
        if len(images) > 1 and max(counts) == 1:
            images = [ANY_IMAGE]
        self._images = images
        return [_KEY, *images, *(name for name in extensions if not is_image(name))]

    def records(self) -> list[Record]:
        return self._shards.records

    def columns_of(self, records: Sequence[Record], names: Sequence[str]) -> Columns:
        columns: Columns = {_KEY: [key for key, _ in records]}
        for name in set(names) - {_KEY}:
            if name in self._images:
                columns[name] = fitted_images(in_tars(members_of(records, name)))
                continue
            values = columns[name] = values_of(records, name)
            if name == LABEL or name.endswith("json"):
                columns[name] = (
                    from_values(values, ColumnType()) if name == LABEL else Mixed(values)
                )
            if None in values:
                self.note(f"some samples have no {name} file, so their value is missing")
        return columns
