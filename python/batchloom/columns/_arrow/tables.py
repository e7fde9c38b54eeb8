"""The tables of pyarrow, polars and `datasets`, in one form."""

import sys
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from batchloom._util.optional import require

_TABLES = ("pyarrow.Table", "pyarrow.RecordBatch", "polars.DataFrame", "datasets.Dataset")
_NEARLY_TABLES = {
    "pyarrow.RecordBatchReader": "pass its read_all()",
    "polars.LazyFrame": "pass its collect()",
    "datasets.DatasetDict": "pass one split, such as data['train']",
    "datasets.IterableDataset": "it has no row numbers, so load it without streaming=True",
    "datasets.IterableDatasetDict": "it has no row numbers, so load it without streaming=True",
}


class ArrowTable(NamedTuple):
    names: list[str]
    selected: list[str]  # those that its owner's own rows have
    column: Callable[[str], Any]  # a chunked array of pyarrow
    # How its owner removes nulls, for a column whose name takes the place of {0}.
    without_nulls: str
    indices: Any = None  # if not None, row r is row `indices[r]` of each column
    features: Mapping[str, Any] | None = None


def is_arrow_table(data: object) -> bool:
    """Whether it is for `from_arrow` to take, or to say what to pass instead. Imports nothing."""
    return any(_is(data, name) for name in (*_TABLES, *_NEARLY_TABLES))


def open_table(table: Any) -> ArrowTable:
    for name, remedy in _NEARLY_TABLES.items():
        if _is(table, name):
            raise TypeError(f"a {name} is not a table; {remedy}")
    if _is(table, "datasets.Dataset"):
        return _open_dataset(table)
    if _is(table, "polars.DataFrame"):
        return _open_frame(table)
    is_stream = hasattr(type(table), "__arrow_c_stream__") and hasattr(type(table), "columns")
    if not is_stream and not is_arrow_table(table):
        raise TypeError(
            "from_arrow takes a pyarrow table, a polars frame or a datasets.Dataset, not a "
            f"{type(table).__name__}"
        )
    arrow = require("pyarrow", "from_arrow", "arrow")
    remedy = "filter(pyarrow.compute.field({0!r}).is_valid()), or fill them in with fill_null"
    if _is(table, "pandas.DataFrame"):
        remedy = "dropna(subset=[{0!r}]), or fill them in with fillna"
    if isinstance(table, arrow.RecordBatch):
        table = arrow.Table.from_batches([table])
    elif not isinstance(table, arrow.Table):
        table = arrow.table(table)
    return ArrowTable(table.column_names, table.column_names, table.column, remedy)


def _open_frame(frame: Any) -> ArrowTable:
    require("pyarrow", "reading a polars frame", "arrow")

    def column(name: str) -> Any:
        series = frame[name]
        if series.dtype == sys.modules["polars"].Object:  # which it would export as addresses
            raise TypeError(
                f"column {name!r}: it holds Python objects; give it as Objects(table[{name!r}]), "
                "or leave it out with from_arrow(table, columns=[...])"
            )
        return series.to_frame().to_arrow().column(0)  # a series alone would join its chunks

    remedy = "drop_nulls({0!r}), or fill them in with fill_null"
    return ArrowTable(frame.columns, frame.columns, column, remedy)


def _open_dataset(dataset: Any) -> ArrowTable:
    form, stock = dataset.format, sys.modules["datasets"].Dataset
    if form["type"] == "custom":
        raise ValueError(
            "the Dataset has a transform, which runs in Python on each row; remove it with "
            "with_format(None), and apply it once with map"
        )
    if type(dataset).__getitem__ is not stock.__getitem__:
        raise TypeError(
            f"{type(dataset).__name__} overrides __getitem__, so its rows may not be those that "
            "it stores; apply its changes once with map, to a plain Dataset"
        )
    names = dataset.column_names
    selected = [name for name in names if form["output_all_columns"] or name in form["columns"]]
    remedy = "filter(lambda row: row[{0!r}] is not None), or fill them in with map"
    # `shuffle`, `select` and `filter` keep their order here, and have no public way to tell it.
    indices = None if dataset._indices is None else dataset._indices.column(0)
    return ArrowTable(names, selected, dataset.data.column, remedy, indices, dataset.features)


def _is(data: object, name: str) -> bool:
    library, _, kind = name.partition(".")
    # If nobody imported the library, there are no such tables. `datasets` is also a common name
    # for a program's own module, which then has no `arrow_dataset`.
    if library == "datasets" and "datasets.arrow_dataset" not in sys.modules:
        return False
    return isinstance(data, getattr(sys.modules.get(library), kind, ()))
