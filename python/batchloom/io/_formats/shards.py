"""WebDataset's tar shards, as columns."""

import json
import os
import re
from collections.abc import Iterable, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from batchloom.columns._images import sources
from batchloom.columns._images.encoded import Encoded, TarMembers
from batchloom.io._formats.images import EXTENSIONS, fitted_images
from batchloom.io._formats.tar import Member, list_samples
from batchloom.io._paths import expanded
from batchloom.io._source import Columns, KeyedSource, Options, Record
from batchloom.io._values import ColumnType, Mixed, from_values

_KEY, _LABEL, _ANY_IMAGE = "__key__", "cls", "image"
_PARSERS: dict[str, Any] = {"txt": bytes.decode, "json": json.loads, _LABEL: int}


def images_in(patterns: Iterable[Any]) -> sources.Source:
    """The only image of each sample, and its label, for `Images`."""
    paths = [path for each in patterns for path in expanded(os.fsdecode(each))]
    shards = TarShards(paths[0], str(paths[0]), Options(), paths)
    if not any(map(_is_image, shards.extensions)):
        raise ValueError(f"{paths[0]} holds no {' '.join(EXTENSIONS)} file")
    records, labels = shards.records(), None
    if _LABEL in shards.extensions:
        for record in records:
            _member(record, _LABEL)
        labels = np.array(_values(records, _LABEL), np.int64)
    return sources.Source(encoded=_images(records, _ANY_IMAGE), labels=labels)


class TarShards(KeyedSource):
    """`__key__`, and a column for each extension. A record's item is its tar and its members.

    Images stay in the tars. If each sample has one, but their formats differ, their column is
    called `image`. `cls` becomes numbers, `txt` strings, `json` what it holds, and the rest bytes.
    """

    def open(self) -> list[str]:
        tars = [str(path.absolute()) for path in self.files]
        found = [(key, (tar, members)) for tar in tars for key, members in list_samples(tar)]
        with_images = [members for _, (_, members) in found if any(map(_is_image, members))]
        usual = with_images or [members for _, (_, members) in found]
        self.extensions = list(dict.fromkeys(name for members in usual for name in members))
        # This leaves out a file that is like no sample's, such as a README.
        self._records = [each for each in found if each[1][1].keys() & self.extensions]
        if with_images and all(re.search(r"\d.*\.", name) for name in self.extensions):
            key, (tar, _) = self._records[0]
            raise ValueError(
                f"a sample's name ends at its first dot, so files such as {key}."
                f"{self.extensions[0]} in {tar} are not a sample each; rename them without those "
                "dots, or unpack the tar and read its folder"
            )
        images = list(filter(_is_image, self.extensions))
        if len(images) > 1 and all(sum(map(_is_image, members)) == 1 for members in usual):
            images = [_ANY_IMAGE]
        self._images = images
        return [_KEY, *images, *(name for name in self.extensions if not _is_image(name))]

    def records(self) -> list[Record]:
        return self._records

    def columns_of(self, records: Sequence[Record], names: Sequence[str]) -> Columns:
        columns: Columns = {_KEY: [key for key, _ in records]}
        for name in set(names) - {_KEY}:
            if name in self._images:
                columns[name] = fitted_images(sources.Source(encoded=_images(records, name)))
                continue
            values = columns[name] = _values(records, name)
            if name == _LABEL or name.endswith("json"):
                columns[name] = (
                    from_values(values, ColumnType()) if name == _LABEL else Mixed(values)
                )
            if None in values:
                self.note(f"some samples have no {name} file, so their value is missing")
        return columns


def _is_image(extension: str) -> bool:
    return f".{extension}".endswith(EXTENSIONS)


def _images(records: Sequence[Record], name: str) -> tuple[Encoded, ...]:
    return tuple(
        TarMembers(tar, np.array([_member(each, name) for each in own], np.int64))
        for tar, own in groupby(records, lambda record: record[1][0])
    )


def _values(records: Sequence[Record], extension: str) -> list[Any]:
    parse, values = _PARSERS.get(extension.rpartition(".")[2], bytes), []
    for tar, own in groupby(records, lambda record: record[1][0]):
        with Path(tar).open("rb") as file:
            for key, (_, members) in own:
                member = members.get(extension)
                try:
                    values.append(
                        member and parse(os.pread(file.fileno(), member.size, member.start))
                    )
                except (ValueError, RecursionError) as error:
                    name = f"{key}.{extension} in {tar}"
                    raise ValueError(f"cannot read {name}: {error!s:.100}") from error
    return values


def _member(record: Record, name: str) -> Member:
    key, (tar, members) = record
    found = [each for each in members if (_is_image(each) if name == _ANY_IMAGE else each == name)]
    if len(found) > 1:
        raise ValueError(
            f"the sample {key} in {tar} has several images, {' and '.join(found)}; "
            "batchloom.io.read gives a column for each"
        )
    if not found:
        raise ValueError(
            f"the sample {key} in {tar} has no {name} file, as others do; "
            "add it, or choose other columns with batchloom.io.read"
        )
    member: Member = members[found[0]]
    return member
