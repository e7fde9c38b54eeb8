"""Drop-ins for torch."""

from batchloom._util.pickling import publish
from batchloom.torch._batch_sampler import BatchSampler, Filler
from batchloom.torch._data_loader import DataLoader

__all__ = ["BatchSampler", "DataLoader", "Filler"]

publish(globals(), __all__)
