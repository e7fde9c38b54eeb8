"""Finds a dataset's own random generators that draw the same numbers in several workers.

torch seeds the global generators of each worker, but one that a dataset holds is only copied.
"""

import random
import sys
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from types import FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np

_MOST_OBJECTS, _MOST_ITEMS = 1000, 32  # to look at, in all and in one container
_BATCHES = 16  # in which a generator has to draw
_MOST_WORDS = 1 << 22  # that a Mersenne Twister is taken to draw for one batch
_TWISTER = "MT19937"


class Sighting(NamedTuple):
    """A generator's states in one worker: as that began, and after the first batch that drew."""

    name: str
    before: dict[str, Any]
    after: dict[str, Any]


class Spotter:
    """Watches the generators that a worker can reach from an object."""

    def __init__(self, source: object) -> None:
        self._watched: list[tuple[str, Any, dict[str, Any]]] = []
        with suppress(Exception):  # an odd object, such as a proxy, must not end the worker
            self._watched += ((name, each, _state(each)) for name, each in _generators_in(source))
        self._left = _BATCHES

    def moved(self) -> list[Sighting]:
        """The generators that have drawn by now. Each is reported once."""
        self._left -= 1
        found, watched, self._watched = [], self._watched, []
        for name, generator, before in watched:
            if (after := _state(generator)) != before:
                found.append(Sighting(name, before, after))
            elif self._left:
                self._watched.append((name, generator, before))
        return found


def repeating(sightings: Iterable[Sighting]) -> list[str]:
    """The names of the generators that two workers began alike, and neither has seeded anew."""
    found: list[str] = []
    counts: Counter[tuple[str, str]] = Counter()
    for name, before, after in sightings:
        if name not in found and counts[name, "seeded"] < 2:
            key = name, repr(before) if _goes_on(before, after) else "seeded"
            counts[key] += 1
            if counts[key] == 2 and key[1] != "seeded":
                found.append(name)
    return found


def _goes_on(before: dict[str, Any], after: dict[str, Any]) -> bool:
    if before["bit_generator"] != _TWISTER:  # the others keep a trace of their seed
        return all(before["state"].get(key) == after["state"].get(key) for key in ("inc", "key"))
    words, (first, second) = _words(before, _MOST_WORDS), _words(after, 2)
    return bool(((words[:-1] == first) & (words[1:] == second)).any())


def _words(state: dict[str, Any], count: int) -> Any:
    twister: Any = np.random.MT19937(0)
    twister.state = state
    return twister.random_raw(count)


def _state(generator: Any) -> dict[str, Any]:
    """A generator's state in NumPy's form, but with lists for arrays."""
    if isinstance(generator, random.Random):
        *words, position = random.Random.getstate(generator)[1]
        return {"bit_generator": _TWISTER, "state": {"key": words, "pos": position}}
    if isinstance(generator, np.random.Generator):
        state = dict(generator.bit_generator.state)
    elif isinstance(generator, np.random.RandomState):
        state = dict(generator.get_state(legacy=False))
    else:
        words = generator.get_state().numpy().tobytes()
        return {"bit_generator": "torch", "state": {"key": generator.initial_seed(), "all": words}}
    inner = {key: np.asarray(value).tolist() for key, value in state["state"].items()}
    return {"bit_generator": state["bit_generator"], "state": inner}


def _generators_in(source: object) -> Iterator[tuple[str, Any]]:
    """The generators that an object leads to, by name. The search runs none of its code."""
    torch = sys.modules.get("torch")
    kinds = random.Random, np.random.Generator, np.random.RandomState
    kinds += (torch.Generator,) if torch else ()  # type: ignore[assignment]
    everybodys = random._inst, np.random.mtrand._rand, torch and torch.default_generator
    seen = set(map(id, everybodys))
    queue = deque([("", source)])
    while queue and len(seen) < _MOST_OBJECTS:
        name, value = queue.popleft()
        if id(value) not in seen:
            seen.add(id(value))
            if issubclass(type(value), kinds):
                yield name, value
            else:
                queue += _parts(name, value)


def _parts(name: str, value: Any) -> Iterator[tuple[str, object]]:
    """What an object refers to, each by the name that its author knows it by."""
    kind = type(value)
    if kind in (list, tuple, dict):
        items = islice(value.values() if kind is dict else value, _MOST_ITEMS)
        yield from ((name, each) for each in items if type(each) not in (int, float, str))
    elif kind is partial:
        yield from ((name, each) for each in (value.func, value.args, value.keywords))
    elif kind is MethodType:
        yield name, value.__self__
    elif kind is FunctionType:
        code, module = value.__code__, value.__globals__
        for key, cell in zip(code.co_freevars, value.__closure__ or (), strict=True):
            with suppress(ValueError):  # it is empty
                yield key, cell.cell_contents
        if not _is_plumbing(value):
            yield from ((key, module[key]) for key in code.co_names if key in module)
    elif not issubclass(kind, (type, ModuleType)):
        members: dict[str, object] = {}
        for base in reversed(kind.__mro__):
            for key, each in vars(base).items():
                if type(each) is MemberDescriptorType and "__slots__" in vars(base):
                    with suppress(AttributeError):
                        members[key] = each.__get__(value)
                elif not _is_plumbing(base):
                    members[key] = each
        with suppress(AttributeError):
            members |= object.__getattribute__(value, "__dict__")
        yield from ((f"{kind.__name__}.{key}", each) for key, each in members.items())


def _is_plumbing(thing: Any) -> bool:
    package = str(thing.__module__).partition(".")[0]
    return package in sys.stdlib_module_names or package in ("batchloom", "numpy", "torch")
