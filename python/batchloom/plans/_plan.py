import inspect
from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from batchloom import _core


class Outline(NamedTuple):
    """All that a plan may know of the data."""

    rows: int
    part_sizes: dict[str, list[int]]  # of each Concat, by column


class Binding(NamedTuple):
    """A plan fitted to one outline."""

    native: _core.Plan
    inputs: tuple[object, ...] = ()  # what it read besides the row count, for the fingerprint


class Plan(ABC):
    """Immutable settings, which any number of loaders may share.

    A subclass keeps each argument of its constructor in an attribute of the same name.
    """

    @abstractmethod
    def _bind(self, outline: Outline) -> Binding: ...

    def _settings(self) -> dict[str, object]:
        """The arguments that are not at their default, so a new option changes no fingerprint."""
        settings = {}
        for name, parameter in inspect.signature(type(self)).parameters.items():
            value = getattr(self, name)
            if isinstance(value, np.ndarray) or value != parameter.default:
                settings[name] = value
        return settings

    def __setattr__(self, name: str, value: object) -> None:
        if name in self.__dict__:
            raise AttributeError(f"a plan cannot be changed; make a new one with another {name}")
        super().__setattr__(name, value)

    def __repr__(self) -> str:
        arguments = (f"{name}={_brief(value)}" for name, value in self._settings().items())
        return f"{type(self).__name__}({', '.join(arguments)})"


def _brief(value: object) -> str:
    if isinstance(value, np.ndarray):
        return repr(value.tolist()) if value.size <= 8 else f"<{value.size:,} values>"
    return repr(value)
