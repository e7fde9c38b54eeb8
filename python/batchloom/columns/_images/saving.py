"""Encoded images as a saved data set holds them: the files end to end, and an index of each."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from batchloom import _core
from batchloom._arrays.borrowed import BorrowedArray
from batchloom._arrays.keepalive import KeepAlive
from batchloom._arrays.offsets import offsets_of
from batchloom._util.cores import available_threads
from batchloom.columns._copy_rows import Rows, rows_by_chunk
from batchloom.columns._encoded.chunks import Encoded, JoinedFiles

CUT_BY = {"values": "offsets", "index": "index_offsets"}
_IMAGES_AT_ONCE = 256
_MOST_THREADS = 16


def to_arrays(chunks: Sequence[Encoded], rows: Rows, max_pixels: int) -> Iterator[dict[str, Any]]:
    """The arrays of these rows: a few at a time, and at least once."""
    from concurrent.futures import ThreadPoolExecutor  # slow to import

    yield _as_arrays([])
    with ThreadPoolExecutor(min(available_threads(), _MOST_THREADS)) as pool:
        for chunk, own in zip(chunks, rows_by_chunk(chunks, rows), strict=False):
            alive = KeepAlive()
            convert = partial(_indexed, chunk.native("the column", alive), max_pixels)
            for first in range(0, len(own), _IMAGES_AT_ONCE):
                yield _as_arrays(list(pool.map(convert, own[first : first + _IMAGES_AT_ONCE])))


def from_arrays(arrays: dict[str, Any]) -> Encoded:
    return JoinedFiles(*({"values": arrays[a], "offsets": arrays[o]} for a, o in CUT_BY.items()))


def _indexed(images: _core.ByteSource, max_pixels: int, row: int) -> tuple[bytes, bytes]:
    file = images.read(row, b"")
    return _core.index_image(Path(file).read_bytes() if isinstance(file, str) else file, max_pixels)


def _as_arrays(images: list[tuple[bytes, bytes]]) -> dict[str, Any]:
    arrays: dict[str, Any] = {}
    for which, (values, offsets) in enumerate(CUT_BY.items()):
        own = [image[which] for image in images]
        arrays[values] = BorrowedArray(np.frombuffer(b"".join(own), np.uint8))
        arrays[offsets] = offsets_of(list(map(len, own)))
    return arrays
