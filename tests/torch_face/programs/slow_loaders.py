"""Loaders that are slow for known reasons, most of them sleeps, which a busy machine leaves alone.

Each case runs in a process of its own, and so has a report of its own. The argument is JSON: the
cases to run, with changes to their loaders' arguments. It prints each case's process id.
"""

import collections
import json
import os
import random
import sys
import time
from pathlib import Path

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset, get_worker_info

import batchloom as bl


class Rows(Dataset):
    def __init__(self, count, load):
        self.count, self.load = count, load

    def __len__(self):
        return self.count

    def __getitem__(self, row):
        return self.load(row)


def sleeping(seconds):
    return lambda row, rng=None: time.sleep(seconds) or row


def train(loader, passes=1, step=0.0):
    for _ in range(passes):
        for _ in loader:
            time.sleep(step)


def slow_forks():
    """As those of a large process are."""
    os.register_at_fork(before=lambda: time.sleep(0.4))


def waits_for_a_disk(**changes):
    train(DataLoader(Rows(64, sleeping(0.08)), 2, **changes))


def map_waits_for_a_disk(**changes):
    train(bl.Loader(bl.Map(range(64), sleeping(0.08)), bl.Sequential(2), **changes))


def forks_too_many(num_workers=12):
    slow_forks()
    train(DataLoader(Rows(48, sleeping(0.08)), 2, num_workers=num_workers), step=0.08)


def map_forks_too_many(workers=12):
    slow_forks()
    train(
        bl.Loader(bl.Map(range(48), sleeping(0.08)), bl.Sequential(2), workers=workers), step=0.08
    )


def starts_slowly(**changes):
    options = {"num_workers": 1, "worker_init_fn": sleeping(0.8), **changes}
    train(DataLoader(Rows(8, sleeping(0.08)), **options), passes=6, step=0.1)


def starts_for_nothing(num_workers=2):
    for _ in range(4):
        train(DataLoader(torch.arange(8), 2, num_workers=num_workers, worker_init_fn=sleeping(0.8)))


def waits_for_its_step():
    train(DataLoader(torch.arange(40)), step=0.1)


class Stream(torch.utils.data.IterableDataset):
    def __iter__(self):
        return map(sleeping(0.05), range(32))


def streams():
    train(DataLoader(Stream(), 2))


class Blur:
    def __call__(self, x):
        time.sleep(0.04)  # blur
        return x


class Volumes(Dataset):
    names, blur = list("abcdefghijklmnop"), Blur()

    def __len__(self):
        return 16

    def __getitem__(self, row):
        name = self.names[row]
        time.sleep(0.08)  # filter
        return self.blur(name)


class Slow(list):
    def __reduce__(self):
        time.sleep(0.05)  # pickle
        return list, ()


def collate(samples):
    time.sleep(0.06)  # collate
    return Slow()


def stages(workers):
    train(DataLoader(Volumes(), 2, num_workers=workers, collate_fn=collate))


def map_stages(workers):
    column = bl.Map(Volumes(), collate=collate)
    train(bl.Loader(column, bl.Sequential(2), workers=workers, transform=Blur()))


def computes_in_python():
    values = list(range(20_000))

    def load(row):
        kept = [each for each in values if each % 7 == row]  # comprehension
        return torch.tensor(len(kept))

    loader, start = DataLoader(Rows(64, load), 8), time.process_time()
    while time.process_time() - start < 1:
        train(loader)


class Listed(Dataset):
    def __init__(self, rows):
        self.rows = rows

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, row):
        return self.rows[row]


class FromFiles(Listed):
    contents = Path(__file__).read_bytes  # whose name does not give it away

    def __getitem__(self, row):
        return self.rows[row], len(self.contents())


class Mapped(Listed):
    memory = np.memmap(__file__, mode="r")

    def __getitem__(self, row):
        return self.rows[row], self.memory[0]


class Heavy(Listed):
    def __getitem__(self, row):
        return self.rows[row], sum(range(50_000))


class Remote(Listed):
    def __getitem__(self, row):
        sample = self.rows[row]
        if row % 1024 == 0:
            time.sleep(0.05)
        return sample


def listed(kind, rows):
    # With no step, so that loading is most of the run on a busy machine too.
    collections.deque(DataLoader(globals()[kind]([{"x": 0.5}] * rows), 256), maxlen=0)


def make(dataset):
    return DataLoader(dataset, 2)  # helper


def helpers():
    first = make(torch.arange(4))  # first
    second = make(torch.arange(4))  # second
    splits = [make(torch.arange(size)) for size in (6, 6, 8)]  # splits
    for passes, loader in enumerate([first, second, *splits], 1):
        train(loader, passes)
    train(bl.Loader({"x": np.arange(6)}, bl.Shuffled(2)), 2)


class Noise:
    def __init__(self):
        self.rng = np.random.default_rng(0)

    def __call__(self, row, rng=None):
        return self.rng.normal()


class Augmented(Listed):
    def __init__(self):
        super().__init__(range(8))
        self.steps, self.python, self.torch = [Noise()], random.Random(0), torch.Generator()
        self.legacy, self.unused = np.random.RandomState(0), np.random.default_rng(0)
        self.by_row, self.by_worker = random.Random(-1), np.random.default_rng(0)

    def __getitem__(self, row):
        self.by_row.seed(row + 2)
        own = self.python.random() + self.legacy.normal(size=row + 1).sum() + self.steps[0](row)
        fine = self.by_row.random() + self.by_worker.random() + random.random()
        return own + fine + torch.rand((), generator=self.torch)


class Proxy:
    @property
    def __dict__(self):
        raise RuntimeError("it stands for nothing yet")


def seed_one(worker):
    get_worker_info().dataset.by_worker = np.random.default_rng(torch.initial_seed())


def draws():
    train(DataLoader(Augmented(), 2, num_workers=2, worker_init_fn=seed_one))
    train(DataLoader(Augmented(), 2))
    train(DataLoader(Rows(4, Noise()), 2, num_workers=1), passes=2)
    train(bl.Loader(bl.Map(range(4), Noise()), bl.Sequential(2), workers=2))
    train(bl.Loader(bl.Map(range(4), lambda _, rng: rng.normal()), bl.Sequential(2), workers=2))
    (odd := Listed(range(4))).proxy = Proxy()
    train(DataLoader(odd, 2, num_workers=1))


if __name__ == "__main__":
    # Now, so that no case pays for the imports.
    DataLoader([0]), bl.Loader(bl.Map([0]), bl.Sequential(1))
    processes = {
        name: torch.multiprocessing.Process(target=globals()[name.split()[0]], kwargs=changes)
        for name, changes in json.loads(sys.argv[1]).items()
    }
    for process in processes.values():
        process.start()
    for process in processes.values():
        process.join()
        assert process.exitcode == 0
    print(json.dumps({name: process.pid for name, process in processes.items()}))
