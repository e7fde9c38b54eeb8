"""The global random generators of torch, NumPy and Python. Their states are JSON values."""

import array
import ctypes
import random
import zlib
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch

from batchloom._util.seeds import borrowing as borrowing

States = dict[str, Any]  # by library
LIBRARIES = ("torch", "numpy", "python")

_MT19937_BYTES = 624 * 4 + 4  # its words, and its position among them


def states_of(libraries: Iterable[str]) -> States:
    return {name: _GENERATORS[name].get() for name in libraries}


def fingerprints(libraries: Iterable[str]) -> dict[str, str]:
    """A short digest of each one's state, which is the same in any process."""
    found = {}
    for name in libraries:
        mark = _GENERATORS[name].mark()
        text = mark if type(mark) is bytes else repr(_GENERATORS[name].get()).encode()
        found[name] = f"{zlib.crc32(text):08x}{zlib.adler32(text):08x}"
    return found


def restore(states: Mapping[str, Any]) -> None:
    for name, state in states.items():
        _GENERATORS[name].set(state)


def seed(seeds: Mapping[str, int]) -> None:
    for name, number in seeds.items():
        _GENERATORS[name].seed(number)


class Tracker:
    """Follows all three generators. Most batches move few of them, and that is quick to see."""

    def __init__(self) -> None:
        self._marks: dict[str, object] = {}
        self._states: States = {}
        self.moved()

    def moved(self) -> States:
        """The states that are new since the last call."""
        # NumPy can give a normal number that it had kept, without moving its bits.
        unseen = self._states.get("numpy", {}).get("has_gauss")
        found = {}
        for name, generator in _GENERATORS.items():
            mark = generator.mark()
            if mark is None or mark != self._marks.get(name) or (unseen and name == "numpy"):
                found[name], self._marks[name] = generator.get(), mark
        self._states.update(found)
        return found


def encode_torch(generator: torch.Generator) -> str:
    return _bytes_of(generator).hex()


def decode_torch(text: str) -> torch.Tensor:
    return torch.frombuffer(bytearray.fromhex(text), dtype=torch.uint8)


def _bytes_of(generator: torch.Generator) -> bytes:
    state = generator.get_state()  # whose `numpy()` fails inside a transform of torch.func
    return ctypes.string_at(state.data_ptr(), state.numel())


def _get_numpy() -> Any:
    def plain(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            return [value.dtype.str, value.tobytes().hex()]
        return {key: plain(each) for key, each in value.items()} if type(value) is dict else value

    return plain(np.random.get_state(legacy=False))  # noqa: NPY002


def _set_numpy(state: Any) -> None:
    def native(value: Any) -> Any:
        if type(value) is list:
            return np.frombuffer(bytearray.fromhex(value[1]), value[0])
        return {key: native(each) for key, each in value.items()} if type(value) is dict else value

    np.random.set_state(native(state))  # noqa: NPY002


def _mark_numpy() -> bytes | None:
    bits: Any = np.random.mtrand._rand._bit_generator
    known = type(bits) is np.random.MT19937
    return ctypes.string_at(bits.ctypes.state_address, _MT19937_BYTES) if known else None


def _get_python() -> Any:
    version, words, gauss = random.getstate()
    return [version, array.array("I", words).tobytes().hex(), gauss]


def _set_python(state: Any) -> None:
    version, words, gauss = state
    random.setstate((version, tuple(array.array("I", bytes.fromhex(words))), gauss))


class _Generator(NamedTuple):
    get: Callable[[], Any]
    set: Callable[[Any], object]
    seed: Callable[[int], object]
    mark: Callable[[], object]  # equal for equal states, or None


_GENERATORS = {
    "torch": _Generator(
        lambda: encode_torch(torch.default_generator),
        lambda state: torch.set_rng_state(decode_torch(state)),
        torch.default_generator.manual_seed,  # and not the GPUs', as `torch.manual_seed` would
        lambda: _bytes_of(torch.default_generator),
    ),
    "numpy": _Generator(
        _get_numpy,
        _set_numpy,
        lambda number: np.random.seed(number % 2**32),  # noqa: NPY002
        _mark_numpy,
    ),
    "python": _Generator(_get_python, _set_python, random.seed, random.getstate),
}
