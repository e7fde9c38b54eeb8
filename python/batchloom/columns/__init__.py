"""Columns: data left where it lies. Plain arrays and tensors need no wrapper."""

from typing import TYPE_CHECKING

from batchloom._util.on_demand import import_on_demand
from batchloom.columns._cast import Cast
from batchloom.columns._concat import Concat
from batchloom.columns._graphs import Graphs
from batchloom.columns._map.column import Map
from batchloom.columns._objects import Objects
from batchloom.columns._ragged import Ragged
from batchloom.columns._sparse import Sparse
from batchloom.columns._take import Take

if TYPE_CHECKING:
    from batchloom.columns._arrow import from_arrow
    from batchloom.columns._audio import Audio
    from batchloom.columns._images import Images

__all__ = [
    "Audio",
    "Cast",
    "Concat",
    "Graphs",
    "Images",
    "Map",
    "Objects",
    "Ragged",
    "Sparse",
    "Take",
    "from_arrow",
]

import_on_demand(
    globals(),
    {
        "Audio": "batchloom.columns._audio",
        "Images": "batchloom.columns._images",
        "from_arrow": "batchloom.columns._arrow",
    },
)
