"""What a user may give as the source of `Images`."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from batchloom._arrays import borrow
from batchloom._arrays.borrowed import BorrowedArray
from batchloom._arrays.dtype import DType
from batchloom._listing.shards import Members, Shards
from batchloom.columns._encoded.chunks import Encoded
from batchloom.columns._encoded.sources import files_in, tar_members

_MAX_CHANNELS = 16


class ImageSource(NamedTuple):
    """An array of pixels, or else chunks of encoded images."""

    pixels: BorrowedArray | None = None
    encoded: tuple[Encoded, ...] = ()
    labels: NDArray[np.int64] | None = None


def as_source(given: Any) -> ImageSource:
    if isinstance(given, ImageSource):
        return given
    found = files_in(given, "use Images.from_folder")
    if isinstance(found, Shards):
        return in_tars(found.images(), found.labels())
    return ImageSource(encoded=found) if type(found) is tuple else ImageSource(_as_pixels(found))


def in_tars(members: list[Members], labels: NDArray[np.int64] | None = None) -> ImageSource:
    return ImageSource(encoded=tar_members(members), labels=labels)


def _as_pixels(given: Any) -> BorrowedArray:
    pixels = borrow(given)
    if pixels.dtype != DType(np.dtype(np.uint8)):
        raise TypeError(f"an array of images must be uint8, not {pixels.dtype}")
    if len(pixels.shape) == 3:
        pixels = borrow(pixels.values[..., None])
    if len(pixels.shape) != 4 or 0 in pixels.shape[1:] or pixels.shape[3] > _MAX_CHANNELS:
        raise ValueError(
            f"the shape must be (images, height, width, at most {_MAX_CHANNELS} channels), "
            f"not {pixels.shape}; if channels come first, pass a transposed view"
        )
    return pixels
