"""The loaders whose states and pickles lie in stored/version-2/runs.tar.xz. Never change a row."""

from typing import NamedTuple

import numpy as np

import batchloom as bl
from support import lengths_only

_random = np.random.RandomState(0)  # whose stream NumPy never changes
_AUDIO = _random.randint(10, 300, 400)
_TEXT = np.maximum(_AUDIO / 8 * _random.uniform(0.5, 1.5, len(_AUDIO)), 1).astype(int)
_ONE = {"audio": lengths_only(_AUDIO)}
_TWO = {**_ONE, "text": lengths_only(_TEXT)}
_LANGUAGES = {"audio": bl.Concat([lengths_only(each) for each in np.split(_AUDIO, [200, 350])])}
_RARE = [1000, 1, 1]


class Order(NamedTuple):
    plan: object
    data: dict
    static: bool = False

    def ranks(self, world_size):
        options = {"seed": 5, "index": True, "threads": 1, "static": self.static}
        return [
            bl.Loader(self.data, self.plan, rank=rank, world_size=world_size, **options)
            for rank in range(world_size)
        ]


def _mixture(batch_size, weights, **options):
    parts = np.split(np.arange(len(weights) * 3, dtype="i2"), len(weights))
    return Order(bl.Mixture(batch_size, weights, **options), {"x": bl.Concat(parts)})


def _two_budgets(audio, text, **options):
    return Order(bl.Buckets(max_tokens={"audio": audio, "text": text}, by="audio", **options), _TWO)


# Both sides of each rule by which 0.2 chose between two orders.
ORDERS = {
    "three parts": _mixture(10, [1, 5, 2], num_samples=305),
    "three parts, large batches": _mixture(100, [1, 5, 2], num_samples=1250),
    "three parts, a short epoch": _mixture(2, [1, 5, 2], num_samples=41),
    "three parts, unmixed": _mixture(4, [1, 5, 2], num_samples=402, mixed=False),
    "two rare parts": _mixture(64, _RARE, num_samples=5000),
    "two rare parts, unmixed": _mixture(2, _RARE, num_samples=3001, mixed=False),
    "39 rare parts": _mixture(8, [1000] + [1] * 39, num_samples=1000),
    "39 rare parts, unmixed": _mixture(2, [1000] + [1] * 39, num_samples=1001, mixed=False),
    "64 parts": _mixture(8, [1] * 64),
    "64 parts and an unused one": _mixture(8, [1] * 64 + [0]),
    "65 parts": _mixture(8, [1] * 65),
    "65 parts, large batches": _mixture(65, [1] * 65, num_samples=1000),
    "65 parts, unmixed": _mixture(2, [1] * 65, mixed=False),
    "more parts than draws": _mixture(1, [1] * 30, num_samples=20),
    "buckets": Order(bl.Buckets(max_tokens=2000), _ONE),
    "boundaries": Order(bl.Buckets(max_tokens=2000, pad_to="boundary"), _ONE),
    "boundaries, large batches": Order(bl.Buckets(max_tokens=5000, pad_to="boundary"), _ONE),
    "boundaries, two rows": Order(bl.Buckets(2, pad_to="boundary", num_buckets=3), _ONE),
    "boundaries in order": Order(bl.Buckets(20, pad_to="boundary", shuffle=False), _ONE),
    "boundaries, static": Order(bl.Buckets(max_tokens=2000, pad_to="boundary"), _ONE, static=True),
    "two budgets, small batches": _two_budgets(600, 75, num_buckets=2),
    "two budgets, few fixed batches": _two_budgets(900, 130, num_buckets=4),
    "two budgets, many fixed batches": _two_budgets(4000, 400),
    "two budgets at boundaries": _two_budgets(4000, 400, pad_to="boundary"),
    "mixed buckets": Order(bl.Buckets(max_tokens=2000, mix=[1, 5, 2]), _LANGUAGES),
    "mixed buckets, two rare parts": Order(bl.Buckets(64, mix=_RARE, num_batches=60), _LANGUAGES),
    "mixed packs": Order(bl.Packed(4, 400, mix=[1, 5, 2], num_batches=20), _LANGUAGES),
    "mixed chunks": Order(bl.Chunks(4, 100, mix=[1, 5, 2], num_batches=20), _LANGUAGES),
    "mixed windows": Order(bl.Windows(8, 10, mix=[1, 5, 2], num_batches=20), _LANGUAGES),
    "packs of rare parts": Order(bl.Packed(4, 400, mix=[20, 1, 1], num_batches=50), _LANGUAGES),
    "chunks of rare parts": Order(bl.Chunks(4, 99, mix=[20, 1, 1], num_batches=50), _LANGUAGES),
    "windows of rare parts": Order(bl.Windows(8, 10, mix=[20, 1, 1], num_batches=50), _LANGUAGES),
}


def data_loaders():
    """By name, what makes a loader of the rows 0 to 23 for torch."""
    import torch
    from torch.utils import data

    from batchloom.torch import BatchSampler, DataLoader

    rows = data.TensorDataset(torch.arange(24))
    unproven = [(row,) for row in range(24)]

    def shuffled(dataset=rows, **options):
        return DataLoader(dataset, 4, shuffle=True, **options)

    def generator():
        return torch.Generator().manual_seed(11)

    def planned(plan, **options):
        sampler = BatchSampler(plan, _AUDIO[:24], seed=5, parts=[8, 12, 4])
        return DataLoader(rows, batch_sampler=sampler, **options)

    def drawn(sampler):
        return DataLoader(rows, 4, sampler=sampler)

    return {
        "in order": lambda: DataLoader(rows, 4),
        "shuffled": shuffled,
        "torch's path": lambda: shuffled(unproven),
        "a subset": lambda: shuffled(data.Subset(rows, list(range(23, 1, -1))), drop_last=True),
        "a generator": lambda: shuffled(generator=generator()),
        "workers": lambda: shuffled(num_workers=2),
        "workers on torch's path": lambda: shuffled(unproven, num_workers=2),
        "workers and a generator": lambda: shuffled(num_workers=2, generator=generator()),
        "persistent workers": lambda: shuffled(num_workers=2, persistent_workers=True),
        "weights": lambda: drawn(data.WeightedRandomSampler(range(1, 25), 24)),
        "a distributed sampler": lambda: drawn(data.DistributedSampler(rows, 1, 0)),
        "our sampler": lambda: planned(bl.Buckets(4)),
        "our sampler and workers": lambda: planned(bl.Buckets(4), num_workers=2),
        "our sampler of a mixture": lambda: planned(bl.Mixture(4, [1, 5, 2])),
    }


def batch_sampler(name, rank=0, world_size=1):
    """A `BatchSampler` with the plan and the sizes of one of ORDERS."""
    from batchloom.torch import BatchSampler

    plan, data, _ = ORDERS[name]
    options = {"seed": 5, "rank": rank, "world_size": world_size}
    if isinstance(plan, bl.Mixture):
        return BatchSampler(plan, len(data["x"]), parts=[3] * len(plan.weights), **options)
    return BatchSampler(plan, {name: each.lengths for name, each in data.items()}, **options)


def rows_of(batches):
    return [batch[0].tolist() for batch in batches]
