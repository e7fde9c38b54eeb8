"""The usual loaders."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from batchloom.cli._bench.by_hand import ByHand, Fields, Indexed, Rows


class Contender(NamedTuple):
    name: str
    to: str
    epoch: Callable[[], Iterable[Any]]


def python_loop(columns: dict[str, ByHand], rows: Rows | int, batch_size: int) -> Contender:
    def epoch() -> Iterator[list[Fields]]:
        order = np.random.default_rng().permutation(rows)
        for first in range(0, len(order), batch_size):
            chosen = order[first : first + batch_size]
            yield [column.take(chosen) for column in columns.values()]

    library = max(column.library for column in columns.values())  # any other before NumPy
    name = "NumPy take" if _are_plain_arrays(columns) else f"{library} by hand"
    return Contender(name, "numpy", epoch)


def data_loader(
    columns: dict[str, ByHand], rows: Rows | int, batch_size: int, workers: int
) -> Contender:
    from torch.utils.data import DataLoader, TensorDataset

    if _are_plain_arrays(columns):
        arrays: Any = columns.values()
        loader = DataLoader(TensorDataset(*(_tensor(a.values) for a in arrays)), batch_size, True)
    else:
        dataset: Any = _Dataset(
            list(columns.values()), range(rows) if isinstance(rows, int) else rows.tolist()
        )
        options: Any = {"num_workers": workers, "persistent_workers": workers > 0}
        loader = DataLoader(dataset, batch_size, True, collate_fn=dataset.collate, **options)
    name = "torch DataLoader" + f", num_workers={workers}" * (workers > 0)
    return Contender(name, "torch", loader.__iter__)


class _Dataset:
    def __init__(self, columns: list[ByHand], rows: Sequence[int]) -> None:
        self._columns, self._rows = columns, rows

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, at: int) -> list[Any]:
        row = self._rows[at]
        return [column.item(row) for column in self._columns]

    def collate(self, samples: list[list[Any]]) -> list[Any]:
        joined = map(lambda column, *items: column.join(items), self._columns, *samples)
        return [_tensor(value) for fields in joined for value in fields.values()]


def _are_plain_arrays(columns: dict[str, ByHand]) -> bool:
    return all(isinstance(each, Indexed) and not each.dtype for each in columns.values())


def _tensor(value: Any) -> Any:
    import torch

    if isinstance(value, list):
        return value
    if not isinstance(value, np.ndarray):
        return torch.sparse_csr_tensor(value.indptr, value.indices, value.data, value.shape)
    value = value.astype(value.dtype.newbyteorder("="), copy=False)
    if value.flags.writeable:
        return torch.from_numpy(value)
    with warnings.catch_warnings():  # that it is read-only, as it will stay
        warnings.simplefilter("ignore")
        return torch.from_numpy(value)
