"""Training batches from arrays, sequences, graphs and images, planned and gathered in C++."""

from batchloom import _core, _old_pickles, columns, io, plans
from batchloom._config import build_config
from batchloom._sampler.report import Report
from batchloom._util.pickling import publish
from batchloom.columns import *  # noqa: F403
from batchloom.io._saved import load, save
from batchloom.loader import Loader
from batchloom.plans import *  # noqa: F403
from batchloom.plans._permutation import Permutation

__version__: str = _core.version

__all__ = ["Loader", "Permutation", "Report", "build_config", "io", "load", "save"]
__all__ += columns.__all__ + plans.__all__
__all__.sort()


publish(globals(), __all__)
_old_pickles.register()
