"""What a stack says: whose line is running, and whether that is part of a transform."""

import re
import sys
from functools import cache, lru_cache
from itertools import starmap
from pathlib import PurePath
from types import FrameType
from typing import NamedTuple

from batchloom._measure.stages import LOADING, TRANSFORMS

USER, LIBRARY, PLUMBING = "user", "library", "plumbing"

_LIBRARY_FOLDERS = ("site-packages", "dist-packages")
# Their frames only pass calls on.
_PLUMBING = ("batchloom.", "sitecustomize.", "torch.", "lightning.fabric.utilities.")
_TRANSFORMING = re.compile(r"transform(?!er)|augment|albumentations|kornia|imgaug", re.IGNORECASE)
_FUSED = re.compile(r"batchloom\.torch\._fused\.(?!fusion)")
_CALLED_OBJECTS = ("__call__", "forward")
_DECODING = ("PIL.ImageFile", "load")  # Pillow puts it off until a transform needs the pixels

Stack = tuple[tuple[str, int, str, str], ...]  # the fields of each `Line`, innermost first


class Line(NamedTuple):
    file: str
    number: int
    function: str
    module: str

    def __str__(self) -> str:
        short = _in_a_library(self.file) or self.file.removeprefix(f"{sys.path[0]}/")
        return f"{short}:{self.number}"

    @property
    def owner(self) -> str:
        return _owner(self.file, self.module)


class Spot(NamedTuple):
    stage: str  # as it was timed
    in_transform: bool  # although it was timed as loading
    line: Line | None  # the user's innermost, or else a library's outermost

    @property
    def true_stage(self) -> str:
        return TRANSFORMS if self.in_transform else self.stage


def stack_of(frame: FrameType | None, bottom: FrameType | None = None) -> Stack:
    """The lines from `frame` to `bottom`, or none if their thread has left that. Must be quick."""
    lines = []
    while frame is not None and frame is not bottom:
        code, module = frame.f_code, str(frame.f_globals.get("__name__"))
        lines.append((code.co_filename, frame.f_lineno or 0, code.co_name, module))
        frame = frame.f_back
    return tuple(lines) if frame is bottom else ()


@lru_cache(4096)
def spot_of(stage: str, stack: Stack) -> Spot:
    """A transform is known by a name, or by being an object that the dataset calls."""
    every = list(starmap(Line, stack))
    lines = [each for each in every if each.owner != PLUMBING]
    transforms = any(_FUSED.match(each.module) for each in every) or any(
        each.function in _CALLED_OBJECTS or _TRANSFORMING.search(f"{each.module} {each.function}")
        for each in lines[:-1]
    )
    decodes = any((each.module, each.function) == _DECODING for each in lines)
    chosen = [each for each in lines if each.owner == USER] or lines[-1:]
    return Spot(stage, stage == LOADING and transforms and not decodes, next(iter(chosen), None))


@cache
def _owner(file: str, module: str) -> str:
    if f"{module}.".startswith(_PLUMBING) or file.startswith("<frozen"):
        return PLUMBING
    if _in_a_library(file):
        return LIBRARY
    standard = module.partition(".")[0] in sys.stdlib_module_names
    return PLUMBING if standard and file.startswith(sys.base_prefix) else USER


def _in_a_library(file: str) -> str | None:
    """A file's path below the folder of installed packages, or None if it lies elsewhere."""
    parts = PurePath(file).parts
    tops = [at for at, part in enumerate(parts) if part in _LIBRARY_FOLDERS]
    return str(PurePath(*parts[tops[-1] + 1 :])) if tops else None
