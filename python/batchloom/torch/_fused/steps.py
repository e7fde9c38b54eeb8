"""One step of a `Compose`: on a canvas if we know the transform, and otherwise on a real image."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache, partial
from operator import attrgetter
from typing import Any

import torch
from PIL import Image
from torch.nn.modules import module

from batchloom._workers import generators
from batchloom.torch._compare import describe
from batchloom.torch._fused.canvas import Canvas, canvas_for
from batchloom.torch._fused.originals import is_original
from batchloom.torch._fused.pillow import noise
from batchloom.torch._fused.tally import Tally, counting_in, leave, thread
from batchloom.torch._fused.tensors import Conversion

Run = Callable[[Any, Any], Any]  # takes a transform and an image
Work = Callable[[Any], Any]  # takes an image

_METHODS = (
    *("__call__", "forward", "get_params", "_augmentation_space"),
    *("make_params", "transform", "check_inputs", "_needs_transform_list"),
)
_OVERRIDES = frozenset((*_METHODS, "_compiled_call_impl", "_transformed_types"))
_GLOBAL_HOOKS, _GLOBAL_PRE_HOOKS = module._global_forward_hooks, module._global_forward_pre_hooks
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
        self,
        kind: type,
        run: Run = call,
        *,
        needs_canvas: bool = True,
        trial: Callable[[], Any] | None = None,
    ) -> None:
        self.run, self.needs_canvas = run, needs_canvas
        self._kind, self._trial = kind, trial
        self._names = [name for name in _METHODS if hasattr(kind, name)]
        self.methods = partial(attrgetter(*self._names), kind)
        self._reviewed: object = None
        self._refusal: str | None = None

    def refusal(self, step: Any) -> str | None:
        """Why this one has to be treated as a transform that we do not know."""
        own = step.__dict__
        if own.get("_forward_hooks") or own.get("_forward_pre_hooks"):
            return f"{self._kind.__name__} has a hook"
        if has_global_hooks():
            return "every module has a forward hook"
        if not own.keys().isdisjoint(_OVERRIDES):
            return f"{self._kind.__name__} has a method of its own"
        if (methods := self.methods()) != self._reviewed:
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
    return step.__name__ if type(step) is type(call) else type(step).__name__


def has_global_hooks() -> bool:
    return bool(_GLOBAL_HOOKS or _GLOBAL_PRE_HOOKS)


def compared(name: str, ours: Work, theirs: Work, canvas: Canvas, differences: list[str]) -> Any:
    """Does some work twice from the same draws: as it was written, and in our way."""
    expected = None
    # If it fails, ours has to fail too.
    with counting_in(None), generators.borrowing(generators.LIBRARIES), suppress(Exception):
        expected = _outcome(theirs(canvas.painted()))
    result = ours(canvas)
    if expected != _outcome(result):
        differences.append(f"the fused {name} gives another result, or draws otherwise")
    return result


@cache
def passes(run: Run, trial: Callable[[], Any]) -> bool:
    """Whether a way does what the transform that `trial` makes does by itself."""
    step = trial()
    return agree(partial(run, step), step, noise(10, 13, 3))


def agree(ours: Work, theirs: Work, image: Image.Image) -> bool:
    """Whether our way, on a canvas, does what the installed library does. It draws nothing."""

    def outcomes(work: Callable[[], Any], tally: Tally | None) -> object:
        torch.default_generator.manual_seed(0)
        with counting_in(tally):
            return [_outcome(work(), ["torch"]) for _ in range(_TRIALS)]

    with generators.borrowing(["torch"]):
        try:
            expected = outcomes(partial(theirs, image), None)
            return outcomes(lambda: ours(canvas_for(image)), Tally()) == expected
        except Exception:
            return False


def _outcome(result: Any, libraries: Iterable[str] = generators.LIBRARIES) -> object:
    """Of some work, in a form that can be compared. A canvas stays one."""
    image = result.painted() if type(result) is Canvas else real(result)
    value = describe(image) if isinstance(image, torch.Tensor) else image
    return value, generators.fingerprints(libraries)
