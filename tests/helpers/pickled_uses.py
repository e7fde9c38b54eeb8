"""What is done with each kind of stored pickle. The release that wrote them did the same."""

import io
import pickle
import re
from itertools import islice

import numpy as np
import pytest

import batchloom as bl
from plan_cases import CASES
from support import digest

PUBLIC_MODULES = re.compile(r"batchloom(\.(torch|mxnet|compat\.[a-z][a-z_]+))?")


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
    "graphs": lambda graphs, name: list(graphs),
    "value": lambda value, name: (str(value), list(islice(value, 5)) if "Perm" in name else None),
}


class NameRecorder(pickle.Unpickler):
    def __init__(self, data):
        super().__init__(io.BytesIO(data))
        self.names = set()

    def find_class(self, module, name):
        self.names.add((module, name))
        return super().find_class(module, name)


def check_pickle(name, stored, expected):
    """It gives what it gave, and is pickled again by public names."""
    if needed := re.search(r"\((\w+)\)", name):
        pytest.importorskip(needed[1])
    if np.__version__ < "2":
        pytest.skip("the arrays in it were pickled by NumPy 2")
    kind, _, own = name.partition("/")
    assert digest(USES[kind](pickle.loads(stored), own)) == expected

    again = NameRecorder(pickle.dumps(pickle.loads(stored)))
    assert digest(USES[kind](again.load(), own)) == expected
    ours = [each for each in again.names if each[0].startswith("batchloom")]
    assert ours
    assert all(PUBLIC_MODULES.fullmatch(module) and name[0] != "_" for module, name in ours), ours
