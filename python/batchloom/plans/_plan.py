import inspect
from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from batchloom import _core
from batchloom._markers import Marker
from batchloom._outline import Outline


class Binding(NamedTuple):
    """A plan fitted to one outline."""

    native: _core.Plan
    # What it read besides rows and sizes. It goes into the fingerprint.
    inputs: tuple[object, ...] = ()
    markers: tuple[Marker, ...] = ()  # keys that it adds to each batch
    overlong: int = 0  # sequences that it skips, truncates or splits


class Plan(ABC):
    """Immutable settings, which any number of loaders may share.

    A subclass keeps each argument of its constructor in an attribute of the same name.
    """

    @abstractmethod
    def _bind(self, outline: Outline) -> Binding: ...

    def _across(self, world_size: int) -> "Plan":
        """The plan of all ranks together, where that is not this one."""
        return self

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
