"""Lending torch's generator to C++, and the few numbers that only torch or Python can give."""

import random
import zlib
from collections.abc import Callable
from functools import cache
from itertools import product
from typing import Any

import numpy as np
import torch

from batchloom.torch._fused.blur import V2, blur_weights
from batchloom.torch._fused.tally import thread

NO_DRAWS: tuple[Any, Any, Any] = np.empty(0, np.uint8), (False, False), None

# A generator's state begins with its seed. Its place and its first word then tell it from others.
_SEED_BYTES, _TELLING = 8, slice(32)


def drawing(work: Callable[..., Any], channels: int = 3, dtype: torch.dtype = torch.float32) -> Any:
    """Lets C++ draw from torch's generator, for images of these channels and this dtype.

    `work` is given the generator's state, its rule for `uniform_`, and an oracle.
    """
    generator = thread.generator or torch.default_generator
    state = generator.get_state()
    words = state.numpy()
    before = words[_TELLING].tobytes()
    try:
        return work(words, uniform_rule(), Oracle(state, channels, dtype))
    finally:
        if (now := generator.get_state().numpy()[_TELLING].tobytes()) != before:
            # Another thread has drawn. From its state or ours, one of us would repeat numbers.
            fresh = torch.Generator().manual_seed(zlib.crc32(now + words.tobytes())).get_state()
            state[_SEED_BYTES:] = fresh[_SEED_BYTES:]
        generator.set_state(state)


class Oracle:
    """Answers C++ while it draws one batch, or one image.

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
