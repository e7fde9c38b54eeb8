"""Training batches from arrays, planned and gathered in C++."""

from batchloom import _core
from batchloom._config import build_config
from batchloom._permutation import Permutation
from batchloom.columns import Concat
from batchloom.loader import Loader
from batchloom.plans import Mixture, Sequential, Shuffled, Weighted

__version__: str = _core.version

__all__ = [
    "Concat",
    "Loader",
    "Mixture",
    "Permutation",
    "Sequential",
    "Shuffled",
    "Weighted",
    "build_config",
]
