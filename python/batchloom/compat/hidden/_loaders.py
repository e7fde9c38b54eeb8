import warnings
from collections.abc import Iterator
from typing import Any

import torch

from batchloom.columns import Images
from batchloom.loader import Loader
from batchloom.plans import Sequential, Shuffled


class _Folder:
    """A loader of `[images, labels]`, whose epochs follow `torch.manual_seed`."""

    def __init__(self, folder: str, size: tuple[int, int], batch_size: int, *, train: bool) -> None:
        crop = "random" if train else "center"
        with warnings.catch_warnings():  # HiDDeN's options cannot take that warning's advice
            warnings.filterwarnings("ignore", "crop='random' cannot move")
            self.dataset = Images.from_folder(folder, size=size, crop=crop, mean=0.5, std=0.5)
        self.batch_size = batch_size
        self._draws = 2 if train else 1  # as many as torch's loader makes for each pass
        plan = Shuffled(batch_size) if train else Sequential(batch_size)
        data = {"images": self.dataset, "labels": self.dataset.labels}
        self._loader = Loader(data, plan, to="torch", world_size=1)

    def __len__(self) -> int:
        return len(self._loader)

    def __iter__(self) -> Iterator[list[torch.Tensor]]:
        seeds = [int(torch.empty((), dtype=torch.int64).random_()) for _ in range(self._draws)]
        self._loader.set_epoch(seeds[-1] // 2)
        return map(lambda batch: [*batch.values()], self._loader)  # noqa: C417 - outlives an error


def get_data_loaders(hidden_config: Any, train_options: Any) -> tuple[_Folder, _Folder]:
    """Random crops for training and centre crops for validation, as float32 in [-1, 1]."""
    size, batch_size = (hidden_config.H, hidden_config.W), train_options.batch_size
    return (
        _Folder(train_options.train_folder, size, batch_size, train=True),
        _Folder(train_options.validation_folder, size, batch_size, train=False),
    )
