"""Pickled columns and tables. 0.1 pickled their `__dict__`, and 0.2 wrote version 1."""

from collections.abc import Callable
from typing import Any

from batchloom._arrays.offsets import borrow_byte_positions
from batchloom._arrays.portable import restore_arrays
from batchloom._stored.migrate.data_sets import column_options, saved_arrays
from batchloom._stored.migrate.versioned import State, from_fields

_STANDARD_FIELDS = ("senders", "receivers", "nodes", "edges", "globals")


def pickled_column(state: State, kind: str) -> State:
    """The state of a column of this kind."""
    state = _column_of_version_1(state, kind)
    if state["version"] != 1:
        return state
    options, arrays = _VALUES[kind](restore_arrays(state["values"]))
    values = {"options": column_options(kind, options), "arrays": arrays}
    return {**state, "version": 2, "values": values}


def pickled_arrow_column(state: State) -> State:
    """The state of a column of `from_arrow`."""
    if state["version"] != 1:
        return state
    values = restore_arrays(state["values"])
    options = column_options(values["kind"], values["options"])
    return {**state, "version": 2, "values": {**values, "options": options}}


@from_fields
def pickled_concat(fields: State) -> State:
    del fields["_columns"], fields["_sizes"]
    return {"parts": fields.pop("_parts")}


def pickled_table(old: Any) -> dict[str, Any]:
    """The table of 0.1, as `Table.portable` would give it."""
    sizes = old.outline.part_sizes
    columns = {
        name: _split(chunks, sizes[name]) if name in sizes else chunks
        for name, chunks in old.columns.items()
    }
    return {"columns": columns, "concat": list(sizes), "row_maps": {}, "source_rows": None}


def _split(chunks: list[Any], part_sizes: list[int]) -> list[list[Any]]:
    """The chunks in parts of these sizes. It does not matter which of two gets an empty chunk."""
    parts: list[list[Any]] = []
    filled = (chunk for chunk in chunks if len(chunk))
    empty = next((chunk for chunk in chunks if not len(chunk)), None)
    for size in part_sizes:
        parts.append([] if size else [empty])
        while size:
            parts[-1].append(next(filled))
            size -= len(parts[-1][-1])
    return parts


# From 0.1 to version 1.


@from_fields
def _column_of_version_1(fields: State, kind: str) -> State:
    return _FIELDS[kind](fields)


def _ragged_fields(fields: State) -> State:
    fields.pop("_lengths", None)
    kept = {n: fields.pop(f"_{n}") for n in ("offsets", "pad_multiple", "time_major", "shift")}
    return {"values": fields.pop("_source"), "pad_bytes": fields.pop("_pad_item").hex(), **kept}


def _graphs_fields(fields: State) -> State:
    arrays = {f"offsets:{a}": each for a, each in fields.pop("_offsets").items() if a != "graph"}
    for name, (source, axis, holds_indices) in fields.pop("_graph_fields").items():
        group = "index" if holds_indices else axis
        arrays[name if name in _STANDARD_FIELDS else f"{group}:{name}"] = source
    return {
        "options": {n: fields.pop(f"_{n}") for n in ("graph_index", "pad_to")},
        "arrays": arrays,
    }


def _images_fields(fields: State) -> State:
    del fields["_channels"]
    return {"source": fields.pop("_source"), **fields.pop("_options")}


_FIELDS: dict[str, Callable[[State], State]] = {
    "array": lambda fields: {"values": fields.pop("source")},
    "ragged": _ragged_fields,
    "graphs": _graphs_fields,
    "images": _images_fields,
}

# From version 1 to a description's options and arrays.


def _dense_values(values: State) -> tuple[State, State]:
    return values, {"values": values.pop("values")}


def _ragged_values(values: State) -> tuple[State, State]:
    frames, offsets = values.pop("values"), values.pop("offsets", None)
    if offsets is None:
        offsets = borrow_byte_positions(values.pop("byte_positions"), frames.itemsize, len(frames))
    return values, {"values": frames, "offsets": offsets}


def _sparse_values(values: State) -> tuple[State, State]:
    matrix = values.pop("matrix")
    arrays = {"values": matrix["data"], "indices": matrix["indices"], "offsets": matrix["indptr"]}
    return {"width": matrix["shape"][1], **values}, arrays


def _images_values(values: State) -> tuple[State, State]:
    if "encoded" in values:
        return values, {"chunks": values.pop("encoded")}
    if isinstance(source := values.pop("source"), (list, tuple)):
        return values, {"chunks": {0: {"kind": "listed", "items": list(source)}}}
    return values, {"values": source}


_VALUES: dict[str, Callable[[State], tuple[State, State]]] = {
    "array": _dense_values,
    "cast": _dense_values,
    "ragged": _ragged_values,
    "sparse": _sparse_values,
    "images": _images_values,
    "graphs": lambda values: (values["options"], saved_arrays(values["arrays"])),
    "strings": lambda values: ({}, {"chunks": values["runs"] or {0: ()}}),
}
