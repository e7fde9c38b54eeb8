"""Decoding with Pillow the files that the native decoder leaves."""

import os
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from batchloom._util.optional import require


def decode_files(
    paths: list[bytes], *, max_pixels: int, exif: bool, threads: int
) -> Iterator[NDArray[np.uint8]]:
    """Whole RGB images. Pillow releases the GIL while it decodes, so threads pay."""
    from concurrent.futures import ThreadPoolExecutor  # slow to import

    decode = partial(_decode, max_pixels=max_pixels, exif=exif)
    names = list(map(os.fsdecode, paths))
    if min(len(names), threads) == 1:
        yield from map(decode, names)
        return
    with ThreadPoolExecutor(min(len(names), threads)) as pool:
        try:
            images = pool.map(decode, names)
        except RuntimeError:  # no thread may start once the main one has returned
            images = map(decode, names)
        yield from images


def _decode(path: str, *, max_pixels: int, exif: bool) -> NDArray[np.uint8]:
    pillow = require("PIL.Image", f"decoding {path}", "images")
    try:
        with pillow.open(path) as image:
            if image.width * image.height > max_pixels:
                raise ValueError(
                    f"{image.width} by {image.height} is over max_pixels={max_pixels:,}"
                )
            if exif:
                return _as_rgb(require("PIL.ImageOps", "exif", "images").exif_transpose(image))
            return _as_rgb(image)
    except MemoryError:
        raise
    except Exception as error:  # Pillow's decoders raise errors of many types
        kind = type(error) if isinstance(error, OSError) and error.errno else OSError
        reason = getattr(error, "strerror", None) or error
        raise kind(f"cannot read {path}: {reason}") from error


def _as_rgb(image: Any) -> NDArray[np.uint8]:
    if image.mode.startswith("I"):  # 16 bits, which Pillow's own conversion would clip to white
        grey = np.rint(np.clip(np.asarray(image), 0, 65535) / 257).astype(np.uint8)
        return np.broadcast_to(grey[:, :, None], (*grey.shape, 3))
    if image.mode == "F":
        raise ValueError("its pixels are floating-point numbers, which have no fixed range")
    image.load()
    image.info.pop("transparency", None)  # it is dropped anyway, and Pillow would warn
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))
