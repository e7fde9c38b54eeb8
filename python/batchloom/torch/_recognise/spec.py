"""What a recogniser finds out about a dataset."""

from collections.abc import Callable
from typing import Any, NamedTuple


class Unsupported(Exception):
    """Why a dataset is not gathered in C++."""


class MappedColumn(NamedTuple):
    """For `__batchloom_columns__`: a column whose batch then goes through a function."""

    column: Any
    finish: Callable[[Any], Any]
