"""WebDataset's tar shards, as columns."""

from collections.abc import Sequence

from batchloom._listing.shards import (
    ANY_AUDIO,
    ANY_IMAGE,
    LABEL,
    Shards,
    kind_of,
    members_of,
    values_of,
)
from batchloom._listing.tar import Sample, list_samples
from batchloom.columns import Audio, Clips, in_tars, tar_members
from batchloom.io._formats.images import fitted_images
from batchloom.io._source import Columns, KeyedSource, Record
from batchloom.io._values import ColumnType, Mixed, from_values

_KEY = "__key__"


class TarShards(KeyedSource):
    """`__key__`, and a column for each extension. A record's item is its tar and its members.

    Images and audio stay in the tars. If each sample has one image, but their formats differ, their
    column is called `image`, and likewise `audio`. `cls` becomes numbers, `txt` strings, `json`
    what it holds, and the rest bytes.
    """

    def open(self) -> list[str]:
        self._shards = Shards(self.files, self.samples_of)
        extensions = self._shards.extensions
        media: list[str] = []
        for kind in ANY_IMAGE, ANY_AUDIO:
            own = [name for name in extensions if kind_of(name) == kind]
            counts = (len(members.keys() & own) for _, (_, members) in self._shards.records)
            media += [kind] if own[1:] and max(counts) == 1 else own
        return [_KEY, *media, *(name for name in extensions if not kind_of(name))]

    def samples_of(self, tar: str) -> list[Sample]:
        return list_samples(tar)

    def records(self) -> list[Record]:
        return self._shards.records

    def columns_of(self, records: Sequence[Record], names: Sequence[str]) -> Columns:
        columns: Columns = {_KEY: [key for key, _ in records]}
        for name in set(names) - {_KEY}:
            if medium := medium_of(name):
                members = members_of(records, name)
                if medium == ANY_IMAGE:
                    columns[name] = fitted_images(in_tars(members))
                else:
                    columns[name] = Audio(Clips(tar_members(members)))
                continue
            values = columns[name] = values_of(records, name)
            if name == LABEL or name.endswith("json"):
                columns[name] = (
                    from_values(values, ColumnType()) if name == LABEL else Mixed(values)
                )
            if None in values:
                self.note(f"some samples have no {name} file, so their value is missing")
        return columns


def medium_of(name: str) -> str | None:
    """Whether the column of this name holds images or audio."""
    return name if name in (ANY_IMAGE, ANY_AUDIO) else kind_of(name)
