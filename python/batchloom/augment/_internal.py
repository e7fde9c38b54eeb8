"""What this package offers the rest of batchloom, beside its public names."""

from batchloom.augment._step import Frame, as_dict, as_steps, native_step
from batchloom.augment._values import colour, levels_of

__all__ = ["Frame", "as_dict", "as_steps", "colour", "levels_of", "native_step"]
