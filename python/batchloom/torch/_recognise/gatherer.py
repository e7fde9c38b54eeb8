"""From what a recogniser found to what C++ needs for a batch."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from torch.utils.data._utils.pin_memory import pin_memory

from batchloom import _core
from batchloom._arrays.keepalive import ChangeCheck
from batchloom._batcher.batcher import Batcher
from batchloom._batcher.targets.torch import PINNED, TARGET
from batchloom.torch._recognise.routes import Route
from batchloom.torch._recognise.spec import Unsupported
from batchloom.torch._recognise.structure import Samples, collate_for
from batchloom.torch._row_numbers import look_up


class Gatherer(NamedTuple):
    """For `_core.gather` and `_core.GatherSource`, which read the fields by position."""

    checks: tuple[ChangeCheck, ...]  # before each batch; the parts on a route have their own
    groups: tuple[tuple[Route, _core.BatchMaker | None], ...]
    finish: Callable[[list[Any]], Any] | None  # from the groups' arrays to what torch would give
    threads: int
    look_up: Callable[..., Any] = look_up
    batchers: tuple[Batcher | None, ...] = ()  # a maker refers only weakly to a column of objects


def gatherer_for(
    samples: Samples, checks: Sequence[ChangeCheck], *, threads: int = 1, pinned: bool = False
) -> Gatherer:
    """Builds the kernels, or raises Unsupported. The checks must notice any tensor that moves."""
    target, finish = PINNED if pinned else TARGET, collate_for(samples)
    try:
        batchers = tuple(
            Batcher(table, target, as_list=True, tensors_checked=True) if table else None
            for table, _ in samples.groups
        )
        groups = tuple(
            (group.route, batcher.maker() if batcher else None)
            for group, batcher in zip(samples.groups, batchers, strict=True)
        )
    except TypeError as error:
        raise Unsupported(str(error)) from error
    if pinned and finish is not None:
        finish = _pinning(finish)
    return Gatherer(tuple(checks), groups, finish, threads, batchers=batchers)


def pinned_batch(batch: Any) -> Any:
    return pin_memory(batch)  # type: ignore[no-untyped-call]


def _pinning(finish: Callable[[list[Any]], Any]) -> Callable[[list[Any]], Any]:
    """What `finish` adds to the gathered tensors is not pinned yet."""
    return lambda arrays: pinned_batch(finish(arrays))
