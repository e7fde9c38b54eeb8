"""Running one program on torch's path and on ours."""

from contextlib import contextmanager

import torch
from torch.utils import data

import batchloom.torch
from batchloom.torch._compare import describe, difference
from batchloom.torch._fast_path import FastPath
from support import assert_same


class Pairs(data.Dataset):
    """Hand-written, so that it is recognised by inference."""

    def __init__(self, rows):
        self.x, self.y = torch.arange(2.0 * rows).view(rows, 2), torch.arange(rows).numpy().copy()

    def __len__(self):
        return len(self.y)

    def __getitem__(self, row):
        return self.x[row], self.y[row]


class Stream(data.IterableDataset):
    """Each worker takes its share of the rows."""

    def __init__(self, rows, make=int):
        self.rows, self.make = rows, make

    def __iter__(self):
        info = data.get_worker_info()
        first, step = (info.id, info.num_workers) if info else (0, 1)
        return map(self.make, range(first, self.rows, step))


class Made(data.Dataset):
    """No proof reaches its samples."""

    def __init__(self, rows, make):
        self.rows, self.make = rows, make

    def __len__(self):
        return self.rows

    def __getitems__(self, rows):
        return [self.make(row) for row in rows]

    def __getitem__(self, row):
        return self.make(row)


def numbers(rows):
    return data.TensorDataset(torch.arange(rows))


@contextmanager
def installed():
    batchloom.torch.install()
    try:
        yield
    finally:
        batchloom.torch.uninstall()


def explained(loader):
    """What a pass of any loader did. It is None for one that was left alone."""
    FastPath.of(loader).explanation = None
    with torch.random.fork_rng(devices=[]):
        next(iter(loader), None)
    return FastPath.of(loader).explanation


def is_fast(loader):
    return (explained(loader) or "").startswith("C++ gather")


def assert_identical(ours, theirs):
    """In strides too."""
    assert_same(ours, theirs)
    assert difference(describe(ours), describe(theirs)) is None


def outcome(program, kind):
    torch.manual_seed(0)
    return program(kind), torch.rand(1)


def assert_as_torch(program, *, drop_in=True):
    """`program(DataLoader)` gives the same, and draws the same, with either way to our path."""
    theirs = outcome(program, data.DataLoader)
    if drop_in:
        assert_identical(outcome(program, batchloom.torch.DataLoader), theirs)
    with installed():
        assert_identical(outcome(program, data.DataLoader), theirs)
    return theirs[0]


def next_or_error(batches):
    try:
        return next(batches)
    except StopIteration:
        raise
    except Exception as error:
        return type(error).__name__, str(error)
