"""What is known of a shard's columns without the shard: their form, and the sizes of their rows."""

import io
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from batchloom._schema.description import Description
from batchloom._schema.sizes import Counts, Sequences
from batchloom._stored.manifest import INDEX_VERSION
from batchloom.columns import Audio, Column, Objects, Ragged, Take, as_chunked, headers_of, restored

Outline = Mapping[str, Any]  # as a manifest describes a part of a column, less the files


class Summary(NamedTuple):
    """One shard's counts. `sizes` has, by column, each row's length, header, or nodes and edges."""

    rows: int
    frames: dict[str, int]
    outlines: dict[str, Outline]
    sizes: dict[str, Counts]


def summary_of(columns: Mapping[str, Any]) -> Summary:
    chunked = {name: as_chunked(column) for name, column in columns.items()}
    sizes = {n: found for n, c in chunked.items() if (found := sizes_of(c)) is not None}
    return Summary(
        len(next(iter(chunked.values()))),
        {n: int(sizes[n].sum()) for n, c in chunked.items() if isinstance(c.chunks[0], Ragged)},
        {name: _outline_of(column.chunks[0]) for name, column in chunked.items()},
        sizes,
    )


def sizes_of(column: Any) -> Counts | None:
    """All that a plan could ask of each row, under any options."""
    if isinstance(column.chunks[0], Audio):
        return headers_of(column)
    if (sizes := column.sizes()) is None:
        return None
    return sizes.lengths if isinstance(sizes, Sequences) else np.stack(sizes.counts(), 1)


def packed(summaries: Sequence[Summary]) -> bytes:
    """The sizes of all rows as an .npz file, with an array for each column that has some."""
    file, names = io.BytesIO(), list(summaries[0].outlines)
    arrays: Any = {
        str(names.index(name)): np.concatenate([each.sizes[name] for each in summaries])
        for name in summaries[0].sizes
    }
    np.savez_compressed(file, **arrays)
    return file.getvalue()


def compact(summary: Summary) -> Summary:
    """The summary with its sizes in the least memory, since those of all shards are kept."""
    sizes = summary.sizes.items()
    return summary._replace(
        sizes={n: s.astype(np.min_scalar_type(s.max(initial=0))) for n, s in sizes}
    )


def blank_row(outline: Outline, changes: Mapping[str, Any]) -> Column | None:
    """A column of one empty row in that form, or None if only a real row tells its form."""
    kind, cut_by, entries = outline["kind"], outline["cut_by"], outline["arrays"]
    if kind == "strings":
        return Objects([""])
    is_raw = {**outline["options"], **changes}.get("mode") == "raw"
    is_odd = any("element" in each or "V" in each["dtype"] for each in entries.values())
    if kind == "audio" or is_raw or is_odd or not entries:
        return None
    rows = {r: 0 if r in cut_by else 1 + ("offsets" in r.partition(":")[0]) for r in entries}
    arrays = {r: np.zeros((rows[r], *e["shape"][1:]), e["dtype"]) for r, e in entries.items()}
    return restored(Description(kind, outline["options"], arrays, cut_by))


def _outline_of(chunk: Column) -> Outline:
    if isinstance(chunk, Objects):  # which need not be strings
        return {"kind": "strings", "options": {}, "cut_by": {}, "arrays": {}}
    kind, options, arrays, cut_by, _ = next(as_chunked(Take(chunk, slice(0))).stored())
    entries = {}
    for role, array in arrays.items():
        source = getattr(array, "source", array)  # of offsets
        entries[role] = {"dtype": source.dtype.numpy.str, "shape": [0, *source.shape[1:]]}
        if source.dtype.name != np.dtype(source.dtype.numpy.str).name:
            entries[role]["element"] = source.dtype.name
    return {"kind": kind, "options": options, "cut_by": dict(cut_by), "arrays": entries}


def index_of(summaries: Sequence[Summary], places: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """What docs/reference/formats.md calls an index. `places` has each shard's folder and files."""
    shards = [
        {**place, "rows": each.rows, "frames": each.frames}
        for each, place in zip(summaries, places, strict=True)
    ]
    return {"version": INDEX_VERSION, "columns": summaries[0].outlines, "shards": shards}
