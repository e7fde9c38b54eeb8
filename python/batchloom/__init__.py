"""Training batches from arrays, sequences, graphs and images, planned and gathered in C++."""

from batchloom import _core, _old_pickles, io
from batchloom._config import build_config
from batchloom._sampler.report import Report
from batchloom._util.pickling import publish
from batchloom.columns import Cast, Concat, Graphs, Images, Objects, Ragged, Sparse, from_arrow
from batchloom.io._saved import load, save
from batchloom.loader import Loader
from batchloom.plans import (
    Buckets,
    Budget,
    Chunks,
    Lanes,
    Mixture,
    Packed,
    Sequential,
    Shuffled,
    Weighted,
    Windows,
)
from batchloom.plans._permutation import Permutation

__version__: str = _core.version

__all__ = [
    "Buckets",
    "Budget",
    "Cast",
    "Chunks",
    "Concat",
    "Graphs",
    "Images",
    "Lanes",
    "Loader",
    "Mixture",
    "Objects",
    "Packed",
    "Permutation",
    "Ragged",
    "Report",
    "Sequential",
    "Shuffled",
    "Sparse",
    "Weighted",
    "Windows",
    "build_config",
    "from_arrow",
    "io",
    "load",
    "save",
]

publish(globals(), __all__)
_old_pickles.register()
