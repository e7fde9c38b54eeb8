"""Starts `batchloom run` inside the program. Python finds it through PYTHONPATH.

It imports nothing heavy until the program makes a loader: scripts set environment variables before
they import NumPy and torch.
"""

import atexit
import os
import sys
import time
from collections.abc import Callable, Sequence
from functools import cache, wraps
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any

_STARTED = time.perf_counter()
*_NUMBERS, _FAILED = os.environ.get("BATCHLOOM_RUN", "0 0 0 ").split(" ", 3)
_LAUNCHED, _CHECK, _PROFILE = map(int, _NUMBERS)
_REPORT = os.environ.get("BATCHLOOM_RUN_REPORT") or None


class _Finder:
    """Lets the other finders find the modules of loaders, and hooks each once it has run."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in _HOOKS:
            return None
        others = (each for each in sys.meta_path if each is not self and hasattr(each, "find_spec"))
        spec = next(filter(None, (each.find_spec(name, path, target) for each in others)), None)
        if spec is not None and spec.loader is not None:
            execute = spec.loader.exec_module

            def execute_and_hook(module: ModuleType) -> None:
                execute(module)
                if module.__name__ == name:  # one loader may serve many modules
                    _HOOKS[name](module)

            spec.loader.exec_module = execute_and_hook  # type: ignore[method-assign]
        return spec


@cache
def _watcher() -> Any:
    from batchloom.cli._run.watcher import Watcher

    atexit.unregister(_report_no_loader)
    return Watcher(_STARTED, profile=bool(_PROFILE), report=_REPORT)


def _noting(method: Any, note: Callable[[Any], object]) -> Any:
    """A method that makes a loader, and then has it noted."""

    @wraps(method)
    def noting(self: Any, *arguments: Any, **options: Any) -> None:
        try:
            method(self, *arguments, **options)
        except BaseException as error:
            error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next
            raise
        note(self)

    return noting


@cache
def _torch_loaders() -> Any:
    try:
        from batchloom.cli._run.torch_loaders import TorchLoaders
    except ImportError as error:  # the program may have launched another Python
        print(f"batchloom run: {sys.executable} runs unchanged: {error}", file=sys.stderr)
        return None
    return TorchLoaders(_watcher(), _CHECK, _mark_failure)


def _hook_init(kind: Any) -> None:
    kind.__init__ = _noting(
        kind.__init__, lambda made: (each := _torch_loaders()) and each.note(made)
    )


def _hook_torch(module: ModuleType) -> None:
    kind, iterate = module.DataLoader, module.DataLoader.__iter__

    @wraps(iterate)
    def starting(self: Any) -> Any:
        """For a loader that was unpickled, and so never initialised."""
        in_force = kind.__iter__ is starting
        wrapped_just_now = _torch_loaders() and in_force
        try:
            return kind.__iter__(self) if wrapped_just_now else iterate(self)
        except BaseException as error:
            error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next
            raise

    _hook_init(kind)
    kind.__iter__ = starting


def _hook_native(module: ModuleType) -> None:
    def note(loader: Any) -> None:
        from batchloom.cli._run import native_loaders

        native_loaders.note(_watcher(), loader)

    for name in ("__init__", "__setstate__"):
        setattr(module.Loader, name, _noting(getattr(module.Loader, name), note))


_HOOKS: dict[str, Callable[[ModuleType], None]] = {
    "torch.utils.data.dataloader": _hook_torch,
    # Its loader calls neither torch's `__init__` nor its `__iter__`.
    "torchdata.stateful_dataloader.stateful_dataloader": lambda it: _hook_init(
        it.StatefulDataLoader
    ),
    "batchloom.loader": _hook_native,
}


def _mark_failure() -> None:
    os.close(os.open(_FAILED, os.O_CREAT, 0o600))


def _report_no_loader() -> None:
    # A launcher such as torchrun has none itself, and its processes report theirs.
    if os.getpid() == _LAUNCHED and "torch.distributed.launcher" not in sys.modules:
        print("batchloom run: this process made no loader", file=sys.stderr)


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
