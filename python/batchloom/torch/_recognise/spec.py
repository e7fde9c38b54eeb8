"""What a recogniser finds out about a dataset."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from batchloom._arrays.keepalive import ChangeCheck
from batchloom._schema.fields import Kernel
from batchloom.columns._table import Table

# Stands in for torch's worker processes. It begins a pass over these batches of indices.
Workers = Callable[[Iterator[Any]], Iterator[Any]]

# What to read in an array's place. It is also told whether the recognition is inferred.
Snapshot = Callable[[Any, bool], Any]


class Unsupported(Exception):
    """Why a loader takes torch's own path."""


class DatasetSpec(NamedTuple):
    """How to make a dataset's batches natively."""

    table: Table
    # From a list of the columns' arrays to what torch would give. None if that is the list.
    collate: Callable[[Any], Any] | None
    by_name: bool = False  # whether `collate` takes a dict instead
    checks: Sequence[ChangeCheck] = ()  # that fail once the dataset has other samples
    generated: Sequence[Kernel] = ()
    # Whether the table is known to give the samples of these indices. None for any row numbers.
    covers: Callable[[Any], bool] | None = None
    private: bool = False  # whether the columns are a copy that the caller cannot change
    inferred: bool = False  # whether it comes from reading code that did not opt in
    # For samples that depend on which worker makes them. It is called in place of starting torch's
    # workers, with the loader, a function from indices to a batch, and the base seed.
    start_workers: Callable[[Any, Callable[[Any], Any], int], Workers] | None = None


class MappedColumn(NamedTuple):
    """For `__batchloom_columns__`: a column whose batch then goes through a function."""

    column: Any
    finish: Callable[[Any], Any]
    runs_user_code: bool = False
