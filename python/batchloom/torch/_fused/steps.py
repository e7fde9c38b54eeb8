"""One step of a `Compose`: on a canvas if we know the transform, and otherwise on a real image."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from operator import attrgetter
from typing import Any

import torch
from torch.nn.modules import module

from batchloom._workers import generators
from batchloom.torch._compare import describe
from batchloom.torch._fused.canvas import Canvas, canvas_for
from batchloom.torch._fused.originals import is_original
from batchloom.torch._fused.pillow import noise
from batchloom.torch._fused.tally import Tally, counting_in, leave, thread
from batchloom.torch._fused.tensors import Conversion

Run = Callable[[Any, Any], Any]  # takes a transform and an image

_METHODS = (
    *("__call__", "forward", "get_params", "_augmentation_space"),
    *("make_params", "transform", "check_inputs", "_needs_transform_list"),
)
_OVERRIDES = frozenset((*_METHODS, "_compiled_call_impl"))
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
        self._read = attrgetter(*self._names)
        self._methods: object = None
        self._refusal: str | None = None

    def refusal(self, step: Any) -> str | None:
        """Why this one has to be treated as a transform that we do not know."""
        own = step.__dict__
        if own.get("_forward_hooks") or own.get("_forward_pre_hooks"):
            return f"{self._kind.__name__} has a hook"
        if _GLOBAL_HOOKS or _GLOBAL_PRE_HOOKS:
            return "every module has a forward hook"
        if not own.keys().isdisjoint(_OVERRIDES):
            return f"{self._kind.__name__} has a method of its own"
        if (methods := self._read(self._kind)) != self._methods:
            self._refusal, self._methods = self._review(), methods
        return self._refusal

    def _review(self) -> str | None:
        for name in self._names:
            if not is_original(getattr(self._kind, name), name):
                return f"{self._kind.__name__}.{name} has been replaced"
        if self._trial is not None and not _passes(self.run, self._trial):
            self.run = call
        self._trial = None
        return None


WAYS: dict[type, Way] = {}


def compose(steps: Iterable[Any], image: Any) -> Any:
    """The result may be unpainted, so only `real` and `advance` can take it."""
    for step in steps:
        image = advance(step, image)
    return image


def advance(step: Any, image: Any) -> Any:
    way = WAYS.get(type(step))
    if way is None:
        return _as_it_is(step, image, f"{_name(step)} has no C++ kernel")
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
        return _compared(way.run, step, image, tally.differences)
    return way.run(step, image)


def real(image: Any) -> Any:
    return image.real() if type(image) is Canvas or type(image) is Conversion else image


def _as_it_is(step: Any, image: Any, reason: str) -> Any:
    leave(reason)
    return step(real(image))


def _name(step: Any) -> str:
    return step.__name__ if type(step) is type(call) else type(step).__name__


def _compared(run: Run, step: Any, canvas: Canvas, differences: list[str]) -> Any:
    """Runs the step twice from the same draws: as it was written, and in our way."""
    expected = None
    # If it fails, ours has to fail too.
    with counting_in(None), generators.borrowing(generators.LIBRARIES), suppress(Exception):
        expected = _outcome(step(canvas.painted()))
    result = run(step, canvas)
    if expected != _outcome(result):
        differences.append(f"the fused {_name(step)} gives another result, or draws otherwise")
    return result


def _outcome(result: Any) -> object:
    """Of a step, in a form that can be compared. A canvas stays one."""
    image = result.painted() if type(result) is Canvas else real(result)
    value = describe(image) if isinstance(image, torch.Tensor) else image
    return value, generators.fingerprints(generators.LIBRARIES)


def _passes(run: Run, trial: Callable[[], Any]) -> bool:
    """Whether a shortcut does what the installed version of its transform does."""
    image = noise(10, 13, 3)

    def outcomes(way: Run) -> object:
        torch.default_generator.manual_seed(0)
        images = [real(way(trial(), canvas_for(image))) for _ in range(_TRIALS)]
        return images, generators.fingerprints(["torch"])

    with generators.borrowing(["torch"]), counting_in(Tally()):
        try:
            return outcomes(run) == outcomes(call)
        except Exception:
            return False
