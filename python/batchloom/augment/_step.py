"""What all steps share, and the plain dicts in which a column stores them."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

from batchloom import _core
from batchloom._util.checks import choice, naming
from batchloom.augment._values import number

V2 = 1  # the dialect of torchvision in which steps draw, as C++ numbers it

_KINDS: dict[str, type["Step"]] = {}


class Frame(NamedTuple):
    """The crops that steps work on."""

    size: tuple[int, int]
    channels: int
    # How a warp makes its pixels: its interpolation, as C++ numbers it, and its fill.
    resampling: tuple[int, tuple[int, int, int]]


@dataclass(frozen=True)
class Step(ABC):
    """One step of an augmentation. Steps are values: they compare, print and pickle.

    In place of one, `Images` also takes a dict of its name and its arguments, as a config file
    holds it: `{"step": "Rotate", "degrees": 10}`.

    Args:
        p: The chance that an image gets the step. Every step takes it, as a keyword.

    Example:
        >>> bl.augment.Invert(p=0.5)
        Invert(p=0.5)
    """

    p: float = field(default=1.0, kw_only=True)

    def __init_subclass__(cls) -> None:
        _KINDS.setdefault(cls.__name__, cls)

    def __post_init__(self) -> None:
        with naming(type(self).__name__):
            checked = {"p": number("p", self.p, 0, 1), **self._checked()}
        vars(self).update(checked)

    def _checked(self) -> dict[str, Any]:
        """Its other arguments, as plain values."""
        return {}

    @abstractmethod
    def _native(self, frame: Frame) -> list[_core.Step]:
        """What it does to an image that gets it."""


def as_steps(given: Any) -> tuple[Step, ...]:
    """Steps from one or several, each of which may be a dict."""
    several = isinstance(given, Sequence) and not isinstance(given, str)
    return tuple(map(_as_step, given if several else [given]))


def as_dict(step: Step) -> dict[str, Any]:
    """A step in a form that JSON can hold."""
    values = {each.name: getattr(step, each.name) for each in fields(step)}
    if "steps" in values:
        values["steps"] = list(map(as_dict, values["steps"]))
    return {"step": type(step).__name__, **values}


def native_step(step: Step, frame: Frame) -> _core.Step:
    """A step with its chance, as C++ takes it. Raises ValueError if it does not suit the frame."""
    with naming(type(step).__name__):
        return _core.Step.random_apply(step.p, step._native(frame))


def _as_step(given: Any) -> Step:
    if type(given) in _KINDS.values():
        step: Step = given
        return step
    if not isinstance(given, Mapping):
        raise TypeError(f"{given!r:.60} is not a step; use those of bl.augment, such as Rotate(10)")
    arguments = dict(given)
    return _KINDS[choice("step", arguments.pop("step", None), sorted(_KINDS))](**arguments)
