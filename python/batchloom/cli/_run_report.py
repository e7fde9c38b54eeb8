"""What `batchloom run` says about a program's loaders."""

import os
import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import PurePath
from types import FrameType

from batchloom._config import build_config
from batchloom.torch._check import Verdict

_LIBRARY_FOLDERS = ("site-packages", "dist-packages")
# Their frames only pass a loader's arguments on.
_PASSED_OVER = ("batchloom.", "sitecustomize.", "torch.", "lightning.fabric.utilities.")


@dataclass
class Site:
    """All the loaders that were made at one place."""

    place: str
    verdict: Verdict
    batches: Counter[str] = field(default_factory=Counter)  # by explanation
    waited: float = 0.0


def place_of_caller() -> str:
    """A line of the program, with the line of the library that makes a loader on its behalf."""
    library = None
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        file, module = frame.f_code.co_filename, f"{frame.f_globals.get('__name__')}."
        parts = PurePath(file).parts
        top = max((at for at, part in enumerate(parts) if part in _LIBRARY_FOLDERS), default=None)
        if module.startswith(_PASSED_OVER) or file.startswith("<frozen"):
            pass
        elif top is not None:
            library = library or f"{PurePath(*parts[top + 1 :])}:{frame.f_lineno}"
        elif module.partition(".")[0] not in sys.stdlib_module_names:
            own = f"{_short(file)}:{frame.f_lineno}"
            return f"{own} ({library})" if library else own
        frame = frame.f_back
    return library or "an unknown place"


def format_report(sites: Sequence[Site], seconds: float) -> str:
    rank = os.environ.get("RANK") or os.environ.get("LOCAL_RANK")
    name = "batchloom run" if rank is None else f"batchloom run, rank {rank}"
    if not sites:
        return f"{name}: no torch DataLoader gave a batch\n"
    lines = [f"{name}: {seconds:,.1f} s in all", *(_line(site, seconds) for site in sites)]
    if "torchvision" in sys.modules and (advice := build_config().get("advice")):
        lines.append(str(advice))
    return "\n  ".join(lines) + "\n"


def _line(site: Site, seconds: float) -> str:
    several = len(site.batches) > 1
    paths = [f"{why} ({count:,})" if several else why for why, count in site.batches.items()]
    waiting = f"{site.waited / seconds:.1%} of the run spent waiting"
    parts = [f"{site.place}: {_batches(site.batches.total())}, {waiting}", *paths]
    if site.verdict.difference is not None:
        parts.append(f"CHECK FAILED, {site.verdict.difference}")
    elif site.verdict.equal:
        parts.append(f"checked {_batches(site.verdict.equal)}, equal to torch's")
    return "; ".join(parts).replace("\n", " ")


def _batches(count: int) -> str:
    return f"{count:,} batch{'' if count == 1 else 'es'}"


def _short(file: str) -> str:
    return file.removeprefix(f"{sys.path[0]}{os.sep}")  # the program's own folder
