"""torchvision's blur: its weights, and whether torch adds it up as C++ does."""

import sys
from functools import lru_cache

import numpy as np
import torch
from torch.backends import mkldnn

from batchloom.torch._collate import has_a_mode
from batchloom.torch._fused.trials import is_on_trial

V1, V2 = 0, 1  # torchvision's two dialects, as C++ numbers them

_WEIGHT_MODULES = {
    V1: "torchvision.transforms._functional_tensor",
    V2: "torchvision.transforms.v2.functional._misc",
}
_CPU = torch.device("cpu")
_SIDE = 12  # of the trial's result
_SMALL_KERNEL = 3  # with a side of no more, torch blurs small grey images without oneDNN


def blur_weights(count: int, sigma: float, dialect: int) -> list[float]:
    """Torchvision's own weights for one axis, which v1 and v2 round differently."""
    make = sys.modules[_WEIGHT_MODULES[dialect]]._get_gaussian_kernel1d
    # Older releases of v1 take neither a dtype nor a device.
    return list(make(*(count, sigma, torch.float32, _CPU)[: make.__code__.co_argcount]).tolist())


def sums_in_order(channels: int, kernel_size: tuple[int, int]) -> bool:
    """Whether each sum is one chain of fused multiply-adds, row by row.

    That rests on the CPU and on flags.
    """
    if (has_a_mode() and not is_on_trial()) or (
        channels == 1 and min(kernel_size) <= _SMALL_KERNEL
    ):
        return False
    # torch 2.1 has neither this precision nor an argument for the device.
    precision = getattr(getattr(mkldnn, "conv", None), "fp32_precision", None)
    autocast = torch._C._is_any_autocast_enabled()
    return _agrees(channels, kernel_size, (mkldnn.enabled, precision, autocast and _autocasts()))


def _autocasts() -> bool:
    ones = torch.ones(1, 1, dtype=torch.float32)
    return (ones @ ones).dtype is not torch.float32


@lru_cache(maxsize=64)
def _agrees(channels: int, kernel_size: tuple[int, int], settings: object) -> bool:
    """Compares the sums as floats, since bytes would hide all but one difference in 50,000."""
    columns, rows = kernel_size
    random = np.random.default_rng(0)
    weights = random.random((rows, columns), np.float32)
    image = random.integers(0, 256, (channels, _SIDE + rows - 1, _SIDE + columns - 1)) * 1.0
    sums = np.zeros((channels, _SIDE, _SIDE), np.float32)
    for (y, x), weight in np.ndenumerate(weights):
        sums = (sums + image[:, y : y + _SIDE, x : x + _SIDE] * weight).astype(np.float32)
    kernel = torch.from_numpy(weights).expand(channels, 1, rows, columns)
    theirs = torch.conv2d(torch.from_numpy(image).float()[None], kernel, groups=channels)
    return theirs.dtype is torch.float32 and np.array_equal(theirs[0].numpy(), sums)
