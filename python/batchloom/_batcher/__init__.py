"""From rows to batches, for the native loader and for every drop-in."""

__all__ = [
    "batcher",
    "device",
    "fetching",
    "iterator",
    "maps",
    "spec",
    "targets",
    "threads",
    "transform",
]
