"""Functions for `Map` at the top of a module, where a worker that is not forked can find them."""

import os
import random
import sys

import numpy as np


def draws(item, rng):
    """One number from each generator that a row may use. NumPy's keeps a second normal one."""
    found = {"item": item, "rng": rng.random(), "python": random.gauss(0, 1)}
    found["numpy"] = np.random.normal()
    if torch := sys.modules.get("torch"):
        found["torch"] = torch.rand(()).item()
    return found


def noisy_frames(item, rng):
    """Large enough for a batch of them to leave a worker in shared memory."""
    frames = rng.random((item % 7 + 1, 300), np.float32) + np.random.rand()
    return {"frames": frames, "item": item, "name": f"row {item}", "python": random.random()}


def process(item, rng):
    return os.getpid()


def by_item(batches, key="item"):
    """Each row of the batches as a tuple of its values, listed by item. Filler is left out."""
    found = {}
    for batch in batches:
        valid = batch.pop("valid", np.ones(len(batch[key]), bool))
        for item, *values in zip(
            batch.pop(key)[valid].tolist(), *(v[valid] for v in batch.values()), strict=True
        ):
            found.setdefault(item, []).append(tuple(values))
    return {item: sorted(rows) for item, rows in found.items()}
