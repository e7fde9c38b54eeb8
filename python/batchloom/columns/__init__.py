"""Columns: data left where it lies. Plain arrays and tensors need no wrapper."""

from batchloom.columns._concat import Concat

__all__ = ["Concat"]
