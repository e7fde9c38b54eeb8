"""`ToTensor`, `Normalize` and their kin, as one table that the painter looks each level up in."""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image
from torchvision.tv_tensors import _torch_function_helpers

from batchloom import _core
from batchloom.torch._collate import has_a_mode
from batchloom.torch._compare import describe
from batchloom.torch._fused.canvas import Canvas
from batchloom.torch._fused.pillow import MODES, pixels_of
from batchloom.torch._fused.tally import counting_in, thread

_MOST_TABLES = 64


class Table(NamedTuple):
    """What some transforms make of each level, and how they lay their tensor out."""

    palette: _core.Palette
    channels_last: bool
    finish: Callable[[torch.Tensor], torch.Tensor] | None  # for what NumPy cannot say

    def paint(self, operations: _core.Operations, source: Image.Image) -> torch.Tensor:
        palette, channels_last, finish = self
        values = operations.paint(pixels_of(source), palette, channels_last)
        tensor = torch.from_numpy(values.transpose(2, 0, 1) if channels_last else values)
        if (tally := thread.tally) is not None:
            tally.paintings += 1
        return finish(tensor) if finish else tensor


_tables: dict[Hashable, Table | None] = {}


class Conversion:
    """A canvas, and the transforms of its values that are still to run. Only we ever see one."""

    __slots__ = ("canvas", "key", "paintable", "steps")

    def __init__(self, step: Any, canvas: Canvas) -> None:
        self.canvas, self.steps = canvas, [step]
        # With a side of one pixel, torch has several strides to choose from.
        self.paintable = (canvas.calls or canvas.load_source()) and 1 not in canvas.size
        self.key: tuple[Any, ...] = canvas.channels, tensor_settings(), type(step)

    def add(self, step: Any, settings: Hashable) -> None:
        """`settings` is all that the result of `step` depends on."""
        self.steps.append(step)
        self.key += type(step), settings

    def real(self) -> Any:
        canvas, tally = self.canvas, thread.tally
        if (table := self.table()) is None or canvas.operations is None:
            return self._by_torch(canvas.real())
        tensor = table.paint(canvas.operations, canvas.source)
        if tally is not None and tally.differences is not None:
            self._compare(tensor, tally.differences)
        return tensor

    def table(self) -> Table | None:
        """The table of these transforms, or None if torch has to do the work."""
        if not self.paintable or has_a_mode():
            return None
        try:
            return _tables[self.key]
        except KeyError:
            if len(_tables) >= _MOST_TABLES:
                _tables.clear()
            table = _tables[self.key] = self._new_table()
            return table

    def _by_torch(self, image: Any) -> Any:
        with counting_in(None):
            for step in self.steps:
                image = step(image)
        return image

    def _new_table(self) -> Table | None:
        """Runs the real transforms on every level, for their rounding, strides and type."""
        channels = self.canvas.channels
        levels = np.arange(256, dtype=np.uint8).repeat(channels).tobytes()
        try:
            result = self._by_torch(Image.frombytes(MODES[channels], (16, 16), levels))
        except Exception:  # which they will raise again, for the image
            return None
        kind, dtype = type(result), result.dtype
        if result.shape != (channels, 16, 16) or result.requires_grad:
            return None
        items = result.as_subclass(torch.Tensor).reshape(channels, 256).contiguous()
        if dtype not in (torch.uint8, torch.float32, torch.float64):
            items = items.view({1: torch.uint8, 2: torch.int16}[items.element_size()])

        def finish(tensor: torch.Tensor) -> torch.Tensor:
            tensor = tensor if tensor.dtype is dtype else tensor.view(dtype)
            return tensor if kind is torch.Tensor else tensor.as_subclass(kind)

        plain = kind is torch.Tensor and items.dtype is dtype
        return Table(_core.Palette(items.numpy()), result.stride(0) == 1, None if plain else finish)

    def _compare(self, tensor: torch.Tensor, differences: list[str]) -> None:
        if describe(tensor) != describe(self._by_torch(self.canvas.replayed())):
            names = ", ".join(type(step).__name__ for step in self.steps)
            differences.append(f"the transforms that are fused with {names} give another tensor")


def tensor_settings() -> Hashable:
    """The global settings of a table: the default dtype, and `tv_tensors.set_return_type`."""
    return torch.get_default_dtype(), _torch_function_helpers._must_return_subclass()


def normalize_settings(step: Any) -> Hashable:
    """Raises TypeError unless the step has one number for all channels, or one for each."""
    return _numbers(step.mean), _numbers(step.std), step.inplace


def dtype_settings(step: Any) -> Hashable:
    """Raises TypeError for integers, whose casts need not be the same at every place."""
    if not getattr(step.dtype, "is_floating_point", False):
        raise TypeError
    return step.dtype, bool(vars(step).get("scale"))


def _numbers(given: Any) -> Hashable:
    if type(given) not in (list, tuple):
        if type(given) not in (torch.Tensor, np.ndarray, int, float):
            raise TypeError
        if getattr(given, "requires_grad", False):
            raise TypeError
        given = given if isinstance(given, (int, float)) else given.tolist()
    return given if isinstance(given, (int, float)) else tuple(map(float, given))
