"""From the nodes that read memory to views with one row for each index. Nothing is copied."""

from typing import Any

import numpy as np
import torch
from numpy.lib.stride_tricks import as_strided

from batchloom._arrays.memmap import mapping_of
from batchloom.torch._recognise.getitem.refusal import Refusal
from batchloom.torch._recognise.getitem.tree.nodes import Gather
from batchloom.torch._recognise.getitem.tree.placement import Placement


def rows_of(gather: Gather, rows: int) -> Any:
    """An uncast view with a row for each index. Windows overlap, and a constant's rows coincide."""
    shape, strides, offset, step = gather.layout
    return view(gather.source, Placement((rows, *shape), (step, *strides), offset))


def view(source: Any, layout: Placement) -> Any:
    shape, strides, offset, _ = layout
    if isinstance(source, torch.Tensor):
        if min(strides, default=0) < 0:
            raise Refusal("reads a tensor backwards", "store its .flip() in __init__")
        return source.detach().as_strided(shape, strides, source.storage_offset() + offset)
    if 0 in shape:
        return np.empty(shape, source.dtype)
    if (mapping := mapping_of(source)) is not None:  # the view must still show that it is mapped
        offset += source.ctypes.data - mapping.ctypes.data
        return np.ndarray(shape, source.dtype, mapping, offset, strides)
    return as_strided(source, (2, *shape), (offset, *strides))[1]  # which has no offset argument
