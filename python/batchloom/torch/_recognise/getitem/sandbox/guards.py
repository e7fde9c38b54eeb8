from collections.abc import Callable, Hashable
from functools import partial
from itertools import repeat, starmap
from operator import eq
from typing import Any

Guard = tuple[Callable[[], object], object]
MISSING: Any = object()


class Guards:
    """Questions whose answers a proof rests on, in the order in which they must be asked.

    They are asked before each batch, so they are built from C functions and run no Python frame.
    """

    def __init__(self) -> None:
        self._guards: dict[Hashable, Guard] = {}

    def as_list(self) -> list[Guard]:
        return list(self._guards.values())

    def same(self, function: Callable[..., Any], *arguments: object) -> Any:
        """The answer, which must remain this very object, or an equal integer."""
        question = partial(function, *arguments)
        answer = question()
        self._guards.setdefault(_key(function, arguments), (question, answer))
        return answer

    def equal(self, function: Callable[..., Any], *arguments: object) -> Any:
        """The same for an answer that is made anew each time, such as a shape."""
        answer = function(*arguments)
        is_equal = map(eq, starmap(function, repeat(arguments)), repeat(answer)).__next__
        self._guards.setdefault(_key(function, arguments), (is_equal, True))
        return answer

    def attribute(self, owner: object, name: str) -> Any:
        return self.same(getattr, owner, name, MISSING)


def _key(function: object, arguments: tuple[object, ...]) -> Hashable:
    """The guard keeps its arguments alive, so their ids stay theirs."""
    return function, *(each if type(each) is str else id(each) for each in arguments)
