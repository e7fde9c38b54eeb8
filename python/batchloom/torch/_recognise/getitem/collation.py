"""Whether `default_collate` would simply stack a sample's values."""

from typing import Any

import numpy as np
import torch
from torch.utils.data import default_collate
from torch.utils.data._utils import collate

from batchloom.torch._recognise.getitem.refusal import Refusal
from batchloom.torch._recognise.getitem.tracer import TracedBranch, TracedLeaf
from batchloom.torch._recognise.getitem.tree.dtypes import dtype_of

_TORCHS_OWN = {
    torch.Tensor: collate.collate_tensor_fn,
    np.ndarray: collate.collate_numpy_array_fn,
    np.generic: collate.collate_numpy_scalar_fn,
    float: collate.collate_float_fn,
    int: collate.collate_int_fn,
}


def require_stacked(sample: TracedLeaf | TracedBranch) -> None:
    if isinstance(sample, TracedBranch):
        _require_torchs_function(sample.kind)
        for child in sample.children:
            require_stacked(child)
        return
    _require_torchs_function(type(sample.example))
    _require_torchs_function(torch.Tensor)  # which arrays become first
    dtype, advice = sample.expression.dtype, "return a tensor, or a .copy() of an array"
    try:  # it takes no negative strides, for one
        collated = dtype_of(default_collate([sample.example]))
    except (TypeError, ValueError, RuntimeError, Warning) as error:
        reason = str(error).partition(". ")[0]
        raise Refusal(f"gives a value that default_collate rejects ({reason})", advice) from None
    # It reads scalars as Python's integers, of which it may reject the largest.
    if collated != dtype or (dtype == "uint64" and not sample.expression.shape):
        raise Refusal(f"gives a {dtype} that default_collate converts", advice)


def _require_torchs_function(kind: type) -> None:
    if _function_for(kind, collate.default_collate_fn_map) is not _function_for(kind, _TORCHS_OWN):
        raise Refusal(
            f"gives a {kind.__name__}, for which default_collate_fn_map has been changed",
            "apply that function to whole batches",
        )


def _function_for(kind: type, functions: dict[Any, Any]) -> Any:
    inherited = (function for base, function in functions.items() if issubclass(kind, base))
    return functions.get(kind) or next(inherited, None)
