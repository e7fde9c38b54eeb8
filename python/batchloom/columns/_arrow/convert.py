"""A table of Arrow's as named columns."""

import copyreg
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from batchloom._schema.sizes import Counts
from batchloom._util.checks import naming
from batchloom._util.terminal import listed
from batchloom.columns._arrow.buffers import BufferReader, Buffers, is_list
from batchloom.columns._arrow.column import ArrowColumn
from batchloom.columns._arrow.files import MappedFiles
from batchloom.columns._arrow.tables import ArrowTable, open_table
from batchloom.columns._row_order import RowOrder, shared_order

_Path = tuple[str, ...]  # a column's name, and then a field of each struct inside it
_LEAVE_OUT = "leave it out with from_arrow(table, columns=[...])"


def from_arrow(table: Any, columns: Iterable[str] | None = None) -> dict[str, Any]:
    """The columns of a pyarrow table, a polars frame or a `datasets.Dataset`, over its own buffers.

    Numbers, fixed-size lists and tensors come in batches as arrays do, lists as `Ragged` does, and
    strings as `Objects` does. A struct gives a column `name.field` for each field. The rows are
    those of `table[0]`, `table[1]` and so on, also after a `shuffle` or a `filter`.

    Each column has `len`, `[row]` and `replace`, and a column of lists has `lengths`.

    Args:
        table: A `pyarrow.Table` or `RecordBatch`, a `polars.DataFrame` or a `datasets.Dataset`.
            A null in one of its rows is refused, with the column's name and the row's number.
        columns: The names to take, in this order. By default all, or those that the format of a
            `Dataset` selects.

    Returns:
        The columns by name, as `Loader` and `save` take them.

    Example:
        >>> import pyarrow as pa
        >>> columns = bl.from_arrow(pa.table({"tokens": [[7], [8, 9]], "label": [0, 1]}))
        >>> columns["tokens"] = columns["tokens"].replace(pad_value=-1)
        >>> batch = next(iter(bl.Loader(columns, bl.Sequential(2))))
        >>> batch["tokens"].tolist(), batch["label"].tolist()
        ([[7, -1], [8, 9]], [0, 1])
    """
    if type(table) is dict and (unpickled := _from_pickle(table)) is not None:
        return unpickled  # type: ignore[return-value]
    opened = open_table(table)
    order = None
    if opened.indices is not None:
        order = shared_order(BufferReader(opened.indices).buffers.values)
    converted, files = {}, MappedFiles()
    for path, column in _chosen(opened, columns):
        name = ".".join(path)
        with naming(f"column {name!r}"):
            if name in converted:
                raise ValueError("two columns have this name; rename one, or ask for it once")
            converted[name] = ArrowColumn(_buffers_of(opened, path, column, order), order, files)
    return converted


def _chosen(table: ArrowTable, names: Iterable[str] | None) -> Iterator[tuple[_Path, Any]]:
    if isinstance(names, str) or not isinstance(names, (Iterable, type(None))):
        raise TypeError(f"columns must be a list of names, not {names!r:.60}")
    counts = Counter(table.names)
    for name in table.selected if names is None else names:
        if not isinstance(name, str):
            raise TypeError(f"a column's name must be a string, not {name!r:.60}")
        owners = [name] if name in counts else [n for n in counts if name.startswith(f"{n}.")]
        found, known = [], list(counts)
        for owner in owners:
            if counts[owner] > 1:
                raise ValueError(f"two columns are called {owner!r}; rename one")
            column = table.column(owner)
            for path in _leaves(column.type, (owner,)):
                known += [".".join(path)] * (len(path) > 1)
                prefixes = [".".join(path[:depth]) for depth in range(1, len(path) + 1)]
                if name in prefixes:
                    _require_undecoded(table, path, prefixes.index(name) + 1)
                    found.append((path, column))
        if not found:
            raise ValueError(f"the table has no column {name!r}; it has {listed(known)}")
        yield from found


