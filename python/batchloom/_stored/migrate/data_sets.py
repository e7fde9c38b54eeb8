"""Saved data sets of versions 1 and 2, which held lengths where there are now offsets."""

from collections.abc import Mapping
from typing import Any

from batchloom._arrays.offsets import offsets_of
from batchloom._arrays.vectors import copy_counts

_OFFSETS = {
    "lengths": "offsets",
    "index_lengths": "index_offsets",
    "n_node": "offsets:node",
    "n_edge": "offsets:edge",
}
# By a role, or by what it has before its colon.
_CUT_BY = {
    **dict.fromkeys(["values", "indices"], "offsets"),
    **dict.fromkeys(["nodes", "node"], "offsets:node"),
    **dict.fromkeys(["senders", "receivers", "edges", "edge"], "offsets:edge"),
}


def manifest(stored: Mapping[str, Any]) -> Mapping[str, Any]:
    """A manifest in today's layout. Its arrays have yet to go through `saved_arrays`."""
    if stored["version"] > 2:
        return stored
    return {**stored, "columns": {name: _column(each) for name, each in stored["columns"].items()}}


def saved_arrays(arrays: dict[str, Any]) -> dict[str, Any]:
    """A column's arrays with offsets in place of lengths. Version 2 could have both."""
    found = {role: array for role, array in arrays.items() if not _offsets_role(role)}
    for role, lengths in arrays.items():
        if (offsets := _offsets_role(role)) and offsets not in found:
            found[offsets] = offsets_of(copy_counts(role, lengths)).array
    return found


def column_options(kind: str, stored: Mapping[str, Any]) -> dict[str, Any]:
    """A column's options, as pickles held them too."""
    options = {"dtype": stored["dtype"]} if kind == "cast" else dict(stored)
    if "pad_bytes" in options:
        options["pad_value"] = {"bytes": options.pop("pad_bytes"), "dtype": None}
    return {"dtype": None, **options} if kind == "sparse" else options


def _column(stored: Mapping[str, Any]) -> dict[str, Any]:
    kind, parts = stored["kind"], []
    shared = {"kind": kind, "options": column_options(kind, stored["options"])}
    offsets = stored.get("offsets", [{}] * len(stored["parts"]))
    for files, sums in zip(stored["parts"], offsets, strict=True):
        arrays = {**files, **{_OFFSETS[role]: file for role, file in sums.items()}}
        present = set(map(_offsets_role, files)) - {None}
        cut_by = {role: _cut_by(role) for role in files if _cut_by(role) in present}
        parts.append({**shared, "arrays": arrays, "cut_by": cut_by})
    return {"concat": stored["concat"], "parts": parts}


def _offsets_role(role: str) -> str | None:
    """The role of today's offsets, if this one held lengths."""
    group, _, name = role.partition(":")
    return f"offsets:{name}" if group == "count" else _OFFSETS.get(role)


def _cut_by(role: str) -> str | None:
    group, colon, name = role.partition(":")
    if group == "index":
        return f"offsets:{name}" if colon else "index_offsets"
    return _CUT_BY.get(group)
