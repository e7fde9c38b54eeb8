"""One step of a `Compose`: on a canvas if we know the transform, and otherwise on a real image."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from operator import attrgetter
from types import BuiltinFunctionType, FunctionType, MethodType
from typing import Any

import torch
from PIL import Image

from batchloom._workers import generators
from batchloom.torch._collate import has_a_mode
from batchloom.torch._compare import describe
from batchloom.torch._fused.canvas import Canvas, canvas_for
from batchloom.torch._fused.originals import METHODS, alteration, is_original
from batchloom.torch._fused.pillow import noise
from batchloom.torch._fused.tally import Tally, counting_in, leave, thread
from batchloom.torch._fused.tensors import Conversion
from batchloom.torch._fused.trials import on_trial

Run = Callable[[Any, Any], Any]  # takes a transform and an image
Work = Callable[[Any], Any]  # takes an image

_FUNCTIONS = FunctionType, BuiltinFunctionType, MethodType
_TRIALS = 4


def call(step: Any, image: Any) -> Any:
    return step(image)


class Way:
    """How we run the transforms of one class.

    Args:
        needs_canvas: Whether `run` takes only a canvas. Otherwise it takes whatever came before.
        trial: If `run` repeats some of the class's code, makes a transform on which to try it.
    """

    def __init__(
        self, kind: type, run: Run, *, needs_canvas: bool, trial: Callable[[], Any] | None
    ) -> None:
        self.run, self.needs_canvas = run, needs_canvas
        self._kind, self._trial = kind, trial
        self._names = [name for name in METHODS if hasattr(kind, name)]
        self._methods = partial(attrgetter(*self._names), kind)
        self._reviewed: object = None
        self._refusal: str | None = None

    def refusal(self, step: Any) -> str | None:
        """Why this one has to be treated as a transform that we do not know."""
        if reason := alteration(step):
            return reason
        if self._trial is not None and not has_usual_numbers():
            return f"{self._kind.__name__} runs under another default dtype or device"
        if (methods := self._methods()) != self._reviewed:
            self._refusal, self._reviewed = self._review(), methods
        return self._refusal

    def _review(self) -> str | None:
        for name in self._names:
            if not is_original(getattr(self._kind, name), name):
                return f"{self._kind.__name__}.{name} has been replaced"
        if self._trial is not None and not passes(self.run, self._trial):
            self.run = call
        return None


WAYS: dict[type, Way] = {}


def advance(step: Any, image: Any) -> Any:
    way = WAYS.get(type(step))
    if way is None:
        return _as_it_is(step, image, f"{_name(step)} is an unknown step")
    if refusal := way.refusal(step):
        return _as_it_is(step, image, refusal)
    if not way.needs_canvas:
        return way.run(step, image)
    if type(image) is not Canvas:
        image = real(image)
        if (canvas := canvas_for(image)) is None:
            if isinstance(image, torch.Tensor):
                leave(f"{_name(step)} is given tensors")
            return step(image)
        image = canvas
    if (tally := thread.tally) is not None and tally.differences is not None:
        return compared(_name(step), partial(way.run, step), step, image, tally.differences)
    return way.run(step, image)


def real(image: Any) -> Any:
    return image.real() if type(image) is Canvas or type(image) is Conversion else image


def _as_it_is(step: Any, image: Any, reason: str) -> Any:
    leave(reason)
    return step(real(image))


def _name(step: Any) -> str:
    return step.__name__ if type(step) in _FUNCTIONS else type(step).__name__


def has_usual_numbers() -> bool:
    """Whether torch makes float32 on the CPU, which our own ways to draw take for granted."""
    return torch.get_default_dtype() is torch.float32 and not has_a_mode()


def compared(name: str, ours: Work, theirs: Work, canvas: Canvas, differences: list[str]) -> Any:
    """Does some work twice from the same draws: as it was written, and in our way."""
    expected = None
    # If it fails, ours has to fail too.
    with counting_in(None), generators.borrowing(generators.LIBRARIES), suppress(Exception):
        expected = _value(theirs(canvas.painted())), generators.fingerprints(generators.LIBRARIES)
    result = ours(canvas)
    if expected != (_value(result), generators.fingerprints(generators.LIBRARIES)):
        differences.append(f"the fused {name} gives another result, or draws otherwise")
    return result


@cache
def passes(run: Run, trial: Callable[[], Any]) -> bool:
    """Whether a way does what the transform that `trial` makes does by itself."""
    step = trial()
    return agree(partial(run, step), step, noise(10, 13, 3))


def agree(ours: Work, theirs: Work, image: Image.Image, *, uses_python: bool = False) -> bool:
    """Whether our way, on a canvas, does what the installed library does."""

    def outcome(work: Callable[[], Any], tally: Tally | None) -> object:
        with counting_in(tally):
            return on_trial(
                lambda: [_value(work()) for _ in range(_TRIALS)], uses_python=uses_python
            )

    try:
        expected = outcome(partial(theirs, image), None)
        return outcome(lambda: ours(canvas_for(image)), Tally()) == expected
    except Exception:
        return False


def _value(result: Any) -> object:
    """A step's result in a form that can be compared. A canvas stays one."""
    image = result.painted() if type(result) is Canvas else real(result)
    return describe(image) if isinstance(image, torch.Tensor) else image
