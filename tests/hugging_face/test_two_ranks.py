import sys
from pathlib import Path

import pytest

from support import run_python

pytest.importorskip("datasets")
pytest.importorskip("trl")


def test_training_evaluation_and_resuming(tmp_path):
    script = Path(__file__).with_name("on_two_ranks.py")
    loopback = "lo" if sys.platform == "linux" else "lo0"
    environment = {
        "OMP_NUM_THREADS": "1",
        "MASTER_ADDR": "127.0.0.1",
        "GLOO_SOCKET_IFNAME": loopback,
    }
    output = run_python(script, tmp_path, timeout=240, **environment)
    assert output.count("passed ") == 2 * 6
