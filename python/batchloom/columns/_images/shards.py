"""WebDataset's tar shards, as columns."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from batchloom.columns._images.encoded import Encoded, TarMembers
from batchloom.columns._images.folder import EXTENSIONS
from batchloom.columns._images.tar import Member, Sample, list_samples

LABEL = "cls"

_SUFFIXES = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz", ".tar.zst")
_NUMBERS = re.compile(r"\{(\d+)\.\.(\d+)\}")


def is_shard(path: object) -> bool:
    return isinstance(path, (str, os.PathLike)) and os.fsdecode(path).lower().endswith(_SUFFIXES)


def is_image(extension: str) -> bool:
    return f".{extension}".endswith(EXTENSIONS)


class Shards:
    """The samples of some tars. A path may stand for several, as `train-{00..15}.tar` does.

    `reads` says which extensions' data to keep in memory.
    """

    def __init__(self, paths: Iterable[Any], reads: Callable[[str], bool] = LABEL.__eq__) -> None:
        names = (name for path in paths for name in _expanded(os.fsdecode(path)))
        self._shards = [(str(Path(name).absolute()), list_samples(name, reads)) for name in names]
        with_images = [each for each in self.samples() if any(map(is_image, each.members))]
        found = (name for sample in with_images or self.samples() for name in sample.members)
        self.extensions = list(dict.fromkeys(found))
        for _, samples in self._shards:  # a file that is like no sample's, such as a README
            samples[:] = [each for each in samples if each.members.keys() & self.extensions]

    def samples(self) -> Iterator[Sample]:
        return (sample for _, samples in self._shards for sample in samples)

    def images(self, extension: str | None = None) -> tuple[Encoded, ...]:
        """Those with this extension, or else the only one of each sample."""
        if not any(map(is_image, self.extensions)):
            raise ValueError(f"{self._shards[0][0]} holds no {' '.join(EXTENSIONS)} file")
        runs = []
        for path, samples in self._shards:
            members = [_member(path, sample, extension)[:3] for sample in samples]
            runs.append(TarMembers(path, np.array(members, np.int64).reshape(-1, 3)))
        return tuple(runs)

    def labels(self) -> NDArray[np.int64] | None:
        if LABEL not in self.extensions:
            return None
        return np.array(self.values(LABEL, lambda data: np.int64(int(data))), np.int64)

    def values(self, extension: str, parse: Callable[[bytes], Any]) -> list[Any]:
        """Of an extension whose data was kept."""
        values = []
        for path, samples in self._shards:
            for sample in samples:
                data = _member(path, sample, extension).data or b""
                try:
                    values.append(parse(data))
                except (ValueError, OverflowError) as error:
                    name = f"{sample.key}.{extension} in {path}"
                    raise ValueError(f"cannot read {name}: {error!s:.100}") from error
        return values


def _member(path: str, sample: Sample, extension: str | None) -> Member:
    found = [n for n in sample.members if (n == extension if extension else is_image(n))]
    if len(found) > 1:
        raise ValueError(
            f"the sample {sample.key} in {path} has several images, {' and '.join(found)}; "
            "batchloom.io.read gives a column for each"
        )
    if not found:
        raise ValueError(
            f"the sample {sample.key} in {path} has no {extension or 'image'} file, as others do; "
            "add it, or choose other columns with batchloom.io.read"
        )
    return sample.members[found[0]]


def _expanded(pattern: str) -> Iterator[str]:
    numbers = _NUMBERS.search(pattern)
    if numbers is None or Path(pattern).exists():
        yield pattern
        return
    first, last = numbers.groups()
    if int(first) > int(last):
        raise ValueError(f"the numbers in {pattern} must rise")
    for number in range(int(first), int(last) + 1):
        yield from _expanded(pattern.replace(numbers[0], str(number).zfill(len(first)), 1))
