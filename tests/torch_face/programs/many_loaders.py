"""Loaders of every kind, for `batchloom run`. It prints all that could show a change."""

import os
import random
import sys

assert not {"torch", "numpy", "batchloom"} & sys.modules.keys()
os.environ["OMP_NUM_THREADS"] = "1"

import torch
from torch.utils import data


class Counting(data.Dataset):
    """It opts in, although loading a sample has effects."""

    def __init__(self, offset):
        self.x, self.offset, self.loaded = torch.arange(6), offset, 0

    def __len__(self):
        return 6

    def __getitem__(self, row):
        self.loaded += 1
        print("loading", random.random())
        return self.x[row] + self.offset * (row > 1)

    def __batchloom_columns__(self):
        return self.x


class Words(data.Dataset):
    def __len__(self):
        return 4

    def __getitem__(self, row):
        return str(row)


class Drawing(data.Sampler):
    def __iter__(self):
        return (int(torch.randint(6, ())) for _ in range(6))


def show(loader):
    print([(batch, torch.rand(1)) for batch in loader], random.random())


if __name__ == "__main__":
    random.seed(0)
    torch.manual_seed(0)
    rows, own = data.TensorDataset(torch.arange(6)), torch.Generator().manual_seed(1)
    for _ in range(3):
        show(data.DataLoader(rows, 2, shuffle=True, generator=own))  # again and again
    show(data.DataLoader(rows, 2, sampler=Drawing()))  # a Python sampler
    show(data.DataLoader(rows, 2, shuffle=True, num_workers=1))  # workers
    right, wrong = Counting(0), Counting(1)
    show(data.DataLoader(right, 2))  # right
    show(data.DataLoader(wrong, 2))  # wrong
    data.DataLoader(rows)
    print(right.loaded, wrong.loaded, torch.get_num_threads(), torch.rand(1, generator=own))
    if "spawn" in sys.argv:
        show(data.DataLoader(Words(), 2, num_workers=1, multiprocessing_context="spawn"))  # spawn
