import re

import pytest

from running import assert_same_weights
from support import ROOT


@pytest.mark.parametrize("workers", [0, 2])
def test_an_mnist_script_ends_on_the_same_weights(workers, tmp_path):
    options = ["--made-up=1200", "--epochs=2", f"--workers={workers}"]
    result = assert_same_weights([ROOT / "examples/plain_mnist.py", *options], tmp_path, loaders=2)
    assert float(re.findall(r"([\d.]+)%", result.stdout)[-1]) > 50
