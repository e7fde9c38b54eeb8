"""The one door to earlier formats: each function gives today's form of what a release stored."""

from batchloom._stored.migrate.columns import (
    pickled_arrow_column,
    pickled_column,
    pickled_concat,
    pickled_table,
)
from batchloom._stored.migrate.data_sets import manifest, saved_arrays
from batchloom._stored.migrate.modules import register_modules

__all__ = [
    "manifest",
    "pickled_arrow_column",
    "pickled_column",
    "pickled_concat",
    "pickled_table",
    "register_modules",
    "saved_arrays",
]
