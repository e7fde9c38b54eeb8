"""Listing the samples of one tar, whose files are named as WebDataset names them."""

import logging
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from batchloom import _core

_BLOCK = 512
_ABOUT_THE_SHARD = re.compile(r"(\./)?(__[^/]*__|__MACOSX)($|/)")  # such as __meta__/
_COMPRESSED = (b"\x1f\x8b", b"BZh", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd")


class Member(NamedTuple):
    start: int
    size: int
    digest: int  # of its header


class Sample(NamedTuple):
    """The files whose names agree up to their first dot, by what follows it."""

    key: str
    members: dict[str, Member]


def list_samples(path: str) -> list[Sample]:
    """A tar's samples, in the order of their first files."""
    samples: list[Sample] = []
    by_key: dict[str, Sample] = {}
    with Path(path).open("rb") as file:
        for name, entry in _files(path, file):
            folder, slash, base = name.rpartition("/")
            stem, _, extension = base.partition(".")
            if not stem or not extension:  # hidden, or not part of a sample
                continue
            key, extension = folder + slash + stem, extension.lower()
            if key not in by_key or extension in by_key[key].members:
                samples.append(Sample(key, {}))
                by_key[key] = samples[-1]
            file.seek(entry.offset_data - _BLOCK)
            digest = _core.tar_header_digest(file.read(_BLOCK))
            by_key[key].members[extension] = Member(entry.offset_data, entry.size, digest)
    return samples


def _files(path: str, file: BinaryIO) -> Iterator[tuple[str, Any]]:
    """The name of each file, and the entry that holds its data."""
    import tarfile  # slow to import

    try:
        with tarfile.open(fileobj=file, mode="r:") as tar:
            entries = tar.getmembers()
            file.seek(tar.offset)
    except (tarfile.TarError, ValueError, OverflowError) as error:
        file.seek(0)
        if file.read(_BLOCK).startswith(_COMPRESSED):
            raise OSError(
                f"cannot read {path} in place, since it is compressed; decompress it to a .tar"
            ) from None
        raise OSError(f"cannot read {path}: it is damaged or not a tar ({error})") from error
    # The library takes a damaged header, or the want of one, for the end.
    if file.read(_BLOCK) != bytes(_BLOCK) or any(file.read(_BLOCK)):
        raise OSError(f"cannot read {path}: it is cut short or damaged at byte {tar.offset:,}")
    by_name: dict[str, Any] = {}
    for entry in entries:
        if entry.issym():  # as WebDataset does
            logging.getLogger("batchloom").warning("%s: leaves out the link %s", path, entry.name)
        if entry.isdir() or entry.issym() or _ABOUT_THE_SHARD.match(entry.name):
            continue
        holder = by_name[entry.name] = by_name.get(entry.linkname) if entry.islnk() else entry
        if holder is None or not holder.isfile() or holder.issparse():
            raise OSError(
                f"cannot read {entry.name} in {path}: it is not a plain file; "
                "make the tar with --dereference and without --sparse"
            )
        yield entry.name, holder
