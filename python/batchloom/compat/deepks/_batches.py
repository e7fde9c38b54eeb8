"""What some trainers want of a batch beyond its arrays."""

from typing import Any

import numpy as np
import torch

from batchloom._batcher.batcher import Batch

DATA_SHAPE = "data_shape"
REAL_SPACE_OVERLAP = "phialpha_r"  # its key where the overlap in k-space has taken "overlap"


def with_data_shape(batch: Batch) -> Batch:
    """Adds the projectors' number of radial functions and highest angular momentum, if needed.

    They are a tensor, since most trainers call `.to` on every value of a batch.
    """
    if "iR_mat" in batch and "gevdm" in batch:
        shells, *_, width = batch["gevdm"].shape[-4:]
        momentum = (width - 1) // 2
        batch[DATA_SHAPE] = torch.from_numpy(np.array([shells // (momentum + 1), momentum]))
    return batch


def as_task_batch(batch: Batch) -> Any:
    """A `TaskBatch` of the installed DeePKS-L, whose trainer takes no other class."""
    from deepks.io.task_batches import sample_to_task_batch

    if DATA_SHAPE in batch:
        batch[DATA_SHAPE] = batch[DATA_SHAPE].tolist()
        if REAL_SPACE_OVERLAP in batch:
            batch["overlap"] = batch.pop(REAL_SPACE_OVERLAP)
    return sample_to_task_batch(batch)
