"""Tables in text. Python's csv module splits them; this package finds out how."""

from batchloom.io._csv.source import CsvSource

__all__ = ["CsvSource"]
