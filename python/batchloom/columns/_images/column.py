import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, SupportsIndex

import numpy as np
from numpy.typing import NDArray

from batchloom import _core
from batchloom._arrays import borrow
from batchloom._arrays.keepalive import KeepAlive
from batchloom._listing.folder import scan_folder
from batchloom._schema.description import Description
from batchloom._schema.fields import BuildContext, Kernel
from batchloom._util.checks import choice, naming
from batchloom.augment import Step
from batchloom.columns._column import Column, checked_row
from batchloom.columns._copy_rows import Rows
from batchloom.columns._encoded.chunks import from_state, paths_in
from batchloom.columns._images import saving
from batchloom.columns._images.headers import first_headers
from batchloom.columns._images.options import (
    DECODING,
    RATIO,
    SCALE,
    checked_options,
    resize_of,
    resized,
)
from batchloom.columns._images.pillow import PillowDecoder
from batchloom.columns._images.sources import ImageSource, as_source
from batchloom.columns._images.views import fields_of, native_view, views_of


class Images(Column):
    """Images that are resized, padded, cropped, flipped, augmented and normalised, in that order.

    Resized pixels equal Pillow 13's. A float32 pixel is `(value / 255 - mean) / std`, bit for bit
    as torchvision computes it.

    Args:
        source: Paths of image files or of uncompressed tar shards; encoded images as a list of
            bytes or a `Ragged`; a column of bytes or paths from Arrow, `Objects` or `load`; a uint8
            array of shape (images, height, width, channels) or (images, height, width); or other
            `Images`, whose options are ignored.
        size: Of the crop: a side, or (height, width). A smaller image is padded.
        crop: Where the crop lies. "random_resized" resizes a box of random area and shape. Random
            crops and flips follow the loader's seed and epoch.
        flip: Whether to mirror half of the crops.
        mean: What to subtract from each pixel: one number, or one for each channel.
        std: What to divide each pixel by after that, given in the same way.
        dtype: float32, float16 or bfloat16; or uint8, uint16, int32 or int64 for the values as
            they are.
        exif: Whether to turn an image as its EXIF data says.
        max_pixels: An image that has more, encoded or once resized, is refused before any memory
            is taken for it.
        resize: The length of the shorter side, or (height, width). With "fill" it follows `size`.
        padding: Pixels to add on every side, so that a random crop has room to move.
        scale: For "random_resized", the range of the box's share of the image's area.
        ratio: For "random_resized", the range of the box's width over its height.
        interpolation: Of any resize or warp. A mask that is resized needs "nearest".
        mode: "RGB", "L" for grey, or "raw" for a file's own channels and values, such as palette
            indices and 16-bit levels. Raw values are not divided by 255. The other two modes give
            a palette's colours, and scale 12 or 16 bits to 8 bits.
        channels_last: Whether a batch is (images, height, width, channels).
        view: Columns with the same view make the same random draws, as an image and its mask must.
        cache_bytes: How much memory each loader may keep decoded images in.
        fill: The level from 0 to 255, or the three, of padding and of what a warp brings in.
        augment: Steps of `bl.augment`, which each crop takes in turn. With mode "raw" they only
            move whole pixels, so a mask can be given its image's steps.
        matrix: Whether to add the key `<name>_matrix`, of float32 and shape (images, 3, 3). Each
            maps a point (x, y, 1) of the stored image to its place in the crop.
        views: How many crops to make from one decoding, or for each a dict of the options in which
            it differs. Their keys are `<name>_0`, `<name>_1` and so on, and view n draws as a
            column does whose `view` is greater by n.

    Attributes:
        classes: After `from_folder`, the names of the classes.
        labels: After `from_folder`, or from the `.cls` files of tar shards, each image's class.

    Example:
        >>> pixels = np.zeros((5, 48, 64, 3), np.uint8)
        >>> images = bl.Images(pixels, size=32, crop="random_resized", flip=True)
        >>> batch = next(iter(bl.Loader({"image": images}, bl.Shuffled(4))))
        >>> batch["image"].shape, batch["image"].dtype
        ((4, 3, 32, 32), dtype('float32'))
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
        crop: Literal["center", "random", "random_resized"] = "center",
        flip: bool = False,
        mean: float | Sequence[float] | None = None,
        std: float | Sequence[float] | None = None,
        dtype: Any = "float32",
        exif: bool = False,
        max_pixels: int = 2**27,
        resize: int | tuple[int, int] | Literal["fill"] | None = None,
        padding: int = 0,
        scale: tuple[float, float] = SCALE,
        ratio: tuple[float, float] = RATIO,
        interpolation: Literal["bilinear", "bicubic", "nearest", "lanczos", "box"] = "bilinear",
        mode: Literal["RGB", "L", "raw"] = "RGB",
        channels_last: bool = False,
        view: int = 0,
        cache_bytes: int = 0,
        fill: int | tuple[int, int, int] = 0,
        augment: Step | Sequence[Step | Mapping[str, Any]] | None = None,
        matrix: bool = False,
        views: int | Sequence[Mapping[str, Any]] | None = None,
    ) -> None:
        given = locals()
        self._configure(source, {name: given[name] for name in _DEFAULTS.keys() | {"size"}})
        if self._source.labels is not None:
            self.labels = self._source.labels
        self._warn_if_stuck()

    @classmethod
    def from_folder(cls, path: str | os.PathLike[str], **options: Any) -> "Images":
        """A folder with a subfolder for each class, in the order of torchvision's `ImageFolder`.

        Hidden files and folders are left out.

        Args:
            path: The folder. A class's images may lie at any depth below its subfolder.
            **options: Those of `Images`, of which `size` is required.

        Example:
            >>> from pathlib import Path
            >>> from PIL import Image
            >>> for name in ("cat", "dog"):
            ...     Path("pets", name).mkdir(parents=True)
            ...     Image.new("RGB", (64, 48)).save(f"pets/{name}/0.png")
            >>> images = bl.Images.from_folder("pets", size=32)
            >>> images.classes, images.labels.tolist()
            (['cat', 'dog'], [0, 1])
        """
        found = scan_folder(os.path.expanduser(path))  # noqa: PTH111
        images = cls([file for files in found.values() for file in files], **options)
        images.classes = list(found)
        images.labels = np.repeat(np.arange(len(found)), [len(files) for files in found.values()])
        return images

    @property
    def paths(self) -> list[str]:
        """The path of each image, if the source is files."""
        return paths_in(self._source.encoded)

    def __len__(self) -> int:
        pixels = self._source.pixels
        return sum(map(len, self._source.encoded)) if pixels is None else len(pixels)

    def __getitem__(self, row: SupportsIndex) -> Any:
        """One image as it is stored: its pixels, its path or its file's bytes."""
        number = checked_row(row, self)
        if self._source.pixels is not None:
            return self._source.pixels.rows(number)
        for chunk in self._source.encoded:
            if number < len(chunk):
                break
            number -= len(chunk)
        return chunk.read(number)

    def __repr__(self) -> str:
        pixels = self._source.pixels
        source = f"{len(self):,} files" if pixels is None else repr(pixels)
        return f"Images({source}, size={self._options['size']})"

    def replace(self, **options: Any) -> "Images":
        """A column over the same images, with these options changed."""
        column = super().replace(**options)
        if options.keys() & {"size", "crop", "resize", "padding", "views"}:
            column._warn_if_stuck()
        return column

    def _configure(self, source: Any, options: dict[str, Any]) -> None:
        if unknown := options.keys() - _DEFAULTS.keys() - {"size"}:
            raise TypeError(f"Images has no option {min(unknown)!r}")
        options = {**_DEFAULTS, **options}
        options["mode"] = choice("mode", options["mode"], ["RGB", "L", "raw"])
        with naming("source"):
            self._source: ImageSource = as_source(
                source._source if isinstance(source, Images) else source
            )
        self._channels: int = _channels_of(self._source, options["mode"])
        self._options: dict[str, Any] = checked_options(options, self._channels)
        for view in views_of(self._options).values():
            native_view(view, self._channels)  # so that what does not suit is refused now

    def _warn_if_stuck(self) -> None:
        for view in views_of(self._options).values():
            if view["crop"] == "random" and not view["padding"] and self._all_fit(view):
                warnings.warn(
                    f"crop='random' cannot move, since the images are of size {view['size']} too; "
                    "give it room, as with padding=4, or use crop='center'",
                    stacklevel=3,
                )
                return

    def _all_fit(self, view: dict[str, Any]) -> bool:
        """Whether the first images, once resized, have just the size of the view's crop."""
        pixels = self._source.pixels
        found = (header.size for header in first_headers(self._source.encoded))
        sizes: Any = found if pixels is None else [pixels.shape[1:3]]
        try:
            return len(self) > 0 and all(resized(s, resize_of(view)) == view["size"] for s in sizes)
        except (OSError, ImportError):  # a batch will say what is wrong, if anything is
            return False

    def _traits(self) -> dict[str, object]:
        return {"number of channels": self._channels, **self._options}

    def _kernels(self, name: str, chunks: Sequence["Images"], ragged_before: int) -> list[Kernel]:
        options, column = self._options, f"column {name!r}"
        views = views_of(options)
        decoding = {key: options[key] for key in DECODING}

        def build(context: BuildContext) -> _core.Kernel:
            sources = [each for chunk in chunks for each in chunk._native(column, context.alive)]
            decoder = PillowDecoder(options["mode"], options["max_pixels"], options["exif"])
            reader = _core.ImageReader(column, sources, decoder, **decoding)
            return _core.Images(reader, [native_view(v, self._channels) for v in views.values()])

        fields = [each for ending, view in views.items() for each in fields_of(name + ending, view)]
        return [Kernel(fields, build)]

    def _native(self, column: str, alive: KeepAlive) -> list[_core.ArrayView | _core.ByteSource]:
        if self._source.pixels is not None:
            return [self._source.pixels.view(alive)]
        return [run.native(column, alive) for run in self._source.encoded]

    def _describe(self) -> Description:
        if self._source.pixels is not None:
            return Description(self._KIND, self._options, {"values": self._source.pixels})
        chunks = {number: chunk.state() for number, chunk in enumerate(self._source.encoded)}
        shards = (chunk.shard() for chunk in self._source.encoded)
        return Description(self._KIND, self._options, {"chunks": chunks}, shards=shards)

    def _restore(self, options: dict[str, Any], arrays: dict[str, Any]) -> None:
        if "chunks" in arrays:
            source = ImageSource(
                encoded=tuple(from_state(**each) for each in arrays["chunks"].values())
            )
        elif "offsets" in arrays:
            source = ImageSource(encoded=(saving.from_arrays(arrays),))
        else:
            source = as_source(borrow(arrays["values"]).values)
        self._configure(source, options)

    def _saved(self, rows: Rows) -> Iterator[Description]:
        if self._source.pixels is not None:
            return super()._saved(rows)
        saved = saving.to_arrays(self._source.encoded, rows, self._options["max_pixels"])
        return (Description(self._KIND, self._options, arrays, saving.CUT_BY) for arrays in saved)


Images.__module__ = "batchloom"  # as pickles name it
_DEFAULTS = Images.__init__.__kwdefaults__ or {}


def _channels_of(source: ImageSource, mode: str) -> int:
    if source.pixels is not None:
        channels = source.pixels.shape[3]
        if mode == "L" and channels not in (1, 3, 4):
            raise ValueError(f"mode='L' needs 1, 3 or 4 channels, but the array has {channels}")
        return 1 if mode == "L" else channels
    if mode == "raw":
        return next((header.channels for header in first_headers(source.encoded)), 1)
    return len(mode)
