"""An extra that an error or the manual names exists, and brings what the user lacks."""

import ast
import re
from typing import get_args

import pytest

from batchloom._batcher.targets import TargetName
from support import ROOT

tomllib = pytest.importorskip("tomllib")

EXTRAS = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
DISTRIBUTIONS = {"PIL": "pillow", "kaldi_native_io": "kaldi-native-io"}
# What the variables hold that are passed to `require`.
VARIABLES = {
    "_library": ["torch", "transformers", "accelerate"],
    "to": [name for name in get_args(TargetName) if name != "numpy"],
}


def values_of(node):
    return [node.value] if isinstance(node, ast.Constant) else VARIABLES[node.id]


def required():
    """Each module that `require` imports, with the extra that it names."""
    for path in (ROOT / "python").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Call) and ast.unparse(node.func) == "require":
                module, _, extra = node.args
                modules, extras = values_of(module), values_of(extra)
                yield from zip(modules, extras * len(modules), strict=False)


def test_the_extra_that_an_error_names_brings_the_missing_module():
    pairs = set(required())
    assert {extra for _, extra in pairs} == EXTRAS.keys()
    for module, extra in pairs:
        package = module.partition(".")[0]
        brought = [re.match(r"[\w-]+", each)[0] for each in EXTRAS[extra]]
        assert DISTRIBUTIONS.get(package, package) in brought


def test_each_install_command_names_extras_that_exist():
    paths = [ROOT / "README.md", *(ROOT / "docs").rglob("*.md"), *(ROOT / "python").rglob("*.py")]
    text = "\n".join(path.read_text() for path in paths)
    named = ",".join(re.findall(r"pip install ['\"]?\.\[([\w,-]+)\]", text))
    assert set(named.split(",")) <= EXTRAS.keys()
