"""What transforms make of each value of a pixel. The real ones are asked, for their rounding."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch.utils.data import default_collate

from batchloom import _core
from batchloom._arrays.keepalive import ChangeCheck
from batchloom.torch._recognise.recognition import Recognition
from batchloom.torch._recognise.spec import Unsupported

_LEVELS = 256


class PaletteMaker:
    """An image of one row, which holds each byte in turn and then each fill of a tensor."""

    def __init__(self, channels: int) -> None:
        ramp = np.arange(_LEVELS, dtype=np.uint8)[None]
        self._image: Any = Image.fromarray(ramp if channels == 1 else np.dstack([ramp] * channels))
        self._fills = 0

    @property
    def is_tensor(self) -> bool:
        """Whether the image is a tensor by now, and no longer Pillow's."""
        return torch.is_tensor(self._image)

    @property
    def dtype(self) -> torch.dtype:
        dtype: torch.dtype = self._image.dtype
        return dtype

    def apply(self, transform: Callable[[Any], Any]) -> None:
        """`transform` must treat each pixel alike."""
        before, after = self._image, transform(self._image)
        self._image = after
        if not torch.is_tensor(before):
            return
        if after.shape != before.shape or after.requires_grad:
            raise Unsupported("changes the number of channels, or needs gradients")
        # Torch takes other integers through float32 to pad them, which changes some.
        if not after.dtype.is_floating_point and (before.dtype, after.dtype) != (torch.uint8,) * 2:
            raise Unsupported(f"converts to {after.dtype}")

    def add_fill(self, pad_on_the_right: Callable[[Any], Any]) -> int | list[int]:
        """Returns a fill's three levels or, once the image is a tensor, the number of its item."""
        padded = pad_on_the_right(self._image)
        if not self.is_tensor:
            return list(np.resize(np.asarray(padded)[0, -1], 3).tolist())
        self._image = padded
        self._fills += 1
        return self._fills - 1

    def items(self, recognition: Recognition) -> _core.Palette:
        """The items by channel and entry, as C++ takes them."""
        image = self._image
        if not self.is_tensor:
            raise Unsupported("no transform turns the images into tensors")
        if type(image) is not torch.Tensor:
            if type(default_collate([image])) is not torch.Tensor:
                raise Unsupported("tv_tensors.set_return_type() is in force")
            recognition.checks.append(ChangeCheck.of(lambda: type(image.view_as(image))))
        plain = torch.empty(len(image), _LEVELS + self._fills, 1, dtype=image.dtype)
        plain[..., 0] = image.as_subclass(torch.Tensor)[:, 0]
        return _core.Palette(
            plain.view(torch.uint8).numpy().view(f"u{image.dtype.itemsize}")[..., 0]
        )
