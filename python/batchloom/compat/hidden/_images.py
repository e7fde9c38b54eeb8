from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch.nn import functional

from batchloom._util.optional import require

_BORDER = 2


def image_to_tensor(image: ArrayLike) -> torch.Tensor:
    """One uint8 image or a batch, channels last, as a float batch in [-1, 1], channels first."""
    pixels = torch.from_numpy(np.array(image, np.float32))
    if pixels.ndim not in (3, 4):
        raise ValueError(f"expected ([batch,] height, width, channels), not {tuple(pixels.shape)}")
    return pixels.reshape(-1, *pixels.shape[-3:]).movedim(3, 1) / 127.5 - 1


def tensor_to_image(tensor: torch.Tensor) -> NDArray[np.uint8]:
    """The inverse of `image_to_tensor`."""
    levels = (tensor.detach().float().movedim(1, 3) + 1) * 127.5
    return levels.round().clamp(0, 255).byte().cpu().numpy()


def save_images(
    original_images: torch.Tensor,
    watermarked_images: torch.Tensor,
    epoch: int,
    folder: str,
    resize_to: Any = None,
) -> None:
    """Writes `epoch-<n>.png`: a row of originals above a row of watermarked images."""
    rows = []
    for batch in (original_images, watermarked_images):
        images = batch.detach().float().cpu()
        if resize_to is not None:
            images = functional.interpolate(images, size=resize_to)
        bordered = functional.pad(images.expand(-1, 3, -1, -1), (_BORDER, 0, _BORDER, 0), value=-1)
        rows.append(torch.cat(list(bordered), dim=2))
    sheet = functional.pad(torch.cat(rows, dim=1), (0, _BORDER, 0, _BORDER), value=-1)
    pillow = require("PIL.Image", "save_images", "images")
    pillow.fromarray(tensor_to_image(sheet[None])[0]).save(Path(folder, f"epoch-{epoch}.png"))
