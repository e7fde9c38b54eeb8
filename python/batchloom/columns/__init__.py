"""Columns: data left where it lies. Plain arrays and tensors need no wrapper."""

from typing import TYPE_CHECKING

from batchloom._util.on_demand import import_on_demand
from batchloom.columns._cast import Cast
from batchloom.columns._chunked import ChunkedColumn
from batchloom.columns._column import Column, checked_row, joined, restored
from batchloom.columns._concat import Concat, as_chunked, require_alike
from batchloom.columns._copy_rows import Rows, copy_rows, rows_by_chunk
from batchloom.columns._dense import Dense
from batchloom.columns._graphs import Graphs
from batchloom.columns._inputs import table_of
from batchloom.columns._joined import NODE, Joined, JoinedField
from batchloom.columns._lists import join_rows
from batchloom.columns._map.collate import Stacked
from batchloom.columns._map.column import Map
from batchloom.columns._map.rows import WHOLE, MapRows
from batchloom.columns._objects import Objects
from batchloom.columns._ragged import Ragged
from batchloom.columns._row_order import checked_rows
from batchloom.columns._sparse import Sparse, dense_row_checks
from batchloom.columns._table import Table
from batchloom.columns._take import Take
from batchloom.columns._view import saved_rows

if TYPE_CHECKING:
    from batchloom.columns._arrow import from_arrow, is_arrow_table
    from batchloom.columns._arrow.buffers import is_list
    from batchloom.columns._arrow.tables import open_table
    from batchloom.columns._audio import Audio
    from batchloom.columns._audio.clips import Clips, read_headers
    from batchloom.columns._audio.column import files_of, headers_of, options_of_feature, seconds_of
    from batchloom.columns._audio.decoder import fits
    from batchloom.columns._audio.resampling import require_soxr, resampled_length
    from batchloom.columns._encoded.chunks import ListedFiles
    from batchloom.columns._encoded.sources import tar_members
    from batchloom.columns._images import Images
    from batchloom.columns._images.sources import in_tars

__all__ = [
    "NODE",
    "WHOLE",
    "Audio",
    "Cast",
    "ChunkedColumn",
    "Clips",
    "Column",
    "Concat",
    "Dense",
    "Graphs",
    "Images",
    "Joined",
    "JoinedField",
    "ListedFiles",
    "Map",
    "MapRows",
    "Objects",
    "Ragged",
    "Rows",
    "Sparse",
    "Stacked",
    "Table",
    "Take",
    "as_chunked",
    "checked_row",
    "checked_rows",
    "copy_rows",
    "dense_row_checks",
    "files_of",
    "fits",
    "from_arrow",
    "headers_of",
    "in_tars",
    "is_arrow_table",
    "is_list",
    "join_rows",
    "joined",
    "open_table",
    "options_of_feature",
    "read_headers",
    "require_alike",
    "require_soxr",
    "resampled_length",
    "restored",
    "rows_by_chunk",
    "saved_rows",
    "seconds_of",
    "table_of",
    "tar_members",
]

import_on_demand(
    globals(),
    {
        "from_arrow": "batchloom.columns._arrow",
        "is_arrow_table": "batchloom.columns._arrow",
        "is_list": "batchloom.columns._arrow.buffers",
        "open_table": "batchloom.columns._arrow.tables",
        "Audio": "batchloom.columns._audio",
        "Clips": "batchloom.columns._audio.clips",
        "read_headers": "batchloom.columns._audio.clips",
        "files_of": "batchloom.columns._audio.column",
        "headers_of": "batchloom.columns._audio.column",
        "options_of_feature": "batchloom.columns._audio.column",
        "seconds_of": "batchloom.columns._audio.column",
        "fits": "batchloom.columns._audio.decoder",
        "require_soxr": "batchloom.columns._audio.resampling",
        "resampled_length": "batchloom.columns._audio.resampling",
        "ListedFiles": "batchloom.columns._encoded.chunks",
        "tar_members": "batchloom.columns._encoded.sources",
        "Images": "batchloom.columns._images",
        "in_tars": "batchloom.columns._images.sources",
    },
)
