"""The few numbers of a batch that only torch itself, or Python's generator, can give."""

import random
import sys
from functools import cache
from itertools import product
from typing import Any

import numpy as np
import torch

V1, V2 = 0, 1  # the dialects, as C++ numbers them

_WEIGHT_MODULES = {
    V1: "torchvision.transforms._functional_tensor",
    V2: "torchvision.transforms.v2.functional._misc",
}
_CPU = torch.device("cpu")


class Oracle:
    """Answers C++ while it draws one batch.

    Args:
        state: That of torch's generator, which C++ keeps up to date whenever it asks.
        channels: Those of the finished images.
        dtype: Theirs too.
    """

    def __init__(self, state: torch.Tensor, channels: int, dtype: torch.dtype) -> None:
        self._state, self._channels, self._dtype = state, channels, dtype
        self._python_start: Any = None  # the state of Python's generator before its first choice
        self._python_choices = 0

    def exp(self, power: float) -> float:
        return torch.tensor([power]).exp().item()

    def linspace(self, end: float, count: int, place: int) -> float:
        return torch.linspace(0.0, end, count)[place].item()

    def blur_weights(self, count: int, sigma: float, dialect: int) -> list[float]:
        return blur_weights(count, sigma, dialect)

    def choose(self, weights: list[float], dialect: int) -> int:
        """The branch that `RandomChoice` takes."""
        if dialect == V2:
            return int(self._drawn(torch.tensor(weights).multinomial, 1))
        if not self._python_choices:
            self._python_start = random.getstate()
        self._python_choices += 1
        return random.choices(range(len(weights)), weights)[0]

    def take_back(self, choices: int) -> None:
        """Undoes the latest choices of Python's generator, each of which took one number."""
        self._python_choices -= choices
        random.setstate(self._python_start)
        for _ in range(self._python_choices):
            random.random()

    def normal(self, height: int, width: int) -> bytes:
        """The noise of `RandomErasing`."""
        noise = self._drawn(torch.empty(self._channels, height, width).normal_)
        return noise.to(self._dtype).flatten().view(torch.uint8).numpy().tobytes()

    def _drawn(self, draw: Any, *arguments: int) -> torch.Tensor:
        generator = torch.Generator().set_state(self._state)
        drawn: torch.Tensor = draw(*arguments, generator=generator)
        self._state.copy_(generator.get_state())
        return drawn


def blur_weights(count: int, sigma: float, dialect: int) -> list[float]:
    """Torchvision's own weights for one axis of a blur, which v1 and v2 round differently."""
    make = sys.modules[_WEIGHT_MODULES[dialect]]._get_gaussian_kernel1d
    # Older releases of v1 take neither a dtype nor a device.
    return list(make(*(count, sigma, torch.float32, _CPU)[: make.__code__.co_argcount]).tolist())


@cache
def uniform_rule() -> tuple[bool, bool] | None:
    """Whether `uniform_` fuses its multiply and add, and whether it wraps its upper bound round.

    None if neither way gives torch's numbers.
    """
    # Between the second pair, one draw in four rounds to the upper bound.
    bounds = [(0.3, 1.7), (1, 1 + 2**-22)] * 48
    generator = torch.Generator().manual_seed(0)
    theirs = [torch.empty(1).uniform_(*pair, generator=generator).item() for pair in bounds]
    generator.manual_seed(0)
    shares = np.array([torch.rand(1, generator=generator).item() for _ in bounds])
    low, high = np.array(bounds, np.float32).T
    exact = shares * (high - low)
    for fused, wraps in product((False, True), repeat=2):
        ours = ((exact if fused else exact.astype(np.float32)) + low).astype(np.float32)
        if np.array_equal(np.where(wraps & (ours == high), low, ours), theirs):
            return fused, wraps
    return None
