"""What is done with each kind of stored pickle. The release that wrote them did the same."""

from itertools import islice

import numpy as np

import batchloom as bl
from plan_cases import CASES


def _two_passes(loader):
    return [list(loader), list(loader)]


def _position_and_passes(loader, name):
    state = loader.state_dict()
    return [state[key] for key in ("epoch", "step", "fingerprint")], _two_passes(loader)


def _seeded_torch(loader, name):
    import torch

    torch.manual_seed(0)
    return [[batch.to_dict() if "PyG" in name else batch for batch in loader] for _ in range(2)]


def _seeded_numpy(reader, name):
    np.random.seed(0)
    return [reader.sample_train() for _ in range(9)], reader.sample_all()


USES = {
    "column": lambda column, name: list(bl.Loader({"x": column}, bl.Shuffled(2))),
    "plan": lambda plan, name: _position_and_passes(bl.Loader(CASES[name].data, plan), name),
    "loader": _position_and_passes,
    "data-loader": _seeded_torch,
    "deepks": _seeded_numpy,
    "value": lambda value, name: (str(value), list(islice(value, 5)) if "Perm" in name else None),
}
