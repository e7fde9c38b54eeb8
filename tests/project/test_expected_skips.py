import os
import subprocess
import sys

import pytest

from support import ROOT


@pytest.mark.parametrize(
    ("source", "status"),
    [
        ("def test_it(): pytest.skip('needs a GPU')", 0),
        ("def test_it(): pytest.skip('needs a library')", 1),
        ("pytest.importorskip('no_such_module')", 1),
    ],
)
def test_only_an_unexpected_skip_fails_the_run(tmp_path, source, status):
    (tmp_path / "test_skips.py").write_text(f"import pytest\n{source}")
    (tmp_path / "test_passes.py").write_text("def test_it(): pass")
    variables = {
        "BATCHLOOM_EXPECTED_SKIPS": "main",
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "PYTHONPATH": str(ROOT / "tests/helpers"),
    }
    command = [sys.executable, "-m", "pytest", "-p", "expected_skips"]
    run = subprocess.run(command, cwd=tmp_path, env=os.environ | variables, capture_output=True)
    assert (run.returncode, b"UNEXPECTED SKIP" in run.stdout) == (status, bool(status))
