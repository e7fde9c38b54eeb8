"""Sequence lengths from the files that people keep them in, for `batchloom plan`."""

from batchloom.cli._lengths.read import read_lengths
from batchloom.cli._lengths.units import UNITS

__all__ = ["UNITS", "read_lengths"]