def _leaves(kind: Any, path: _Path) -> Iterator[_Path]:
    types = sys.modules["pyarrow"].types
    if types.is_struct(kind) and kind.num_fields:
        for field in kind:
            yield from _leaves(field.type, (*path, field.name))
    elif hasattr(kind, "storage_type"):
        yield from _leaves(kind.storage_type, path)
    elif is_list(kind) or types.is_dictionary(kind) or types.is_run_end_encoded(kind):
        yield from _leaves(kind.value_type, path)
    else:
        yield path


def _require_undecoded(table: ArrowTable, path: _Path, named: int) -> None:
    """A `Dataset` decodes images, sound and JSON in Python. What it stores must be asked for."""
    feature: Any = table.features
    for depth, name in enumerate(path, 1):
        feature = feature.get(name) if isinstance(feature, Mapping) else None
        while hasattr(feature, "feature"):  # a list
            feature = feature.feature
        if depth >= named and getattr(feature, "decode", False) is True:
            kind, column = type(feature).__name__, ".".join(path[:depth])
            stored = (
                f"ask for what it stores, such as columns=[{'.'.join(path)!r}]"
                if depth < len(path)
                else f"cast it to {kind}(decode=False)"
            )
            if depth == 1 and (ours := {"Image": "Images", "Audio": "Audio"}.get(kind)):
                stored = f"give it as {ours}(table[{column!r}]), {stored}"
            raise TypeError(
                f"column {column!r}: the Dataset decodes its {kind} in Python; {stored}, "
                f"or {_LEAVE_OUT}"
            )


def _buffers_of(table: ArrowTable, path: _Path, column: Any, order: RowOrder | None) -> Buffers:
    as_objects = f"give it as Objects(table[{path[0]!r}]), or {_LEAVE_OUT}"
    try:
        reader = BufferReader(column, path[1:])
    except TypeError as error:
        raise TypeError(f"{error}; {as_objects}") from None
    if order is not None:
        order.require_within(len(column))
    row = _first(reader.bad_rows, len(column), order)
    if row is None:
        return reader.buffers
    value = column[row if order is None else int(order.rows[row])].as_py()
    if value is None:
        remedy = f"drop such rows with {table.without_nulls.format(path[0])}"
        raise ValueError(f"row {row:,} holds a null, which no array can; {remedy}")
    if _has_null(value, path[1:]):
        raise ValueError(f"row {row:,} holds a null inside it; fill that in, {as_objects}")
    raise ValueError(
        f"the inner lists of row {row:,} do not have the shape {tuple(reader.buffers.shape)}, and "
        f"only a row's first axis may vary; {as_objects}"
    )


def _first(stored_rows: list[Counts], count: int, order: RowOrder | None) -> int | None:
    """The first of the table's rows that is one of these."""
    if not stored_rows:
        return None
    flags = np.zeros(count, bool)
    flags[np.concatenate(stored_rows)] = True
    found = flags if order is None else flags[order.rows]
    return int(found.argmax()) if found.any() else None


def _has_null(value: Any, fields: _Path) -> bool:
    if isinstance(value, dict):
        return _has_null(value[fields[0]], fields[1:])
    if isinstance(value, list):
        return any(_has_null(each, fields) for each in value)
    return value is None


def _to_pickle(column: ArrowColumn) -> tuple[Any, ...]:
    """A pickle must name no private class, so `from_arrow` takes the column's state."""
    return from_arrow, ({"column": column.__getstate__()},)


def _from_pickle(given: Mapping[Any, Any]) -> ArrowColumn | None:
    if not (isinstance(given.get("column"), dict) and "version" in given["column"]):
        return None
    column = ArrowColumn.__new__(ArrowColumn)
    column.__setstate__(given["column"])
    return column


from_arrow.__module__ = "batchloom"  # as pickles name it
copyreg.pickle(ArrowColumn, _to_pickle)
