from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, NamedTuple

MISSING: Any = object()


class Guard(NamedTuple):
    read: Callable[[], object]
    expected: object
    by_value: bool


class Guards:
    """The answers that a proof rests on, in the order in which they must be read again.

    That happens before each batch, so they come from C functions, which need no Python frame.
    """

    def __init__(self) -> None:
        self._guards: dict[Hashable, Guard] = {}

    def as_list(self) -> list[Guard]:
        return list(self._guards.values())

    def same(self, function: Callable[..., Any], *arguments: object) -> Any:
        """The answer, which must remain this very object."""
        return self._add(function, arguments, by_value=False)

    def equal(self, function: Callable[..., Any], *arguments: object) -> Any:
        """The answer, which must remain equal. For one that is made anew, such as a shape."""
        return self._add(function, arguments, by_value=True)

    def attribute(self, owner: object, name: str) -> Any:
        return self.same(getattr, owner, name, MISSING)

    def _add(self, function: Any, arguments: tuple[object, ...], *, by_value: bool) -> Any:
        read = partial(function, *arguments)
        answer = read()
        # The guard keeps its arguments alive, so their ids stay theirs.
        key = function, *(each if type(each) is str else id(each) for each in arguments)
        self._guards.setdefault(key, Guard(read, answer, by_value))
        return answer
