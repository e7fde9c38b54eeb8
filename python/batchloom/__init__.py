"""Training batches from arrays, sequences, graphs and images, planned and gathered in C++."""

from typing import TYPE_CHECKING

from batchloom import _core
from batchloom._sampler.report import Report
from batchloom._stored import migrate
from batchloom._stored.pickles import publish
from batchloom._util.on_demand import import_on_demand
from batchloom.columns import Cast, Concat, Graphs, Map, Objects, Ragged, Sparse, Take
from batchloom.loader import Loader
from batchloom.plans import (
    Batches,
    Buckets,
    Budget,
    ByShard,
    Chunks,
    Grouped,
    Lanes,
    Mixture,
    Packed,
    Permutation,
    Sequential,
    Shuffled,
    Weighted,
    Windows,
)

if TYPE_CHECKING:
    from batchloom import augment, io
    from batchloom._config import build_config
    from batchloom.columns import Audio, Images, from_arrow
    from batchloom.io._internal import load, save

__version__: str = _core.version

__all__ = [
    "Audio",
    "Batches",
    "Buckets",
    "Budget",
    "ByShard",
    "Cast",
    "Chunks",
    "Concat",
    "Graphs",
    "Grouped",
    "Images",
    "Lanes",
    "Loader",
    "Map",
    "Mixture",
    "Objects",
    "Packed",
    "Permutation",
    "Ragged",
    "Report",
    "Sequential",
    "Shuffled",
    "Sparse",
    "Take",
    "Weighted",
    "Windows",
    "augment",
    "build_config",
    "from_arrow",
    "io",
    "load",
    "save",
]

_ON_DEMAND = {
    "Audio": "batchloom.columns",
    "Images": "batchloom.columns",
    "augment": "batchloom.augment",
    "build_config": "batchloom._config",
    "from_arrow": "batchloom.columns",
    "io": "batchloom.io",
    "load": "batchloom.io._internal",
    "save": "batchloom.io._internal",
}

import_on_demand(globals(), _ON_DEMAND)
publish(globals(), set(__all__) - _ON_DEMAND.keys())
migrate.register_modules()
