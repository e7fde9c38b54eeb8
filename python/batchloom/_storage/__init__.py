"""Data sets as plain .npy files with a JSON manifest. docs/formats.md describes the format."""

from batchloom._storage._load import load
from batchloom._storage._save import save

__all__ = ["load", "save"]
