"""Data sets as plain .npy files with a JSON manifest. docs/reference/formats.md has more."""

from batchloom.io._saved.load import load
from batchloom.io._saved.save import save

__all__ = ["load", "save"]
