"""The pixel work of torchvision's transforms, in fused C++ calls, inside any dataset.

While a batch is fetched, `seams` puts our functions in a few places of torchvision and Pillow. A
transform that we know is then handed a `Canvas`, and runs its own code on it: it draws, checks its
arguments and calls Pillow as ever. The canvas only records those calls, and is painted at once
when something needs its pixels.
"""

from batchloom.torch._fused.fusion import Fusion

__all__ = ["Fusion"]
