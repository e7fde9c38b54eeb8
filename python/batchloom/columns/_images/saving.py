"""Encoded images as a saved data set holds them: the files end to end, and an index of each."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from batchloom import _core
from batchloom._arrays.borrowed import BorrowedArray
from batchloom._arrays.keepalive import KeepAlive
from batchloom._util.cores import available_threads
from batchloom.columns._images.encoded import Encoded, JoinedImages
from batchloom.columns._ragged import offsets_of

_ROLES = (("values", "lengths"), ("index", "index_lengths"))
_IMAGES_AT_ONCE = 256
_MOST_THREADS = 16


def to_arrays(runs: Sequence[Encoded], max_pixels: int) -> Iterator[dict[str, BorrowedArray]]:
    """A few images at a time, and at least once."""
    from concurrent.futures import ThreadPoolExecutor  # slow to import

    yield _as_arrays([])
    with ThreadPoolExecutor(min(available_threads(), _MOST_THREADS)) as pool:
        for run in runs:
            alive = KeepAlive()
            convert = partial(_indexed, run.native("the column", alive), max_pixels)
            for first in range(0, len(run), _IMAGES_AT_ONCE):
                rows = range(len(run))[first : first + _IMAGES_AT_ONCE]
                yield _as_arrays(list(pool.map(convert, rows)))


def from_arrays(arrays: dict[str, Any]) -> Encoded:
    images, indexes = (
        {"values": arrays[values], "offsets": offsets_of(arrays[lengths], arrays[values])}
        for values, lengths in _ROLES
    )
    return JoinedImages(images, indexes)


def _indexed(images: _core.EncodedImages, max_pixels: int, row: int) -> tuple[bytes, bytes]:
    file = images.read(row)
    return _core.index_image(Path(file).read_bytes() if isinstance(file, str) else file, max_pixels)


def _as_arrays(images: list[tuple[bytes, bytes]]) -> dict[str, BorrowedArray]:
    arrays = {}
    for which, (values, lengths) in enumerate(_ROLES):
        own = [image[which] for image in images]
        arrays[values] = BorrowedArray(np.frombuffer(b"".join(own), np.uint8))
        arrays[lengths] = BorrowedArray(np.array([len(each) for each in own], np.int64))
    return arrays
