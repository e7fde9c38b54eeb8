"""Ways to run a user's dataset and collate function. Each returns an epoch function.

In their first epoch all give torch's batches.
"""

from collections import deque
from functools import cached_property, partial
from itertools import chain, islice

import numpy as np
import torch
from torch.utils import data
from torch.utils._pytree import tree_leaves, tree_map_only

from peers.rows import torchs_batches

WORKERS = 2


class Job:
    """A workload. A process that is sent one makes the dataset anew, which is quicker."""

    def __init__(self, make_arguments, **options):
        self._make_arguments, self._options = make_arguments, options

    @cached_property
    def arguments(self):
        """For a DataLoader."""
        torch.manual_seed(0)
        return self._make_arguments() | self._options

    def __getstate__(self):
        return {key: value for key, value in vars(self).items() if key != "arguments"}

    def order(self):
        rows = len(self.arguments["dataset"])
        return [each.tolist() for each in torchs_batches(rows, self.arguments["batch_size"])]

    def batch(self, rows):
        dataset = self.arguments["dataset"]
        collate = self.arguments.get("collate_fn", data.default_collate)
        return collate([dataset[row] for row in rows])


def data_loader(job, kind=data.DataLoader):
    return kind(**job.arguments, generator=torch.Generator().manual_seed(0)).__iter__


def file_system(job):
    torch.multiprocessing.set_sharing_strategy("file_system")
    return data_loader(job)


def installed(job):
    import batchloom.torch

    batchloom.torch.install()
    return data_loader(job)


def drop_in(job, *, proven):
    from batchloom.torch import DataLoader

    explanation = DataLoader(**job.arguments).explain()
    assert explanation.startswith("C++ gather") == proven, explanation
    return data_loader(job, DataLoader)


def bare_calls(job):
    """The limit: every sample is made and dropped."""
    torch.set_num_threads(1)  # as in a worker; idle threads would spin, and count as CPU time
    load, order = job.arguments["dataset"].__getitem__, job.order()
    return lambda: (list(deque(map(load, rows), maxlen=0)) for rows in order)


def grain_processes(job):
    """An endless stream keeps its workers. It shares NumPy's arrays, and would pickle tensors."""
    import grain
    from absl import flags

    flags.FLAGS.mark_as_parsed()
    order = job.order()
    batches = (
        grain.MapDataset.source(order)
        .repeat()
        .map(job.batch)
        .map(partial(_convert, torch.Tensor, np.asarray))
        .to_iter_dataset(grain.ReadOptions(num_threads=0, prefetch_buffer_size=0))
        .mp_prefetch(grain.MultiprocessingOptions(WORKERS, per_worker_buffer_size=1))
    )
    stream = map(partial(_convert, np.ndarray, torch.from_numpy), batches)
    return lambda: islice(stream, len(order))


def _convert(kind, convert, batch):
    return tree_map_only(kind, convert, batch)


def spdl_threads(job):
    builder = _spdl_pipeline(job, job.order(), WORKERS)

    def epoch():
        pipeline = builder.build(num_threads=WORKERS)
        with pipeline.auto_stop():
            yield from pipeline

    return epoch


def spdl_processes(job):
    """Each process makes every other batch, and hands it over in SPDL's pool of shared memory."""
    from spdl.pipeline import SharedMemorySegmentPool, run_pipeline_in_subprocess

    order = job.order()
    size = 2**16 + 3 * sum(tensor.nbytes for tensor in tree_leaves(job.batch(order[0]))) // 2
    sources = [
        run_pipeline_in_subprocess(
            _spdl_pipeline(job, order[worker::WORKERS], 1).get_config(),
            num_threads=1,
            arena=SharedMemorySegmentPool(size, 5),
            buffer_size=2,
            daemon=True,
        )
        for worker in range(WORKERS)
    ]
    return lambda: chain.from_iterable(zip(*sources, strict=True))


def _spdl_pipeline(job, order, threads):
    from spdl.pipeline import PipelineBuilder

    builder = PipelineBuilder().add_source(order)
    return builder.pipe(job.batch, concurrency=threads, output_order="input").add_sink(2)


OTHER_LIBRARIES = {
    "Grain, 2 processes": grain_processes,
    "SPDL, 2 processes": spdl_processes,
    "SPDL, 2 threads": spdl_threads,
}
