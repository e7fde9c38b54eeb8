"""Drop-ins for torch."""

from batchloom._stored.pickles import publish
from batchloom.torch._batch_sampler import BatchSampler, Filler
from batchloom.torch._data_loader import DataLoader
from batchloom.torch._install import install, uninstall

__all__ = ["BatchSampler", "DataLoader", "Filler", "install", "uninstall"]

publish(globals(), __all__)
