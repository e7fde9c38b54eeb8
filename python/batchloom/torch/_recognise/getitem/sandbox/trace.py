from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from batchloom.torch._recognise.getitem.refusal import Refusal
from batchloom.torch._recognise.getitem.sandbox.guards import Guards
from batchloom.torch._recognise.getitem.tree.nodes import Expression

_MOST_STEPS = 5000


class Trace(ABC):
    """The state of one attempt at a proof, which all its values share."""

    array: Callable[[Any, Expression], Any]  # makes a value from an example and an expression

    def __init__(self, index_types: set[type]) -> None:
        self.guards = Guards()
        self.rows = 0  # the proof is for the indices below it
        self.index_types = index_types
        self.checks: list[Expression] = []  # of the data's values, without which it is unsound
        self.refused: Refusal | None = None
        self._steps = 0

    @abstractmethod
    def admit(self, real: Any) -> Any:
        """A real object, as the sandbox may have it. The caller has guarded where it came from."""

    @abstractmethod
    def rule_for(self, function: object) -> Callable[..., Any] | None:
        """What the sandbox runs in place of a real function, if it knows that one."""

    @abstractmethod
    def method_rule(self, kind: type, name: str) -> Callable[..., Any] | None:
        """What the sandbox runs in place of a type's method, if it knows that one."""

    def close(self) -> None:
        """Values refer back to the trace, which would keep the data until the collector runs."""
        vars(self).clear()

    @contextmanager
    def step(self) -> Iterator[None]:
        """Remembers a refusal, in case C code on the way out drops it."""
        try:
            self._steps += 1
            if self._steps > _MOST_STEPS:
                raise Refusal(f"takes more than {_MOST_STEPS} steps")
            yield
        except Refusal as refusal:
            self.refused = refusal
            raise
