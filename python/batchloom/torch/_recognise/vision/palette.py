"""What transforms make of each value of a pixel. The real ones are asked, for their rounding."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch.utils.data import default_collate

from batchloom._arrays.keepalive import ChangeCheck
from batchloom.torch._recognise.recognition import Recognition
from batchloom.torch._recognise.spec import Unsupported

_LEVELS = 256


class Palette:
    """An image of one row, which holds each byte in turn and then each fill."""

    def __init__(self, channels: int) -> None:
        ramp = np.arange(_LEVELS, dtype=np.uint8)[None]
        self._image: Any = Image.fromarray(ramp if channels == 1 else np.dstack([ramp] * channels))
        self._plain = self._image  # as it last was in Pillow
        self._fills = 0

    @property
    def is_tensor(self) -> bool:
        """Or else it is still a Pillow image."""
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
            self._plain = before
            return
        if after.shape != before.shape or after.requires_grad:
            raise Unsupported("changes the number of channels, or needs gradients")
        # Torch takes other integers through float32 to pad them, which changes some.
        if not after.dtype.is_floating_point and (before.dtype, after.dtype) != (torch.uint8,) * 2:
            raise Unsupported(f"converts to {after.dtype}")

    def add_fill(self, pad_on_the_right: Callable[[Any], Any]) -> int:
        """Returns its number."""
        self._image = pad_on_the_right(self._image)
        self._fills += 1
        return self._fills - 1

    def plain_fills(self) -> NDArray[np.uint8]:
        """By fill and channel, the bytes of those that came before the image was a tensor."""
        return np.array(self._plain)[0, _LEVELS:]

    def items(self, recognition: Recognition) -> NDArray[np.uint8]:
        """By channel, entry and byte."""
        image = self._image
        if not self.is_tensor:
            raise Unsupported("no transform turns the images into tensors")
        if type(image) is not torch.Tensor:
            if type(default_collate([image])) is not torch.Tensor:
                raise Unsupported("tv_tensors.set_return_type() is in force")
            recognition.checks.append(ChangeCheck.of(lambda: type(image.view_as(image))))
        plain = torch.empty(len(image), _LEVELS + self._fills, 1, dtype=image.dtype)
        plain[..., 0] = image.as_subclass(torch.Tensor)[:, 0]
        return plain.view(torch.uint8).numpy()
