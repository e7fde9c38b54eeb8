"""A loader's `transform`, which is called with an `rng` if it takes one."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

from batchloom import _core
from batchloom._batcher.device import SplitTransform

_OfBatch = Callable[[Any], Any]
_GATHERING = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


class Transform:
    """What the user gave as `transform`, which may be None."""

    def __init__(self, function: Callable[..., Any] | None) -> None:
        if not (function is None or callable(function)):
            raise TypeError(f"transform must be a function of a batch, not {function!r:.60}")
        self._function = function
        self._rng = None if function is None else _rng_parameter(function)

    def whole(self, epoch: _core.Epoch, cursor: _core.Cursor) -> _OfBatch | None:
        """The transform as a function of the batch at the cursor."""
        function, rng = self._function, self._rng
        if function is None or rng is None:
            return None if function is None else partial(_call, function)
        from batchloom._util.seeds import FOR_TRANSFORM, new_rng  # numpy.random is slow to import

        def with_rng(batch: Any) -> Any:
            own = new_rng(_core.Selection(epoch, cursor.step).batch_seed(FOR_TRANSFORM))
            if rng.kind is rng.POSITIONAL_ONLY:
                return function(batch, own)
            return function(batch, **{rng.name: own})

        return partial(_call, with_rng)

    def halves(
        self, epoch: _core.Epoch, cursor: _core.Cursor
    ) -> tuple[_OfBatch | None, _OfBatch | None]:
        """What is done to a batch before it goes to the device, and what after."""
        if isinstance(self._function, SplitTransform):
            return self._function.on_host, partial(_call, self._function.on_device)
        return None, self.whole(epoch, cursor)


def _call(transform: _OfBatch, batch: Any) -> Any:
    try:
        return transform(batch)
    except StopIteration as error:  # which would end the caller's loop in silence
        raise RuntimeError("transform raised StopIteration") from error


def _rng_parameter(function: Callable[..., Any]) -> inspect.Parameter | None:
    """A second parameter with no default, or one called `rng` with no other default than None."""
    try:
        _, *others = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):  # it is built in, or takes nothing
        return None
    for at, each in enumerate(others):
        required = each.default is each.empty and each.kind not in _GATHERING
        if (required and at == 0) or (each.name == "rng" and (required or each.default is None)):
            return each
    return None
