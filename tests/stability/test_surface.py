"""Programs rely on what surface.txt lists. A line changes only with a step in the changelog."""

import pkgutil
from dataclasses import is_dataclass
from importlib import import_module

import pytest

import batchloom as bl
import surface
from batchloom._batcher.spec import KeySpec
from batchloom._sampler import report
from batchloom.cli import _COMMANDS
from batchloom.columns._arrow.column import ArrowColumn
from batchloom.io._remote.column import RemoteColumn
from support import ROOT

PINNED = (ROOT / "tests/stability/surface.txt").read_text().splitlines()
# With what each needs beyond NumPy.
MODULES = {
    "batchloom": [],
    "batchloom.augment": [],
    "batchloom.cli": [],
    "batchloom.io": [],
    "batchloom.torch": ["torch"],
    "batchloom.mxnet": ["mxnet"],
    "batchloom.transformers": ["torch", "transformers", "accelerate"],
    "batchloom.compat.deepks": ["torch"],
    "batchloom.compat.graph_nets": [],
    "batchloom.compat.graph_nets.utils_tf": ["graph_nets"],
    "batchloom.compat.hidden": ["torch", "PIL"],
    "batchloom.compat.pyg": ["torch", "torch_geometric"],
    "batchloom.compat.speech": [],
    "batchloom.compat.widedeep": ["torch"],
}
# Their classes are public only as `batchloom.Name`.
INTERNAL = ["batchloom.columns", "batchloom.loader", "batchloom.plans"]


def module_of(line):
    return max((name for name in MODULES if line.startswith(f"{name}.")), key=len, default=None)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # torch_geometric's, on import
@pytest.mark.parametrize("name", MODULES)
def test_names_and_signatures(name):
    for needed in MODULES[name]:
        pytest.importorskip(needed)
    assert surface.of_module(name) == [line for line in PINNED if module_of(line) == name]


def result_lines():
    """Of classes that users are given, but cannot import."""
    kinds = [
        kind for kind in vars(report).values() if isinstance(kind, type) and is_dataclass(kind)
    ]
    kinds = [*(kind for kind in kinds if kind is not bl.Report), ArrowColumn, RemoteColumn, KeySpec]
    lines = (line for kind in kinds for line in surface.describe(kind.__name__, kind))
    return [line for line in lines if not line.startswith(("ArrowColumn(", "RemoteColumn("))]


def command_lines():
    commands = {name: import_module(f"batchloom.cli._{name}") for name in _COMMANDS}
    return [line for each in commands.items() for line in surface.of_command(*each)]


def test_what_results_hold():
    assert result_lines() == [line for line in PINNED if line[0].isupper()]


def test_the_command_line():
    assert command_lines() == [line for line in PINNED if line.startswith("$")]


def test_no_other_module_looks_public():
    found = {
        each.name
        for package in ("batchloom", "batchloom.compat", "batchloom.compat.graph_nets")
        for each in pkgutil.iter_modules(import_module(package).__path__, f"{package}.")
        if "._" not in each.name
    }
    assert found | {"batchloom"} == {*MODULES, *INTERNAL, "batchloom.compat"}
