from collections.abc import Iterator
from typing import Any, SupportsIndex, overload

import numpy as np
from numpy.typing import NDArray

from batchloom import _core
from batchloom._util.checks import integer, random_seed
from batchloom.plans._pickling import pack_arguments, unpack_arguments

_ITERATION_CHUNK = 4096


class Permutation:
    """A shuffle of `range(n)` that takes constant memory and is read at any position.

    It is the order in which `Shuffled` visits `n` rows with the same seed and epoch. Index it with
    an integer or a slice, or iterate over it.

    Args:
        n: How many numbers to shuffle.
        seed: Chooses the order.
        epoch: Each epoch has another order for the same seed.

    Example:
        >>> list(bl.Permutation(5, seed=1))
        [1, 0, 3, 4, 2]
        >>> bl.Permutation(10**12)[-2:].tolist()
        [444242037710, 740018821467]
    """

    def __init__(self, n: int, *, seed: int = 0, epoch: int = 0) -> None:
        self._n = integer("n", n)
        self._seed = random_seed(seed)
        self._epoch = integer("epoch", epoch)
        self._native = _core.Permutation(self._n, self._seed, self._epoch)

    def __len__(self) -> int:
        """How many numbers are shuffled."""
        return self._n

    @overload
    def __getitem__(self, position: SupportsIndex) -> int: ...
    @overload
    def __getitem__(self, position: slice) -> NDArray[np.int64]: ...
    def __getitem__(self, position: SupportsIndex | slice) -> int | NDArray[np.int64]:
        """The number at a position, or an array of those in a slice."""
        try:
            chosen = range(self._n)[position]
        except IndexError:
            raise IndexError(f"position {position} is outside a Permutation of {self._n}") from None
        except TypeError:
            raise TypeError(
                f"a position must be an integer or a slice, not {position!r:.60}"
            ) from None
        if isinstance(chosen, int):
            return self._native.at(chosen)
        count = len(chosen)
        return self._native.read(
            chosen.start if count else 0, count, chosen.step if count > 1 else 1
        )

    def __iter__(self) -> Iterator[int]:
        """All the numbers, in their shuffled order."""
        for first in range(0, self._n, _ITERATION_CHUNK):
            yield from self[first : first + _ITERATION_CHUNK].tolist()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self[:], dtype)

    def __getstate__(self) -> dict[str, Any]:
        arguments = {"n": self._n, "seed": self._seed, "epoch": self._epoch}
        return pack_arguments(self, arguments, ("_n", "_seed", "_epoch", "_native"))

    def __setstate__(self, state: dict[str, Any]) -> None:
        Permutation.__init__(self, **unpack_arguments(self, state, ()))

    def __repr__(self) -> str:
        return f"Permutation({self._n}, seed={self._seed}, epoch={self._epoch})"
