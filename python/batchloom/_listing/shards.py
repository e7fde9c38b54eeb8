"""The samples of WebDataset's tar shards."""

import json
import os
import re
from collections.abc import Callable, Iterable, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from batchloom._listing.folder import AUDIO_EXTENSIONS, EXTENSIONS
from batchloom._listing.tar import Member, Sample, list_samples

Record = tuple[str, tuple[str, dict[str, Member]]]  # a sample's key, its tar and its members
Members = tuple[str, NDArray[np.int64]]  # a tar, and a `Member` in each row

TAR_SUFFIXES = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz", ".tar.zst")
LABEL, ANY_IMAGE, ANY_AUDIO = "cls", "image", "audio"
_PARSERS: dict[str, Any] = {"txt": bytes.decode, "json": json.loads, LABEL: int}


class Shards:
    """The samples of some tars, and the extensions that their files have."""

    def __init__(
        self, paths: Iterable[Path], samples_of: Callable[[str], list[Sample]] = list_samples
    ) -> None:
        self._tars = tars = [str(path.absolute()) for path in paths]
        found = [(key, (tar, members)) for tar in tars for key, members in samples_of(tar)]
        with_media = [members for _, (_, members) in found if any(map(kind_of, members))]
        usual = with_media or [members for _, (_, members) in found]
        self.extensions = list(dict.fromkeys(name for members in usual for name in members))
        # This leaves out a file that is like no sample's, such as a README.
        self.records = [each for each in found if each[1][1].keys() & self.extensions]
        if with_media and all(re.search(r"\d.*\.", name) for name in self.extensions):
            key, (tar, _) = self.records[0]
            raise ValueError(
                f"a sample's name ends at its first dot, so files such as {key}."
                f"{self.extensions[0]} in {tar} are not a sample each; rename them without those "
                "dots, or unpack the tar and read its folder"
            )

    def images(self) -> list[Members]:
        """The only image of each sample."""
        if ANY_IMAGE not in map(kind_of, self.extensions):
            raise ValueError(f"{self._tars[0]} holds no {' '.join(EXTENSIONS)} file")
        return members_of(self.records, ANY_IMAGE)

    def recordings(self) -> list[Members]:
        """The only audio file of each sample."""
        if ANY_AUDIO not in map(kind_of, self.extensions):
            raise ValueError(f"{self._tars[0]} holds no {' '.join(AUDIO_EXTENSIONS)} file")
        return members_of(self.records, ANY_AUDIO)

    def labels(self) -> NDArray[np.int64] | None:
        if LABEL not in self.extensions:
            return None
        for record in self.records:
            _member(record, LABEL)
        return np.array(values_of(self.records, LABEL), np.int64)


def kind_of(extension: str) -> str | None:
    """`ANY_IMAGE` or `ANY_AUDIO`, if a file with this extension is one."""
    if f".{extension}".endswith(EXTENSIONS):
        return ANY_IMAGE
    return ANY_AUDIO if f".{extension}".endswith(AUDIO_EXTENSIONS) else None


def members_of(records: Sequence[Record], name: str) -> list[Members]:
    """Each sample's file with this extension, or of this kind, tar by tar."""
    return [
        (tar, np.array([_member(each, name) for each in own], np.int64))
        for tar, own in groupby(records, lambda record: record[1][0])
    ]


def values_of(records: Sequence[Record], extension: str) -> list[Any]:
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
    found = [each for each in members if name in (each, kind_of(each))]
    if len(found) > 1:
        raise ValueError(
            f"the sample {key} in {tar} has several {name} files, {' and '.join(found)}; "
            "batchloom.io.read gives a column for each"
        )
    if not found:
        raise ValueError(
            f"the sample {key} in {tar} has no {name} file, as others do; "
            "add it, or choose other columns with batchloom.io.read"
        )
    return members[found[0]]
