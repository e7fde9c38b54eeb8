import os
import struct
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from batchloom._util.checks import choice
from batchloom.columns import Ragged
from batchloom.io._records import collect, report_repeats
from batchloom.io._text import read_bytes

# From The HTK Book, "Storage of Parameter Files".
_HEADER_BYTES = 12
_BASE_KIND, _COMPRESSED, _CHECKSUM = 0o77, 0o2000, 0o10000
_INTEGER_KINDS = {0: "WAVEFORM", 5: "IREFC", 10: "DISCRETE"}


def read_htk(
    paths: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
    *,
    byte_order: Literal["big", "little"] = "big",
    **options: Any,
) -> tuple[list[str], Ragged]:
    """The features in HTK files, plain, compressed or gzipped. The keys are the paths.

    Further options are those of `Ragged`.
    """
    choice("byte_order", byte_order, ["big", "little"])
    keys = [
        os.fspath(each) for each in ([paths] if isinstance(paths, (str, os.PathLike)) else paths)
    ]
    report_repeats(keys, "the list of HTK files")
    return collect(
        ((key, read_htk_file(Path(key), byte_order)) for key in keys), "HTK files", options
    )


def read_htk_file(path: Path, byte_order: str) -> NDArray[np.float32]:
    data = read_bytes(path)
    order = ">" if byte_order == "big" else "<"
    if len(data) < _HEADER_BYTES:
        raise OSError(f"{path} is too short for an HTK header")
    frames, _, frame_bytes, kind = struct.unpack_from(f"{order}IiHH", data)
    body = data[_HEADER_BYTES : len(data) - (2 if kind & _CHECKSUM else 0)]
    item_bytes = 2 if kind & _COMPRESSED or kind & _BASE_KIND in _INTEGER_KINDS else 4
    scale_frames = 4 if kind & _COMPRESSED else 0  # the header counts the two vectors as frames
    whole = frame_bytes > 0 and frame_bytes % item_bytes == 0 and frames >= scale_frames
    if not whole or len(body) != frames * frame_bytes:
        raise OSError(
            f"{path} is cut short, or is not a {byte_order}-endian HTK file: its header promises "
            f"{frames:,} frames of {frame_bytes} bytes, and {len(body):,} bytes follow"
        )
    if kind & _BASE_KIND in _INTEGER_KINDS:
        raise ValueError(
            f"{path} is of kind {_INTEGER_KINDS[kind & _BASE_KIND]}, which is not supported"
        )
    width = frame_bytes // item_bytes
    if not scale_frames:
        return np.frombuffer(body, f"{order}f4").reshape(frames, width).astype(np.float32)
    scale, bias = np.frombuffer(body, f"{order}f4", 2 * width).reshape(2, width)
    if not (np.isfinite([scale, bias]).all() and scale.all()):
        raise OSError(f"{path} has a corrupt compression header")
    packed = np.frombuffer(body[8 * width :], f"{order}i2").reshape(-1, width)
    try:
        with np.errstate(over="raise"):
            return np.asarray((packed + bias) / scale, np.float32)
    except FloatingPointError:
        raise OSError(f"{path} has a corrupt compression header") from None
