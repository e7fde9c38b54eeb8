"""The stubs, docstrings and manual say what the code does."""

import ast
import doctest
import os
import re
from pathlib import Path

import pytest

import batchloom as bl
from batchloom import _core
from support import ROOT, run_python, run_script


def test_the_stub_names_what_the_extension_has():
    stub = ast.parse(Path(bl.__file__).with_name("_core.pyi").read_text())
    named = {node.name for node in stub.body if isinstance(node, (ast.ClassDef, ast.FunctionDef))}
    named |= {node.target.id for node in stub.body if isinstance(node, ast.AnnAssign)}
    assert named == {name for name in vars(_core) if not name.startswith("_")}


@pytest.mark.skipif("BATCHLOOM_EXPECT_JPEG" not in os.environ, reason="no decoder is demanded")
def test_the_build_has_the_demanded_jpeg_decoder():
    assert bl.build_config()["jpeg"].startswith(os.environ["BATCHLOOM_EXPECT_JPEG"])


@pytest.mark.parametrize(
    ("module", "extra", "code"),
    [
        ("mxnet", "mxnet", "import batchloom.mxnet"),
        ("mxnet", "mxnet", "bl.Loader({'x': [1]}, bl.Shuffled(1), to='mxnet')"),
        ("torch", "torch", "bl.Loader({'x': [1]}, bl.Shuffled(1), to='torch')"),
        ("transformers", "transformers", "import batchloom.transformers"),
        ("kaldi_native_io", "kaldi", "bl.io.read_kaldi(bl.__file__)"),
    ],
)
def test_a_failed_import_says_what_to_install(module, extra, code):
    script = f"""
        import sys
        sys.modules["{module}"] = None
        try:
            {code}
        except ImportError as error:
            print(error)
    """
    assert f"pip install '.[{extra}]'" in run_script(script)


def test_examples_in_docstrings():
    runner = doctest.DocTestRunner()
    for name in bl.__all__:
        for test in doctest.DocTestFinder(recurse=False).find(getattr(bl, name), name):
            runner.run(test)
    assert runner.tries > 0
    assert runner.failures == 0


def code_of(page):
    return "\n".join(re.findall(r"^```python\n(.*?)^```", page.read_text(), re.M | re.S))


@pytest.mark.parametrize(
    "page",
    [page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if code_of(page)],
    ids=lambda page: page.name,
)
def test_code_in_the_manual(page, tmp_path):
    pytest.importorskip("torch")
    assert run_python("-c", code_of(page) + "print('ran')", cwd=tmp_path).endswith("ran\n")
