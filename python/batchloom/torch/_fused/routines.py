"""The loop of a `Compose`.

On a small image the transforms' own Python costs far more than the pixels. So a run of transforms
is read once into a `Routine`, as those of a proven data set are, and C++ draws for them for as long
as they are unchanged.
"""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from itertools import takewhile
from typing import Any

import torch
from PIL import Image

from batchloom import _core
from batchloom._arrays.keepalive import ChangeCheck
from batchloom.torch._fused.canvas import Canvas, canvas_for
from batchloom.torch._fused.pillow import CHANNELS, noise, painted
from batchloom.torch._fused.steps import WAYS, advance, agree, compared, has_usual_numbers
from batchloom.torch._fused.tally import Tally, counting_in, thread
from batchloom.torch._fused.tensors import Conversion, Table, tensor_settings
from batchloom.torch._recognise.recognition import Recognition
from batchloom.torch._recognise.spec import Unsupported
from batchloom.torch._recognise.vision.builder import Builder
from batchloom.torch._recognise.vision.guards import watch_calls, watch_transform
from batchloom.torch._recognise.vision.oracle import NO_DRAWS, drawing
from batchloom.torch._recognise.vision.transforms import read

SEQUENCES = list, tuple, torch.nn.ModuleList
CONVERTERS: set[type] = set()  # which make a `Conversion`
OF_VALUES: set[type] = set()  # which may add to one

_MOST_PIXELS = 96 * 96
_MOST_ROUTINES = 64
_FIRST_WAIT, _LATER_WAIT = 16, 1000  # images without a routine, before their steps are read


def has_steps(container: Any) -> bool:
    """Whether a `Compose` holds some, in a sequence that we can go through in its place."""
    return type(container.transforms) in SEQUENCES and len(container.transforms) > 0


def compose(steps: Sequence[Any], image: Any) -> Any:
    """Runs the steps. The result may be unpainted, so only `real` and `advance` can take it."""
    done = 0  # the place up to which a routine has gone
    for place, step in enumerate(steps):
        if place < done:
            continue
        # Not a subclass, which may have a file to decode between two draws.
        if type(image) is Image.Image and (routine := _routine_for(steps, place, image)):
            image, done = routine.run(image), place + len(routine.steps)
        else:
            image = advance(step, image)
    return image


class Routine:
    """Some work on pixels, and perhaps then the making of a tensor, for images like one.

    Attributes:
        steps: The transforms that it stands for. There may be none.
    """

    def __init__(self, steps: list[Any], like: Image.Image) -> None:
        self.steps: list[Any] = []
        self._kind = like.size, like.mode, None
        self._table: Table | None = None
        self._recipe: _core.VisionRecipe | None = None
        self._draws = self._copies = False
        self._checks: tuple[ChangeCheck, ...] = ()
        self._shape = like.height, like.width, CHANNELS.get(like.mode, 0)
        if like.mode not in CHANNELS or not has_usual_numbers():
            return
        builder = Builder(
            CHANNELS[like.mode], (like.height, like.width), Recognition((), in_worker=False)
        )
        with counting_in(Tally()), torch.inference_mode(False):
            with suppress(Unsupported):
                self._read(steps, builder)
            # Or else the transforms might return the very image that they were given.
            usable = self._table is not None or self._copies
            image, python = noise(*self._shape), builder.uses_python
            image.info.clear()
            if not (usable and agree(self._on_canvas, self._as_written, image, uses_python=python)):
                self.steps = []

    def holds(self, steps: Sequence[Any], place: int, image: Image.Image) -> bool:
        own = self.steps
        if not own or (image.size, image.mode, image.palette) != self._kind:
            return False
        # Only some operations carry an image's `info` along, and some heed a transparent colour.
        if image.info and (self._table is None or "transparency" in image.info):
            return False
        return steps[place : place + len(own)] == own and not _core.has_changed(self._checks)

    def run(self, image: Image.Image) -> Any:
        tally = thread.tally
        if tally is None or tally.differences is None or (canvas := canvas_for(image)) is None:
            return self._run(image)
        name = ", ".join(type(step).__name__ for step in self.steps)
        return compared(name, self._on_canvas, self._as_written, canvas, tally.differences)

    def _run(self, image: Image.Image) -> Any:
        operations = _core.Operations(*self._shape)
        if self._recipe is not None:
            draw = partial(self._recipe.draw, operations)
            drawing(draw) if self._draws else draw(*NO_DRAWS)
        if self._table is not None:
            return self._table.paint(operations, image)
        if (tally := thread.tally) is not None:
            tally.paintings += 1
        return painted(operations, image)

    def _on_canvas(self, canvas: Canvas) -> Any:
        return self._run(canvas.source)

    def _as_written(self, image: Any) -> Any:
        for step in self.steps:
            image = step(image)
        return image

    def _read(self, steps: list[Any], builder: Builder) -> None:
        """Takes on one step after another. What it has taken when one is refused holds good."""
        checks = builder.recognition.checks
        checks += [
            ChangeCheck(has_usual_numbers, True),
            ChangeCheck.of(tensor_settings, by_value=True),
        ]
        watch_calls(builder.recognition)
        for step in takewhile(lambda step: type(step) not in CONVERTERS, steps):
            read(builder, step)
            if builder.size is None or builder.palette.is_tensor or builder.erased:
                return
            self.steps.append(step)
            self._recipe, self._checks = _core.VisionRecipe(builder.steps, None), tuple(checks)
            self._draws, self._copies = builder.draws, builder.copies
        if builder.size is not None and (rest := steps[len(self.steps) :]):
            rest[1:] = takewhile(lambda step: type(step) in OF_VALUES, rest[1:])
            for step in rest:
                watch_transform(step, builder.recognition)
            if table := _table_of(rest, noise(*builder.size, builder.channels)):
                self.steps, self._table, self._checks = self.steps + rest, table, tuple(checks)


def _table_of(steps: list[Any], image: Any) -> Table | None:
    try:
        for step in steps:
            image = advance(step, image)
    except Exception:  # which they will raise again, for a real image
        return None
    return image.table() if type(image) is Conversion else None


class _Slot:
    """The routine from one step on. Reading is costly, so it waits for steps that last."""

    def __init__(self, step: Any) -> None:
        self.step = step  # which keeps its id taken
        self.routine: Routine | None = None
        self.wait = _FIRST_WAIT


_slots: dict[int, _Slot] = {}  # by first step


def _routine_for(steps: Sequence[Any], place: int, image: Image.Image) -> Routine | None:
    first = steps[place] if type(steps) is list else None
    slot = _slots.get(id(first))
    if slot and (routine := slot.routine) and routine.holds(steps, place, image):
        return routine
    if type(first) not in WAYS or not 0 < image.width * image.height <= _MOST_PIXELS:
        return None
    if slot is None:
        if len(_slots) >= _MOST_ROUTINES:
            _slots.clear()
        slot = _slots[id(first)] = _Slot(first)
    slot.wait -= 1
    if slot.wait <= 0:
        slot.wait = _LATER_WAIT
        slot.routine = Routine(list(steps[place:]), image)
    return None
