"""Trying transforms out, without a number being taken from the program's generator."""

from collections.abc import Callable
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from batchloom._workers import generators
from batchloom.torch._fused.tally import thread

_DRAWS = {"bernoulli", "multinomial", "normal", "rand", "randint", "randn", "randperm", "uniform"}


class _Redirect(TorchFunctionMode):
    """Transforms take no generator. A mode gives them one, and holds for this thread alone."""

    def __torch_function__(
        self, function: Any, types: Any, given: Any = (), options: Any = None
    ) -> Any:
        options = options or {}
        if function.__name__.rstrip("_") in _DRAWS and options.get("generator") is None:
            options = {**options, "generator": thread.generator}
        return function(*given, **options)


def on_trial(work: Callable[[], object], *, uses_python: bool = False) -> object:
    """What `work` gives from always the same draws, and where it leaves the generators.

    Other threads may be drawing meanwhile, so torch's own generator is never touched. Python's has
    to be borrowed, but only v1's `RandomChoice` uses that.
    """
    borrowed = ["python"] if uses_python else []
    outer, thread.generator = thread.generator, torch.Generator().manual_seed(0)
    try:
        with generators.borrowing(borrowed), _Redirect():
            result = work()
            return result, generators.encode_torch(thread.generator), generators.states_of(borrowed)
    finally:
        thread.generator = outer


def is_on_trial() -> bool:
    return thread.generator is not None
