"""A loader's `data`, as one table."""

from typing import Any

from batchloom._util.checks import naming
from batchloom.columns._concat import Concat
from batchloom.columns._table import Table


def table_of(data: Any) -> Table:
    """The table of named columns, or of a list of such tables, each of which is then one part."""
    if not isinstance(data, (list, tuple)):
        return Table(data)
    if not data:
        raise ValueError("data must hold at least one table")
    tables = []
    for number, each in enumerate(data):
        with naming(f"table {number}"):
            tables.append(Table(each))
            if tables[-1].columns.keys() != tables[0].columns.keys():
                ours, theirs = list(tables[-1].columns), list(tables[0].columns)
                raise ValueError(f"its columns are {ours}, but those of table 0 are {theirs}")
    columns = {}
    for name in tables[0].columns:
        with naming(f"column {name!r}"):
            columns[name] = Concat([table.columns[name] for table in tables])
    return Table(columns)
