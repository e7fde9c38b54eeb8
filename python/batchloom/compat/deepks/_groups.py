"""Which systems may share a batch, and the native draws from several systems."""

from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from batchloom import _core
from batchloom._batcher.batcher import Batcher
from batchloom._batcher.targets.torch import TARGET
from batchloom.columns import Table
from batchloom.compat.deepks._draws import thread_count, watch
from batchloom.compat.deepks._readers import Reader
from batchloom.compat.deepks._system import System

Shape = tuple[Any, ...]

_OWN_DRAWS = (System.sample_train, Reader.sample_train)


def group_by_shape(readers: list[System]) -> dict[Shape, list[System]]:
    """The systems by (atoms, gradient size), and by a third number where the fields differ."""
    groups: dict[Shape, list[System]] = {}
    keys: dict[object, Shape] = {}
    for reader in readers:
        layout = tuple((name, array.shape[1:]) for name, (array, _) in reader._fields.items())
        key = (reader.natm, getattr(reader, "neg", None))
        keys.setdefault(layout, (*key, len(groups)) if key in groups else key)
        groups.setdefault(keys[layout], []).append(reader)
    return groups


def system_draws(readers: Sequence[System], chances: Any) -> _core.FrameDraws | None:
    """Draws of one system a batch, or None if they have to be made in Python."""
    if not _is_plain(readers, chances):
        return None
    return _core.FrameDraws(
        [_core.SystemGroup([reader._queue], [0], [1.0]) for reader in readers],
        [reader._batcher.maker() for reader in readers],
        _cumulative(chances, len(readers)),
        0,
        thread_count(),
        watch([], [chances]),
        all(reader._is_private for reader in readers),
    )


def group_draws(
    members_of: Mapping[Shape, list[System]],
    group_chances: dict[Shape, float],
    member_chances: dict[Shape, Any],
    count: int,
) -> _core.FrameDraws | None:
    """Draws of `count` systems a batch, or None if they have to be made in Python."""
    if type(group_chances) is not dict or type(member_chances) is not dict:  # for a `Watch`
        return None
    chosen = [(members_of[shape], member_chances[shape]) for shape in group_chances]
    for members, chances in chosen:
        dtypes = {tuple(array.dtype for array, _ in each._fields.values()) for each in members}
        if len(dtypes) > 1 or not _is_plain(members, chances):  # the draw would choose the dtypes
            return None
    groups, makers = [], []
    for members, chances in chosen:
        first_rows = list(accumulate((each.nframes for each in members), initial=0))
        queues = [each._queue for each in members]
        groups.append(_core.SystemGroup(queues, first_rows, _cumulative(chances, len(members))))
        makers.append(Batcher(Table.concat([each._table() for each in members]), TARGET).maker())
    sums = _cumulative(list(group_chances.values()), len(groups))
    edits = watch([group_chances, member_chances], [chances for _, chances in chosen])
    private = all(each._is_private for members, _ in chosen for each in members)
    return _core.FrameDraws(groups, makers, sums, count, thread_count(), edits, private)


def _is_plain(readers: Sequence[System], chances: Any) -> bool:
    """Whether no reader's draw has been replaced, and a `Watch` can see edits to the chances."""
    return (
        all(getattr(each.sample_train, "__func__", None) in _OWN_DRAWS for each in readers)
        and type(chances) is np.ndarray
        and chances.dtype == np.float64
        and chances.flags.carray
    )


def _cumulative(chances: Any, count: int) -> list[float]:
    sums = np.cumsum(chances, dtype=np.float64)
    if len(sums) != count or not (np.min(chances) >= 0 and 0 < sums[-1] < np.inf):
        raise ValueError(f"expected {count} probabilities, not {chances}")
    return [float(each) for each in sums / sums[-1]]
