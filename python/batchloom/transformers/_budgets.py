"""The budgets of `Buckets`, applied to the tensors that a collator makes."""

import math
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch

from batchloom._sampler.ranks import Ranks
from batchloom._sampler.sampler import Sampler
from batchloom._schema.sizes import Counts, DataSizes, Sequences
from batchloom._util.checks import naming
from batchloom._util.terminal import listed
from batchloom.plans import Plan, arguments_of, batching_plan, with_arguments
from batchloom.transformers._inputs import Batch

_PAIR = ("chosen_input_ids", "rejected_input_ids")  # which CPO and ORPO join into one tensor
_OLDER_KTO = "completion_input_ids"  # with the prompt, despite its name


class Budgets:
    """A plan whose `by` and `max_tokens` name keys of the collator's batches.

    A row's length is the width that the collator gives it alone. It may become several lines of a
    tensor, as a preference pair becomes two, and the plan then gets that much less of the budget.

    Args:
        sample: A batch, which shows the keys.
    """

    def __init__(
        self, plan: Plan, collator: Callable[[list[Any]], Batch], sample: Batch, main_input: str
    ) -> None:
        self._plan, (_, arguments) = plan, arguments_of(batching_plan(plan))
        self._collator = collator
        known = [key for key, value in sample.items() if torch.is_tensor(value) and value.ndim > 1]
        by, budgets = arguments["by"], arguments["max_tokens"] or {}
        if main_input not in known and _OLDER_KTO in known:
            main_input = _OLDER_KTO
        self._joins_pair = by is None and main_input not in known and {*_PAIR} <= {*known}
        by = _PAIR if self._joins_pair else by or main_input
        self._by = (by,) if isinstance(by, str) else by
        self._budgets = budgets if isinstance(budgets, dict) else dict.fromkeys(self._by, budgets)
        self._keys = list(dict.fromkeys([*self._by, *self._budgets]))
        for key in self._keys:
            if key not in known:
                raise ValueError(
                    f"the collator makes no sequences called {key!r}, but {listed(known) or 'none'}"
                    "; name those that the model runs on in the plan's by and max_tokens"
                )

    def shapes_of(self, rows: list[Any]) -> Counts:
        """The lines and the width that each row has by itself, of shape (rows, keys, 2)."""
        batches = (self._collator([row]) for row in rows)
        return np.array([[_shape(batch[key]) for key in self._keys] for batch in batches], np.int64)

    def sampler(self, shapes: Counts, sizes: DataSizes, seed: int, ranks: Ranks) -> Sampler:
        """A sampler whose batches keep the budgets, for rows of these shapes."""
        lines = dict(zip(self._keys, shapes[..., 0].max(0, initial=1).tolist(), strict=True))
        if self._joins_pair:
            lines.update(dict.fromkeys(_PAIR, sum(lines[key] for key in _PAIR)))
        for number, key in enumerate(self._keys):
            sizes.sequences[key] = Sequences(np.ascontiguousarray(shapes[:, number, 1]))
        budgets = {key: budget // lines[key] for key, budget in self._budgets.items()}
        most = max(lines.values())
        with naming(f"with {most} sequences for each row") if most > 1 else nullcontext():
            plan = with_arguments(self._plan, by=self._by, max_tokens=budgets or None)
            return Sampler(plan, sizes, seed, ranks)

    def require_kept(self, batch: Batch) -> None:
        for key, budget in self._budgets.items():
            lines, width = _shape(batch[key])
            if lines * width > budget:
                raise ValueError(
                    f"the collator made {key!r} {lines:,} by {width:,}, which is over "
                    f"max_tokens={budget:,}, since rows came out longer than they did alone; give "
                    "the plan a batch_size instead"
                )


def _shape(tensor: torch.Tensor) -> tuple[int, int]:
    """Lines and width. Tokens run along the last axis, and features along the second."""
    axis = 1 if tensor.is_floating_point() else tensor.ndim - 1
    return math.prod(tensor.shape[:axis]), tensor.shape[axis]
