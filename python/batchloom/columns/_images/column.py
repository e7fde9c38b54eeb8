import os
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike, NDArray

from batchloom import _core
from batchloom._arrays import borrow
from batchloom._arrays.borrowed import BorrowedArray
from batchloom._arrays.dtype import DType
from batchloom._arrays.keepalive import KeepAlive
from batchloom._schema.fields import BuildContext, Field, Kernel
from batchloom._util.checks import choice, flag, integer, naming
from batchloom.columns._column import Column, Stored
from batchloom.columns._images.folder import scan_folder
from batchloom.columns._images.pillow import decode_files

_MAX_SIDE = 2**16
_MAX_CHANNELS = 16


class Images(Column):
    """Crops of one size, normalised and channels first.

    A float32 pixel is `(value / 255 - mean) / std`, bit for bit as torchvision computes it.

    Args:
        source: Paths of files, which are read as RGB, or a uint8 array of shape (images, height,
            width, channels) or (images, height, width).
        size: Of the crop: a side, or (height, width). A smaller image is padded with black.
        crop: Where the crop lies. Random crops and flips follow the loader's seed and epoch.
        flip: Whether to mirror half of the crops.
        mean, std: One number, or one for each channel.
        dtype: float32, or uint8 for the pixels as they are.
        exif: Whether to turn an image as its EXIF data says.
        max_pixels: A file with more is refused before any memory is taken for it.

    Attributes:
        classes, labels: After `from_folder`, the names of the classes and each image's class.
    """

    __slots__ = ("_channels", "_options", "_source")
    _KIND = "images"

    classes: list[str]
    labels: NDArray[np.int64]

    def __init__(
        self,
        source: Any,
        *,
        size: int | tuple[int, int],
        crop: Literal["center", "random"] = "center",
        flip: bool = False,
        mean: float | Sequence[float] | None = None,
        std: float | Sequence[float] | None = None,
        dtype: DTypeLike = "float32",
        exif: bool = False,
        max_pixels: int = 2**27,
    ) -> None:
        self._source = _as_source(source)
        channels = self._source.shape[3] if isinstance(self._source, BorrowedArray) else 3
        output = choice("dtype", np.dtype(dtype).name, ["float32", "uint8"])
        if output == "uint8" and not (mean is None and std is None):
            raise ValueError("mean and std need dtype float32")
        self._options: dict[str, Any] = {
            "size": _checked_size(size),
            "crop": choice("crop", crop, ["center", "random"]),
            "flip": flag("flip", flip),
            "mean": _per_channel("mean", mean, channels),
            "std": _per_channel("std", std, channels),
            "dtype": output,
            "exif": flag("exif", exif),
            "max_pixels": integer("max_pixels", max_pixels, minimum=1),
        }
        if 0 in (self._options["std"] or ()):
            raise ValueError(f"std must not be zero, but is {std}")
        self._channels = channels

    @classmethod
    def from_folder(cls, path: str | os.PathLike[str], **options: Any) -> "Images":
        """A folder with a subfolder for each class, in the order of torchvision's `ImageFolder`.

        Hidden files and folders are left out. The options are those of `Images`.
        """
        found = scan_folder(os.path.expanduser(path))  # noqa: PTH111
        images = cls([file for files in found.values() for file in files], **options)
        images.classes = list(found)
        images.labels = np.repeat(np.arange(len(found)), [len(files) for files in found.values()])
        return images

    @property
    def paths(self) -> list[str]:
        """Of the files, if the source is files."""
        return [] if isinstance(self._source, BorrowedArray) else list(self._source)

    def __len__(self) -> int:
        return len(self._source)

    def __repr__(self) -> str:
        source = (
            repr(self._source)
            if isinstance(self._source, BorrowedArray)
            else f"{len(self):,} files"
        )
        return f"Images({source}, size={self._options['size']})"

    def _traits(self) -> dict[str, object]:
        return {"number of channels": self._channels, **self._options}

    def _kernels(self, name: str, chunks: Sequence["Images"], ragged_before: int) -> list[Kernel]:
        options = self._options
        normalised = self._channels if options["dtype"] == "float32" else 0
        decoding = {"max_pixels": options["max_pixels"], "exif": options["exif"]}

        def build(context: BuildContext) -> _core.Kernel:
            return _core.Images(
                [chunk._native_source(context.alive) for chunk in chunks],
                shape=(self._channels, *options["size"]),
                random=options["crop"] == "random",
                flip=options["flip"],
                means=options["mean"] or [0.0] * normalised,
                deviations=options["std"] or [1.0] * normalised,
                stream=0,
                max_pixels=options["max_pixels"],
                apply_exif=options["exif"],
                decode=partial(decode_files, threads=context.threads, **decoding),
            )

        return [Kernel([Field(name, DType(np.dtype(options["dtype"])), 4)], build)]

    def _native_source(self, alive: KeepAlive) -> _core.ArrayView | _core.ImageFiles:
        if isinstance(self._source, BorrowedArray):
            return self._source.view(alive)
        return _core.ImageFiles([os.fsencode(path) for path in self._source])

    def _state(self) -> dict[str, Any]:
        return {"source": self._source, **self._options}

    def _restore(self, values: dict[str, Any]) -> None:
        Images.__init__(self, **values)

    def _upgrade(self, fields: dict[str, Any]) -> dict[str, Any]:
        del fields["_channels"]
        source = fields.pop("_source")
        return {"source": getattr(source, "values", source), **fields.pop("_options")}

    def _to_stored(self) -> Stored:
        if not isinstance(self._source, BorrowedArray):
            raise TypeError(f"{self!r} is on disk already; save holds arrays, not other files")
        return Stored(self._KIND, self._options, {"values": self._source})

    @classmethod
    def _from_stored(cls, options: dict[str, Any], arrays: dict[str, Any]) -> "Images":
        return cls(arrays["values"], **options)


