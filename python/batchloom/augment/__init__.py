"""Random changes to images, for `Images(augment=...)`, and ways for boxes and points to follow."""

from batchloom.augment._colour import (
    AutoContrast,
    ColorJitter,
    Equalize,
    GaussianBlur,
    Grayscale,
    Invert,
    Posterize,
    Sharpness,
    Solarize,
)
from batchloom.augment._erase import Erase
from batchloom.augment._follow import move_boxes, move_points
from batchloom.augment._geometry import Affine, Rotate, VerticalFlip
from batchloom.augment._groups import AllOf, OneOf
from batchloom.augment._policies import AutoAugment, RandAugment, TrivialAugment
from batchloom.augment._step import Step

__all__ = [
    "Affine",
    "AllOf",
    "AutoAugment",
    "AutoContrast",
    "ColorJitter",
    "Equalize",
    "Erase",
    "GaussianBlur",
    "Grayscale",
    "Invert",
    "OneOf",
    "Posterize",
    "RandAugment",
    "Rotate",
    "Sharpness",
    "Solarize",
    "Step",
    "TrivialAugment",
    "VerticalFlip",
    "move_boxes",
    "move_points",
]

for _name in __all__:
    globals()[_name].__module__ = __name__  # as pickles name them
