"""Imports run only downwards, never in a circle, and reach only what a package offers."""

import ast
import re
from collections import defaultdict
from graphlib import CycleError, TopologicalSorter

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
ALSO_IN_OTHER_LIBRARIES = {"_indices", "_data", "_mmap", "_store"}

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


def module_of(path):
    return path.with_suffix("").parts[: -1 if path.stem == "__init__" else None]


def offered_in(tree):
    assignments = (node for node in tree.body if isinstance(node, ast.Assign))
    lists = (node.value for node in assignments if ast.unparse(node.targets[0]) == "__all__")
    return {name for each in lists for name in ast.literal_eval(each)}


def unoffered_imports(trees):
    """A package offers what is in its `__all__`, and a public one also that of its `_internal`."""
    offers = {module_of(path): offered_in(tree) for path, tree in trees.items()}
    packages = {path.parts[0] for path in trees if len(path.parts) > 1}
    found = []
    for path, tree in trees.items():
        for package, *rest in imports_in(tree):
            if package in packages - {package_of(path)} and rest:
                door = (package, rest.pop(0)) if rest[0] == "_internal" else (package,)
                if rest[0] not in offers[door]:
                    found.append(f"{path} imports {package}.{rest[0]}")
    return found


def circles(trees):
    modules = {module_of(path): tree for path, tree in trees.items()}

    def holder(name):
        return name if name in modules else name[:-1]

    graph = {
        module: {holder(tuple(name)) for name in imports_in(tree)} - {()}
        for module, tree in modules.items()
    }
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        return [error.args[1]]
    return []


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


def test_nothing_reaches_past_what_a_package_offers():
    assert unoffered_imports(TREES) == []


def test_no_files_import_each_other():
    assert circles(TREES) == []


def test_no_package_uses_the_private_members_of_another():
    assert private_uses(TREES) == []


@pytest.mark.parametrize(
    ("check", "source"),
    [
        (upward_imports, "from batchloom.columns import Ragged"),
        (upward_imports, "def late():\n    import batchloom.loader"),
        (unoffered_imports, "from batchloom._arrays.tensor import BorrowedTensor"),
        (unoffered_imports, "from batchloom.columns._ragged import Ragged"),
        (unoffered_imports, "from batchloom.io._internal import read"),
        (circles, "from batchloom.plans import Shuffled"),
        (private_uses, "column._pad_item"),
        (private_uses, "from batchloom._arrays.tensor import _keeper"),
    ],
)
def test_the_checks_can_fail(check, source):
    path = (PACKAGE / "plans/_weighted.py").relative_to(PACKAGE)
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
