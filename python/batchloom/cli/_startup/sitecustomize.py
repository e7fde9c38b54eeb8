"""Starts `batchloom run` inside the program. Python finds it through PYTHONPATH.

It imports nothing heavy until the program makes a loader: scripts set environment variables before
they import NumPy and torch.
"""

import atexit
import os
import sys
import time
from collections.abc import Sequence
from functools import cache, wraps
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any

_STARTED = time.perf_counter()
*_NUMBERS, _FAILED = os.environ.get("BATCHLOOM_RUN", "0 0 ").split(" ", 2)
_LAUNCHED, _CHECK = map(int, _NUMBERS)


class _Finder:
    """Lets the other finders find torch's DataLoader, and hooks the class once it is defined."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != "torch.utils.data.dataloader":
            return None
        others = (each for each in sys.meta_path if each is not self and hasattr(each, "find_spec"))
        spec = next(filter(None, (each.find_spec(name, path, target) for each in others)), None)
        if spec is not None and spec.loader is not None:
            execute = spec.loader.exec_module

            def execute_and_hook(module: ModuleType) -> None:
                execute(module)
                if module.__name__ == name:  # one loader may serve many modules
                    _hook(module.DataLoader)

            spec.loader.exec_module = execute_and_hook  # type: ignore[method-assign]
        return spec


def _hook(kind: Any) -> None:
    initialise, iterate = kind.__init__, kind.__iter__

    @cache
    def watcher() -> Any:
        if kind.__iter__ is first_iter:
            kind.__iter__ = iterate
        try:
            from batchloom.cli._watcher import Watcher
        except ImportError as error:  # the program may have launched another Python
            print(f"batchloom run: {sys.executable} runs unchanged: {error}", file=sys.stderr)
            return None
        atexit.unregister(_report_no_loader)
        return Watcher(_STARTED, _CHECK, lambda: os.close(os.open(_FAILED, os.O_CREAT, 0o600)))

    @wraps(initialise)
    def noting_init(self: Any, *arguments: Any, **options: Any) -> None:
        if watcher() is not None:
            watcher().note(self)
        try:
            initialise(self, *arguments, **options)
        except BaseException as error:
            error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next
            raise

    @wraps(iterate)
    def first_iter(self: Any) -> Any:
        """For a loader that was unpickled, and so never initialised."""
        in_force = kind.__iter__ is first_iter
        watcher()
        return kind.__iter__(self) if in_force else iterate(self)

    kind.__init__, kind.__iter__ = noting_init, first_iter


def _report_no_loader() -> None:
    # A launcher such as torchrun has none itself, and its processes report theirs.
    if os.getpid() == _LAUNCHED and "torch.distributed.launcher" not in sys.modules:
        print("batchloom run: this process made no torch DataLoader", file=sys.stderr)


def _fail_if_a_check_did() -> None:
    if os.getpid() == _LAUNCHED and os.access(_FAILED, os.F_OK):
        from batchloom import _core

        os.unlink(_FAILED)  # noqa: PTH108 - pathlib is slow to import
        _core.fail_at_exit()


def _give_way() -> None:
    """Leaves `sys.path` as it would have been, and runs the `sitecustomize` that this one hides."""
    folder = __file__.rpartition(os.sep)[0]
    sys.path[:] = [each for each in sys.path if each != folder]
    ours = sys.modules.pop(__name__)
    try:
        if find_spec(__name__) is not None:
            import_module(__name__)
    finally:
        sys.modules.setdefault(__name__, ours)


if _LAUNCHED:
    sys.meta_path.insert(0, _Finder())
    atexit.register(_fail_if_a_check_did)  # first, so that it runs last
    atexit.register(_report_no_loader)
_give_way()
