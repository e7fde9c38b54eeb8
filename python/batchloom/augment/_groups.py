"""Steps that are made of other steps."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from batchloom import _core
from batchloom.augment._erase import Erase
from batchloom.augment._step import V2, Frame, Step, as_steps, native_step
from batchloom.augment._values import number


@dataclass(frozen=True)
class AllOf(Step):
    """Takes all of its steps in turn, or by the chance `p` either all or none.

    Example:
        >>> step = bl.augment.AllOf([bl.augment.Rotate(10), bl.augment.Invert()], p=0.3)
        >>> images = bl.Images(np.zeros((4, 32, 32, 3), np.uint8), size=32, augment=step)
    """

    steps: Sequence[Step]

    def _checked(self) -> dict[str, Any]:
        return {"steps": _members(self.steps)}

    def _native(self, frame: Frame) -> list[_core.Step]:
        return [native_step(step, frame) for step in self.steps]


@dataclass(frozen=True)
class OneOf(Step):
    """Takes one of its steps: each as often as the others, or in proportion to `weights`.

    Example:
        >>> step = bl.augment.OneOf([bl.augment.Equalize(), bl.augment.Invert()])
        >>> images = bl.Images(np.zeros((4, 32, 32, 3), np.uint8), size=32, augment=step)
    """

    steps: Sequence[Step]
    weights: Sequence[float] | None = field(default=None, kw_only=True)

    def _checked(self) -> dict[str, Any]:
        steps = _members(self.steps)
        if self.weights is None:
            return {"steps": steps}
        weights = tuple(number("a weight", weight, 0, 1e30) for weight in self.weights)
        if len(weights) != len(steps) or not any(weights):
            raise ValueError(f"weights must be {len(steps)} numbers, not all 0, but are {weights}")
        return {"steps": steps, "weights": weights}

    def _native(self, frame: Frame) -> list[_core.Step]:
        branches = [[native_step(step, frame)] for step in self.steps]
        return [_core.Step.random_choice(branches, self.weights or [], V2)]


def _members(given: Any) -> tuple[Step, ...]:
    steps = as_steps(given)
    if not steps:
        raise ValueError("it needs at least one step")
    if any(isinstance(step, Erase) for step in steps):
        raise ValueError("it cannot hold Erase; put that at the end of augment")
    return steps
