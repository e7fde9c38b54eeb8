"""The dataset of pytorch-widedeep's early trainer. Wrap it in `batchloom.torch.DataLoader`."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch.utils.data import Dataset, default_collate

from batchloom._util.checks import choice, mapping
from batchloom.columns import Sparse
from batchloom.torch._internal import MappedColumn

__all__ = ["WideDeepLoader"]

_DEEP_INPUTS = ("deep_dense", "deep_text", "deep_img")


class WideDeepLoader(Dataset[Any]):
    """Samples of `((wide, deep_dense?, deep_text?, deep_img?), target)`, or just the inputs.

    Args:
        data: Arrays by those names. `wide` may be a SciPy sparse matrix.
        transform: Applied to each image, after it is divided by 255 as float32.
        mode: "train", or "test" for no target.

    Example:
        >>> from batchloom.compat.widedeep import WideDeepLoader
        >>> from batchloom.torch import DataLoader
        >>> data = {"wide": np.eye(4), "deep_dense": np.ones((4, 2)), "target": np.arange(4)}
        >>> (wide, deep), target = next(iter(DataLoader(WideDeepLoader(data), batch_size=3)))
        >>> wide.shape, deep.shape, target
        (torch.Size([3, 4]), torch.Size([3, 2]), tensor([0, 1, 2]))
    """

    X_deep_img: Any

    def __init__(
        self,
        data: Mapping[str, Any],
        transform: Callable[[Any], Any] | None = None,
        mode: str = "train",
    ) -> None:
        self.mode = choice("mode", mode, ["train", "test"])
        self.input_types = list(mapping("data", data).keys())
        self.transform = transform
        required = ["wide", "target"] if self.mode == "train" else ["wide"]
        for name in required:
            if name not in self.input_types:
                raise ValueError(
                    f"data needs {name!r} in mode {mode!r}, but has {self.input_types}"
                )
        self.X_wide = data["wide"].tocsr() if _is_sparse(data["wide"]) else data["wide"]
        self.Y: Any = data["target"] if self.mode == "train" else None
        self._deep = [name for name in _DEEP_INPUTS if name in self.input_types]
        for name in self._deep:
            setattr(self, f"X_{name}", data[name])
        for name in self._deep + required[1:]:
            if len(data[name]) != len(self):
                raise ValueError(
                    f"{name!r} has {len(data[name]):,} rows, but 'wide' has {len(self):,}"
                )

    def __len__(self) -> int:
        """The number of samples."""
        return int(self.X_wide.shape[0]) if _is_sparse(self.X_wide) else len(self.X_wide)

    def __getitem__(self, idx: int) -> Any:
        """One sample, as NumPy's values."""
        inputs = [self.X_wide[[idx]].toarray()[0] if _is_sparse(self.X_wide) else self.X_wide[idx]]
        inputs += [getattr(self, f"X_{name}")[idx] for name in self._deep]
        if "deep_img" in self._deep:
            image = _scaled(inputs[-1])
            inputs[-1] = image if self.transform is None else self.transform(image)
        return (tuple(inputs), self.Y[idx]) if self.mode == "train" else tuple(inputs)

    def __batchloom_columns__(self) -> Any:
        """The whole arrays, nested as a sample is, for the drop-in's fast path."""
        inputs = [self.X_wide, *(getattr(self, f"X_{name}") for name in self._deep)]
        if any(isinstance(column, (list, tuple, dict)) for column in [*inputs, self.Y]):
            return None  # which would read as a nesting of columns
        if _is_sparse(self.X_wide):
            if self.X_wide.format != "csr" or self.X_wide.dtype.char in "gG":
                return None  # replaced since, or of long doubles
            inputs[0] = Sparse(self.X_wide, dense=True)
        if "deep_img" in self._deep:
            inputs[-1] = MappedColumn(inputs[-1], self._finish_images)
        return (inputs, self.Y) if self.mode == "train" else inputs

    def _finish_images(self, images: torch.Tensor) -> Any:
        scaled = _scaled(images.numpy())
        if self.transform is None:
            return torch.from_numpy(scaled)
        return default_collate([self.transform(image) for image in scaled])


def _is_sparse(matrix: object) -> bool:
    return hasattr(matrix, "tocsr")


def _scaled(pixels: Any) -> Any:
    return np.true_divide(pixels, 255).astype(np.float32)
