import os
import struct
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from batchloom._util.checks import choice
from batchloom.columns import Ragged
from batchloom.io._text import open_bytes
from batchloom.io._utterances import collect, report_repeats

# From The HTK Book, "Storage of Parameter Files".
_HEADER_BYTES = 12
_BASE_KIND, _COMPRESSED, _CHECKSUM = 0o77, 0o2000, 0o10000
_INTEGER_KINDS = {0: "WAVEFORM", 5: "IREFC", 10: "DISCRETE"}
_CHECKSUM_MODULUS = 36897  # from HTK's HParm.c


def read_htk(
    paths: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
    *,
    byte_order: Literal["big", "little"] = "big",
    **options: Any,
) -> tuple[list[str], Ragged]:
    """The features in HTK files, plain, compressed or gzipped. The keys are the paths.

    A file with the qualifier `_K` must match its checksum.

    Args:
        paths: A file, or several.
        byte_order: HTK writes big-endian files, unless `NATURALWRITEORDER` is set.
        options: Those of `Ragged`.

    Example:
        >>> from pathlib import Path
        >>> header = np.array([2, 100_000], ">i4").tobytes() + np.array([12, 9], ">i2").tobytes()
        >>> _ = Path("a.htk").write_bytes(header + np.ones((2, 3), ">f4").tobytes())
        >>> keys, features = bl.io.read_htk(["a.htk"])
        >>> keys, features[0].shape
        (['a.htk'], (2, 3))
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
    order, other = (">", "<") if byte_order == "big" else ("<", ">")
    with open_bytes(path) as file:
        data = file.read()
    if len(data) < _HEADER_BYTES:
        raise OSError(f"{path} is too short for an HTK header")
    frames, frame_bytes, kind, body = _parts(data, order)
    item_bytes = 2 if kind & _COMPRESSED or kind & _BASE_KIND in _INTEGER_KINDS else 4
    scale_frames = 4 if kind & _COMPRESSED else 0  # the header counts the two vectors as frames
    if not _fits(data, order) or frame_bytes % item_bytes or frames < scale_frames:
        remedy = "little" if byte_order == "big" else "big"
        raise OSError(
            f"{path} is cut short, or is not a {byte_order}-endian HTK file: its header promises "
            f"{frames:,} frames of {frame_bytes} bytes, and {len(body):,} bytes follow"
            + (f"; it fits byte_order={remedy!r}" if _fits(data, other) else "")
        )
    if kind & _BASE_KIND in _INTEGER_KINDS:
        raise ValueError(
            f"{path} is of kind {_INTEGER_KINDS[kind & _BASE_KIND]}, which is not supported"
        )
    if kind & _CHECKSUM and (_checksum(body, order),) != struct.unpack(f"{order}H", data[-2:]):
        raise OSError(f"{path} is corrupt: its frames do not match its checksum")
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


def _parts(data: bytes, order: str) -> tuple[int, int, int, memoryview]:
    """The number of frames, the bytes of each, their kind, and the frames."""
    frames, _, frame_bytes, kind = struct.unpack_from(f"{order}IiHH", data)
    end = len(data) - (2 if kind & _CHECKSUM else 0)
    return frames, frame_bytes, kind, memoryview(data)[_HEADER_BYTES:end]


def _fits(data: bytes, order: str) -> bool:
    """Whether the file is as long as its header says."""
    frames, frame_bytes, _, body = _parts(data, order)
    return frame_bytes > 0 and len(body) == frames * frame_bytes


def _checksum(body: memoryview, order: str) -> int:
    """The remainder of the number whose digits are the file's 16-bit words."""
    digits = np.frombuffer(body, f"{order}u2").astype(">u2")
    return int.from_bytes(digits.tobytes(), "big") % _CHECKSUM_MODULUS
