"""Checks, limits and text. Nothing here knows of arrays or batches."""

__all__ = [
    "callers",
    "checks",
    "cores",
    "limits",
    "on_demand",
    "optional",
    "origins",
    "paths",
    "seeds",
    "terminal",
]
