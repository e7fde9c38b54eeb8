"""Decoding with Pillow the images that the native decoder leaves."""

import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from batchloom._util.optional import require
from batchloom.columns._encoded.attempts import attempt

# Of shape (height, width, channels), and whether they are indices into a palette.
Decoded = tuple[NDArray[Any], bool]

_TIFF_BITS_PER_SAMPLE = 258


class PillowDecoder(NamedTuple):
    """A source is a path, or an image's bytes. `damage` is the JPEG library's complaint, if any."""

    mode: str
    max_pixels: int
    exif: bool

    def try_decode(self, source: str | bytes, damage: str) -> Decoded | None:
        """For the loader's threads. If it fails, `decode` is called when the batch is asked for."""
        return attempt(self.decode, source, damage, "an image")

    def decode(self, source: str | bytes, damage: str, name: str) -> Decoded:
        lenient = getattr(sys.modules.get("PIL.ImageFile"), "LOAD_TRUNCATED_IMAGES", False)
        if damage and not lenient:
            raise OSError(f"cannot read {name}: {damage}")
        with opened(source, name) as image:
            if image.width * image.height > self.max_pixels:
                raise ValueError(
                    f"{image.width} by {image.height} is over max_pixels={self.max_pixels:,}"
                )
            white = _white_level(image)
            image.load()
            turn = require("PIL.ImageOps", "exif", "images").exif_transpose if self.exif else None
            upright = turn(image) if turn else image
            if self.mode == "raw":
                return np.atleast_3d(_own_values(upright)), upright.mode in ("1", "P", "PA")
            return np.atleast_3d(_as_8_bits(upright, self.mode, white)), False


@contextmanager
def opened(source: str | bytes, name: str) -> Iterator[Any]:
    """An image of Pillow's. Whatever goes wrong with it becomes an OSError with its name."""
    pillow = require("PIL.Image", f"decoding {name}", "images")
    try:
        with pillow.open(io.BytesIO(source) if isinstance(source, bytes) else source) as image:
            yield image
    except MemoryError:
        raise
    except pillow.UnidentifiedImageError as error:
        raise OSError(f"cannot read {name}: it is damaged, or not an image") from error
    except Exception as error:  # Pillow's decoders raise errors of many types
        kind = type(error) if isinstance(error, OSError) and error.errno else OSError
        reason = getattr(error, "strerror", None) or error
        raise kind(f"cannot read {name}: {reason!s:.200}") from error


def _white_level(image: Any) -> int | None:
    """The level that stands for white, in a grey file of more than 8 bits."""
    if not image.mode.startswith("I"):
        return None
    # Pillow opens some 16-bit files in its 32-bit mode, but only a TIFF can fill that.
    bits = max(image.tag_v2.get(_TIFF_BITS_PER_SAMPLE, [16])) if image.format == "TIFF" else 16
    return 255 if bits > 16 else (1 << bits) - 1


def _own_values(image: Any) -> NDArray[Any]:
    values = np.asarray(image)
    if values.dtype == bool:
        return np.minimum(values.view(np.uint8), 1)  # Pillow stores true as 255
    return values.astype(values.dtype.newbyteorder("="), copy=False)


def _as_8_bits(image: Any, mode: str, white: int | None) -> NDArray[np.uint8]:
    if white is not None:  # Pillow's own conversion would clip the levels
        levels = np.asarray(image)
        if levels.min() < 0 or levels.max() > white:
            raise ValueError(
                f"its levels run from {levels.min():,} to {levels.max():,}, and only 0 to "
                f"{white:,} are shades of grey; use mode='raw'"
            )
        grey = np.rint(levels / (white / 255)).astype(np.uint8)
        return np.broadcast_to(grey[:, :, None], (*grey.shape, len(mode)))
    if image.mode == "F":
        raise ValueError("its pixels are floats, which have no fixed range; use mode='raw'")
    image.info.pop("transparency", None)  # it is dropped anyway, and Pillow would warn
    return np.asarray(image if image.mode == mode else image.convert(mode))
