"""Imports run only downwards, and no package uses another's private members."""

import ast
import re
from collections import defaultdict

import pytest

from support import ROOT

# From the bottom up. Those in one layer do not import each other.
PYTHON_LAYERS = [
    {"_core", "_util"},
    {"_arrays", "_config", "_listing", "_measure", "_remote"},
    {"_schema"},
    {"_stored", "augment"},
    {"plans", "columns"},
    {"_workers"},
    {"_sampler", "_batcher"},
    {"_lightning"},
    {"loader"},
    {"torch", "mxnet", "io"},
    {"cli", "compat", "transformers"},
    {"__init__", "__main__"},
]
CPP_LAYERS = [{"core"}, {"order", "gather"}, {"plan"}, {"run"}, {"compat"}]
ALSO_IN_OTHER_LIBRARIES = {"_policies", "_indices", "_data", "_mmap", "_store"}

PACKAGE = ROOT / "python/batchloom"
TREES = {path.relative_to(PACKAGE): ast.parse(path.read_text()) for path in PACKAGE.rglob("*.py")}


def package_of(path):
    return path.parts[0].removesuffix(".py")


def runs_downwards(layers, user, used):
    heights = {name: height for height, names in enumerate(layers) for name in names}
    return user == used or heights[user] > heights[used]


def imports_in(tree):
    """Of batchloom, at any depth: the dotted name of each thing, less the first word."""
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            assert node.level == 0, "imports are absolute"
            names = [f"{node.module}.{each.name}" for each in node.names]
        else:
            names = [each.name for each in node.names] if isinstance(node, ast.Import) else []
        for first, *rest in (name.split(".") for name in names):
            if first == "batchloom":
                yield rest or ["__init__"]


def is_private(name):
    return name.startswith("_") and not name.endswith("__")


def defined_in(tree):
    for node in ast.walk(tree):
        if isinstance(node, (ast.FunctionDef, ast.ClassDef)):
            yield node.name
        elif isinstance(getattr(node, "ctx", None), ast.Store):
            own = isinstance(node, ast.Attribute) and ast.unparse(node.value) == "self"
            yield node.attr if own else getattr(node, "id", "")


def upward_imports(trees):
    return [
        f"{path} imports {'.'.join(name)}"
        for path, tree in trees.items()
        for name in imports_in(tree)
        if not runs_downwards(PYTHON_LAYERS, package_of(path), name[0])
    ]


def private_uses(trees):
    owners = defaultdict(set)  # another library's names have none
    for path, tree in trees.items():
        names = {*path.parent.parts, path.stem, *defined_in(tree)}
        for name in filter(is_private, names - ALSO_IN_OTHER_LIBRARIES):
            owners[name].add(package_of(path))
    found = []
    for path, tree in trees.items():
        used = [node.attr for node in ast.walk(tree) if isinstance(node, ast.Attribute)]
        used += [name[-1] for name in imports_in(tree) if len(name) > 1]
        found += [
            f"{path} uses {name}"
            for name in used
            if owners.get(name) and package_of(path) not in owners[name]
        ]
    return found


def test_python_imports_run_only_downwards():
    assert upward_imports(TREES) == []


def test_no_package_uses_the_private_members_of_another():
    assert private_uses(TREES) == []


@pytest.mark.parametrize(
    ("check", "source"),
    [
        (upward_imports, "from batchloom.columns import Ragged"),
        (upward_imports, "def late():\n    import batchloom.loader"),
        (private_uses, "column._pad_item"),
        (private_uses, "from batchloom._arrays.tensor import _keeper"),
    ],
)
def test_the_checks_can_fail(check, source):
    path = (PACKAGE / "plans/_new.py").relative_to(PACKAGE)
    assert len(check({**TREES, path: ast.parse(source)})) == 1


def test_cpp_includes_run_only_downwards_and_never_reach_python():
    library = ROOT / "cpp/batchloom"
    for path in [*library.rglob("*.h"), *library.rglob("*.cpp")]:
        for top, used in re.findall(r'#include "(\w+)/(\w+)', path.read_text()):
            assert top == "batchloom", path
            assert runs_downwards(CPP_LAYERS, path.relative_to(library).parts[0], used), path


def test_the_bindings_use_only_the_public_part_of_pybind11():
    sources = [path for path in (ROOT / "cpp/bindings").rglob("*") if path.is_file()]
    assert [path.name for path in sources if "py::detail" in path.read_text()] == []
