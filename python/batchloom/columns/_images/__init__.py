"""The image column, and where its pixels come from."""

from batchloom.columns._images.column import Images

__all__ = ["Images"]
