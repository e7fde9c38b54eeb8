"""JSON and JSON Lines. Python's json module parses each record."""

from batchloom.io._json.source import JsonSource

__all__ = ["JsonSource"]
