from collections.abc import Container, Iterable, Mapping
from typing import Any

import torch

from batchloom.compat.deepks._batches import DATA_SHAPE


def concat_batch(tdicts: Iterable[Mapping[str, Any]], dim: int = 0) -> dict[str, Any]:
    """Joins batches that have the same fields.

    Example:
        >>> import torch
        >>> from batchloom.compat.deepks import concat_batch
        >>> concat_batch([{"lb_e": torch.zeros(2, 1)}, {"lb_e": torch.ones(3, 1)}])["lb_e"].shape
        torch.Size([5, 1])
    """
    batches = list(tdicts)
    if not batches:
        raise ValueError("there are no batches to join")
    first = batches[0]
    for number, batch in enumerate(batches):
        if batch.keys() != first.keys():
            raise ValueError(f"batch {number} has {list(batch)}, but batch 0 has {list(first)}")
        if list(batch.get(DATA_SHAPE, ())) != list(first.get(DATA_SHAPE, ())):
            raise ValueError(f"batch {number} has another {DATA_SHAPE} than batch 0")
    return {
        key: value if key == DATA_SHAPE else torch.cat([batch[key] for batch in batches], dim)
        for key, value in first.items()
    }


def split_batch(
    tdict: Mapping[str, Any],
    size: int | list[int],
    dim: int = 0,
    global_keys: Container[str] | None = None,
) -> list[dict[str, Any]]:
    """Cuts a batch into views, as `torch.split` does. Lists and arrays are cut on their first axis.

    Args:
        global_keys: The fields that every piece gets whole. The default is `data_shape`.

    Example:
        >>> import torch
        >>> from batchloom.compat.deepks import split_batch
        >>> [len(piece["lb_e"]) for piece in split_batch({"lb_e": torch.zeros(5, 1)}, 2)]
        [2, 2, 1]
    """
    whole = {DATA_SHAPE} if global_keys is None else global_keys
    pieces = {key: _cut(key, value, size, dim) for key, value in tdict.items() if key not in whole}
    counts = {key: len(each) for key, each in pieces.items()}
    if len(set(counts.values())) > 1:
        raise ValueError(f"the fields split into different numbers of pieces: {counts}")
    rows = zip(*pieces.values(), strict=True)
    return [{**tdict, **dict(zip(pieces, row, strict=True))} for row in rows]


def _cut(key: str, value: Any, size: int | list[int], dim: int) -> list[Any]:
    if torch.is_tensor(value):
        return list(torch.split(value, size, dim))
    if dim != 0:
        raise ValueError(f"{key!r} is not a tensor, so it cannot be split along axis {dim}")
    pieces, first = [], 0
    for rows in torch.split(torch.arange(len(value)), size):
        pieces.append(value[first : first + len(rows)])
        first += len(rows)
    return pieces
