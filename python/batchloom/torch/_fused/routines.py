"""The loop of a `Compose`.

On a small image the transforms' own Python costs far more than the pixels. So a run of the plainest
transforms is read once into a `Routine`, which serves for as long as they are unchanged.
"""

from collections.abc import Callable, Sequence
from copy import deepcopy
from enum import Enum
from itertools import takewhile
from threading import get_ident
from typing import Any

import torch
from PIL import Image

from batchloom._core import Operations
from batchloom.torch._collate import has_a_mode
from batchloom.torch._fused.canvas import Canvas, canvas_for
from batchloom.torch._fused.kernels import DECLINED
from batchloom.torch._fused.moves import Move
from batchloom.torch._fused.pillow import noise
from batchloom.torch._fused.steps import WAYS, advance, agree, compared, has_global_hooks
from batchloom.torch._fused.tally import Tally, counting_in, thread
from batchloom.torch._fused.tensors import Conversion, Table

SEQUENCES = list, tuple, torch.nn.ModuleList
MOVES: dict[type, Callable[[Any, Operations], Move]] = {}
CONVERTERS: set[type] = set()  # which make a `Conversion`
OF_VALUES: set[type] = set()  # which may add to one

_MOST_PIXELS = 96 * 96
_MOST_ROUTINES = 64
_FIRST_WAIT, _LATER_WAIT = 16, 1000  # images without a routine, before their steps are read
_DRAWS = torch._C._VariableFunctions.rand, torch._C._VariableFunctions.randint


def has_steps(container: Any) -> bool:
    """Whether a `Compose` holds some, in a sequence that we can go through in its place."""
    return type(container.transforms) in SEQUENCES and len(container.transforms) > 0


def compose(steps: Sequence[Any], image: Any) -> Any:
    """The result may be unpainted, so only `real` and `advance` can take it."""
    done = 0  # the place up to which a routine has gone
    for place, step in enumerate(steps):
        if place < done:
            continue
        kind = type(step)
        if (kind in MOVES or kind in CONVERTERS) and type(steps) is list and _is_small(image):
            canvas = image if type(image) is Canvas else canvas_for(image)
            if canvas is not None and (routine := _routine_for(steps, place, canvas)):
                image, done = routine.run(canvas), place + len(routine.steps)
                continue
        image = advance(step, image)
    return image


class Routine:
    """Some moves, and perhaps then the making of a tensor, for images of one size.

    Attributes:
        steps: The transforms that it stands for. There may be none.
    """

    def __init__(self, steps: list[Any], canvas: Canvas) -> None:
        self.steps: list[Any] = []
        self._moves: list[Move] = []
        self._table: Table | None = None
        plain = list(takewhile(_is_plain, steps))
        image = noise(canvas.height, canvas.width, canvas.channels)
        with counting_in(Tally()), torch.inference_mode(False):
            self._read(plain, image)
            if self.steps and not agree(self._run, self._as_written, image):
                self.steps = []
        self._methods = [WAYS[type(step)].methods for step in self.steps]
        self._expected = deepcopy(list(map(vars, self.steps))), self._settings(canvas)

    def holds(self, steps: list[Any], place: int, canvas: Canvas) -> bool:
        own = self.steps
        if not own or steps[place : place + len(own)] != own:
            return False
        try:
            return (list(map(vars, own)), self._settings(canvas)) == self._expected
        except (ValueError, RuntimeError):  # an attribute has become an array
            return False

    def run(self, canvas: Canvas) -> Any:
        tally = thread.tally
        if tally is None or tally.differences is None:
            return self._run(canvas)
        name = ", ".join(type(step).__name__ for step in self.steps)
        return compared(name, self._run, self._as_written, canvas, tally.differences)

    def _run(self, canvas: Canvas) -> Any:
        operations, calls = canvas.operations, [*canvas.calls]
        # A file is decoded only once a step needs it, which may be between two draws.
        if operations is None or not (calls or canvas.is_loaded()):
            return self._step_by_step(canvas)
        for move in self._moves:
            move(operations, calls)
        canvas.operations = None
        if self._table is not None:
            return self._table.paint(operations, canvas.source)
        return Canvas(canvas.source, tuple(calls), operations)

    def _step_by_step(self, image: Any) -> Any:
        for step in self.steps:
            image = advance(step, image)
        return image

    def _as_written(self, image: Any) -> Any:
        for step in self.steps:
            image = step(image)
        return image

    def _settings(self, canvas: Canvas) -> object:
        torchs = torch.rand, torch.randint, torch.get_default_dtype(), has_a_mode()
        classes = list(map(type, self.steps)), [read() for read in self._methods]
        return canvas.size, canvas.channels, torchs, classes, has_global_hooks()

    def _read(self, steps: list[Any], image: Image.Image) -> None:
        if has_a_mode() or (torch.rand, torch.randint) != _DRAWS:
            return
        operations = Operations(image.height, image.width, len(image.getbands()))
        for step in takewhile(lambda step: type(step) in MOVES, steps):
            try:
                self._moves.append(MOVES[type(step)](step, operations))
            except DECLINED:
                return
            self.steps.append(step)
        rest = steps[len(self.steps) :]
        if rest and type(rest[0]) in CONVERTERS:
            rest[1:] = takewhile(lambda step: type(step) in OF_VALUES, rest[1:])
            result: Any = noise(operations.height, operations.width, operations.channels)
            try:
                for step in rest:
                    result = advance(step, result)
            except Exception:  # which they will raise again, for the image
                return
            self._table = result.table() if type(result) is Conversion else None
            self.steps += rest if self._table else []


class _Slot:
    """Reading costs as much as many images, so it waits for steps that last."""

    def __init__(self, step: Any) -> None:
        self.step = step  # which keeps its id taken
        self.routine: Routine | None = None
        self.wait = _FIRST_WAIT


_slots: dict[tuple[int, int], _Slot] = {}  # by thread and first step


def _routine_for(steps: list[Any], place: int, canvas: Canvas) -> Routine | None:
    key = get_ident(), id(steps[place])
    if (slot := _slots.get(key)) is None:
        if len(_slots) >= _MOST_ROUTINES:
            _slots.clear()
        slot = _slots[key] = _Slot(steps[place])
    if slot.routine is not None and slot.routine.holds(steps, place, canvas):
        return slot.routine
    slot.wait -= 1
    if slot.wait <= 0:
        slot.routine, slot.wait = Routine(steps[place:], canvas), _LATER_WAIT
    return None


def _is_small(image: Any) -> bool:
    if not isinstance(image, Image.Image):
        return False
    width, height = image.size
    return width * height <= _MOST_PIXELS


def _is_plain(step: Any) -> bool:
    """Whether we know the step, and a comparison with a copy shows any edit of it."""
    way = WAYS.get(type(step))
    return way is not None and way.refusal(step) is None and _is_value(vars(step))


def _is_value(value: Any) -> bool:
    if isinstance(value, dict):
        return all(map(_is_value, value.values()))
    if isinstance(value, (list, tuple, set)):
        return all(map(_is_value, value))
    return value is None or isinstance(value, (int, float, str, Enum, torch.dtype))
