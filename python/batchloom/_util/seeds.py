"""Seeding a call of the user's code: an `rng` of its own, and the global generators."""

import random
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

import numpy as np
from numpy.random import PCG64, Generator, SeedSequence
from numpy.random.bit_generator import ISpawnableSeedSequence
from numpy.typing import NDArray

Seed = NDArray[np.uint64]  # four words for an `rng`, then one each for Python, NumPy and torch
FOR_COLLATE, FOR_TRANSFORM = range(2)  # the purposes for which a batch has a seed
_Result = TypeVar("_Result")


class _Words(ISpawnableSeedSequence):
    """A PCG64's words, which are well mixed already. A `SeedSequence` would be slow."""

    def __init__(self, words: Seed) -> None:
        self._words = words
        self._parent: SeedSequence | None = None

    def generate_state(self, n_words: int, dtype: Any = np.uint32) -> Any:
        if n_words == len(self._words) and dtype is np.uint64:
            return self._words
        return SeedSequence(self._words).generate_state(n_words, dtype)

    def spawn(self, n_children: int) -> Any:
        self._parent = self._parent or SeedSequence(self._words)
        return self._parent.spawn(n_children)


def seed_from(number: int, *more: int) -> Seed:
    return np.asarray(SeedSequence(number, spawn_key=more).generate_state(7, np.uint64), np.uint64)


def new_rng(seed: Seed) -> Generator:
    return Generator(PCG64(_Words(seed[:4])))  # type: ignore[arg-type]


class GlobalGenerators:
    """The generators of Python and NumPy, and torch's for the CPU if torch has been imported."""

    def __init__(self) -> None:
        self.torch: Any = sys.modules.get("torch")

    def seed(self, seed: Seed) -> None:
        python, numpy, torch = seed[4:].tolist()
        random.seed(python)
        np.random.seed(numpy >> 32)  # noqa: NPY002
        if self.torch:
            self.torch.default_generator.manual_seed(torch)


def with_global_generators(call: Callable[[GlobalGenerators], _Result]) -> _Result:
    """Lends the global generators to a call that seeds them, and puts them back afterwards.

    A call that imports torch may have drawn from it unseeded, and so is made again.
    """
    while True:
        generators = GlobalGenerators()
        with borrowing(["python", "numpy", "torch"] if generators.torch else ["python", "numpy"]):
            result = call(generators)
        if generators.torch is sys.modules.get("torch"):
            return result


@contextmanager
def borrowing(libraries: Iterable[str]) -> Iterator[None]:
    """Puts the global generators of these libraries back afterwards."""
    undo = list(map(_undo, libraries))
    try:
        yield
    finally:
        for each in undo:
            each()


def _undo(library: str) -> Callable[[], object]:
    if library == "python":
        return partial(random.setstate, random.getstate())
    if library == "numpy":
        state: Any = np.random.get_state(legacy=False)  # noqa: NPY002
        if state["bit_generator"] == "MT19937":  # it reads its words one by one, slowly in an array
            state["state"]["key"] = state["state"]["key"].tolist()
        return partial(np.random.set_state, state)
    generator = sys.modules["torch"].default_generator
    return partial(generator.set_state, generator.get_state())
