"""Every public class has an example in its docstring, and every example gives what it shows."""

import doctest
import inspect
import re
from importlib import import_module
from importlib.util import find_spec

import numpy as np
import pytest

import batchloom as bl
from support import ROOT

# The lines of classes and functions, not those of their members.
PUBLIC = re.findall(
    r"^(batchloom(?:\.[a-z_]+)*)\.(\w+)(?=\(|$)",
    (ROOT / "tests/stability/surface.txt").read_text(),
    re.M,
)
# Classes that users are given but cannot import, which the reference shows by their private paths.
RESULTS = [
    found
    for page in sorted((ROOT / "docs/reference").glob("*.md"))
    for found in re.findall(r"^::: (batchloom\S*\._\S+)\.(\w+)$", page.read_text(), re.M)
]


def skip_for_a_missing_library(error):
    while isinstance(error, ImportError):  # ours, which names an extra, has Python's as its cause
        library = (error.name or "batchloom").partition(".")[0]
        if find_spec(library) is None:
            pytest.skip(f"needs {library}")
        error = error.__cause__ or error.__context__


class Runner(doctest.DocTestRunner):
    def report_unexpected_exception(self, out, test, example, exc_info):
        skip_for_a_missing_library(exc_info[1])
        super().report_unexpected_exception(out, test, example, exc_info)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # torch_geometric's, on import
@pytest.mark.parametrize(("module", "name"), PUBLIC + RESULTS)
def test_examples(module, name, tmp_path, monkeypatch):
    try:
        thing = getattr(import_module(module), name)
    except ImportError as error:
        skip_for_a_missing_library(error)
        raise
    if inspect.isclass(thing):
        assert re.search(r"^ *Example:\n.*>>> ", thing.__doc__ or "", re.M | re.S)
    monkeypatch.chdir(tmp_path)
    runner = Runner(verbose=False)
    # With no module, methods count although `publish` has renamed their class's module.
    finder = doctest.DocTestFinder(recurse=inspect.isclass(thing))
    for test in finder.find(thing, name, module=False, globs={"np": np, "bl": bl}):
        runner.run(test)
    assert runner.failures == 0
