"""Finding image files, and decoding with Pillow those that the native decoder leaves."""

import os
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from batchloom._optional import require
from batchloom._threads import available_threads

_EXTENSIONS = (".jpg", ".jpeg", ".png", ".ppm", ".bmp", ".pgm", ".tif", ".tiff", ".webp")


def scan_folder(root: str) -> dict[str, list[str]]:
    """The images of each class, in the order of torchvision's ImageFolder, less hidden ones."""
    with os.scandir(root) as entries:
        classes = sorted(entry.name for entry in entries if entry.is_dir() and _visible(entry.name))
    if not classes:
        raise FileNotFoundError(f"{root} has no folders; it needs one for each class")
    found = {name: _images_under(os.path.join(root, name)) for name in classes}  # noqa: PTH118
    for name, paths in found.items():
        if not paths:
            raise FileNotFoundError(
                f"the class folder {name!r} in {root} has no {' '.join(_EXTENSIONS)} file"
            )
    return found


def _visible(name: str) -> bool:
    return not name.startswith(".")


def _images_under(top: str) -> list[str]:
    def fail(error: OSError) -> None:
        raise error

    listing = {}
    for folder, subfolders, files in os.walk(top, onerror=fail, followlinks=True):
        subfolders[:] = filter(_visible, subfolders)
        listing[folder] = [name for name in files if name.lower().endswith(_EXTENSIONS)]
    return [
        os.path.join(folder, name)  # noqa: PTH118
        for folder in sorted(listing)
        for name in sorted(filter(_visible, listing[folder]))
    ]


def decode_files(paths: list[bytes], *, max_pixels: int, exif: bool) -> Iterator[NDArray[np.uint8]]:
    """Whole RGB images. Pillow releases the GIL while it decodes, so threads pay."""
    from concurrent.futures import ThreadPoolExecutor  # slow to import

    decode = partial(_decode, max_pixels=max_pixels, exif=exif)
    names = list(map(os.fsdecode, paths))
    with ThreadPoolExecutor(min(len(names), available_threads())) as pool:
        try:
            images = pool.map(decode, names) if len(names) > 1 else map(decode, names)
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
