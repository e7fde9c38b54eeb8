from collections import Counter
from typing import Any

from batchloom import _core
from batchloom._arrays.keepalive import KeepAlive
from batchloom._schema.fields import Field
from batchloom._schema.sizes import DataSizes
from batchloom._util.checks import integer, naming
from batchloom.columns._column import Column
from batchloom.columns._concat import Concat, describe, parts_of


class Table:
    """Named columns with equal row counts."""

    def __init__(self, data: Any) -> None:
        if not hasattr(data, "items"):
            raise TypeError(
                f"data must map names to columns, as in {{'x': x}}, not be a {type(data).__name__}"
            )
        self.columns: dict[str, list[Column]] = {}
        part_sizes: dict[str, list[int]] = {}
        names = []
        for name, column in data.items():
            if not isinstance(name, str):
                raise TypeError(f"a column's name must be a string, not {name!r}")
            names.append(name)
            with naming(f"column {name!r}"):
                self.columns[name] = parts_of(column)
            if isinstance(column, Concat):
                part_sizes[name] = column._sizes
        if not names:
            raise ValueError("data must hold at least one column")
        if len(names) != len(self.columns):  # a DataFrame allows it
            raise ValueError(f"two columns are called {Counter(names).most_common(1)[0][0]!r}")
        self.data_sizes = DataSizes(self._row_count())
        self.data_sizes.part_sizes = part_sizes
        for name, parts in self.columns.items():
            parts[0]._describe(name, parts, self.data_sizes)

    def __repr__(self) -> str:
        entries = (f"{name!r}: {describe(parts)}" for name, parts in self.columns.items())
        return f"{{{', '.join(entries)}}}"

    def fields(self) -> list[Field]:
        return [field for name, parts in self.columns.items() for field in parts[0]._fields(name)]

    def kernels(self, alive: KeepAlive) -> list[_core.Kernel]:
        kernels: list[_core.Kernel] = []
        for name, parts in self.columns.items():
            with naming(f"column {name!r}"):
                kernels += parts[0]._kernels(name, parts, self.data_sizes, alive)
        return kernels

    def _row_count(self) -> int:
        counts = {name: sum(map(len, parts)) for name, parts in self.columns.items()}
        first, rows = next(iter(counts.items()))
        for name, count in counts.items():
            if count != rows:
                raise ValueError(
                    f"all columns need the same number of rows, but {first!r} has {rows:,} "
                    f"and {name!r} has {count:,}"
                )
        return integer("the number of rows", rows)
