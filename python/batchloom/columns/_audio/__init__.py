"""Sound that is decoded for each batch."""

from batchloom.columns._audio.column import Audio

__all__ = ["Audio"]
