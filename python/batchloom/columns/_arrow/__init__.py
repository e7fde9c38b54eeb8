"""Arrow's tables as columns. No Arrow library is imported until one of its tables is given."""

from batchloom.columns._arrow.convert import from_arrow
from batchloom.columns._arrow.tables import is_arrow_table

__all__ = ["from_arrow", "is_arrow_table"]