def _as_source(given: Any) -> BorrowedArray | list[str]:
    if isinstance(given, (str, bytes, os.PathLike)) or not isinstance(given, Iterable):
        raise TypeError(
            f"source must be a list of files or an array, not {given!r}; "
            "for a folder, use Images.from_folder"
        )
    if getattr(given, "ndim", 1) == 1:
        given = list(given)
        if all(isinstance(item, (str, bytes, os.PathLike)) for item in given):
            return [_checked_path(item) for item in given]
    with naming("source"):
        source = borrow(given)
        if source.dtype != DType(np.dtype(np.uint8)):
            raise TypeError(f"an array of images must be uint8, not {source.dtype}")
        if len(source.shape) == 3:
            source = borrow(source.values[..., None])
        if len(source.shape) != 4 or 0 in source.shape[1:] or source.shape[3] > _MAX_CHANNELS:
            raise ValueError(
                f"the shape must be (images, height, width, at most {_MAX_CHANNELS} channels), "
                f"not {source.shape}; if channels come first, pass a transposed view"
            )
    return source


def _checked_path(item: Any) -> str:
    path = os.fsdecode(item)
    if "\0" in path:
        raise ValueError(f"the path {path!r} holds a null character")
    return path


def _checked_size(size: Any) -> tuple[int, ...]:
    sides = size if isinstance(size, (tuple, list)) else (size, size)
    if len(sides) != 2:
        raise ValueError(f"size must be a number or (height, width), not {size!r}")
    return tuple(integer("size", side, minimum=1, maximum=_MAX_SIDE) for side in sides)


def _per_channel(name: str, given: Any, channels: int) -> list[float] | None:
    if given is None:
        return None
    try:
        with naming(name), np.errstate(over="ignore"):
            values = np.asarray(given, np.float32).ravel()
    except OverflowError:
        values = np.full(1, np.inf, np.float32)
    if len(values) not in (1, channels) or not np.isfinite(values).all():
        raise ValueError(f"{name} must be one finite number, or {channels}, not {given!r}")
    return [float(value) for value in np.broadcast_to(values, channels)]
