import re

from running import assert_same_weights
from support import ROOT


def test_an_imagenet_script_ends_on_the_same_weights(tmp_path):
    program = [ROOT / "examples/plain_imagenet.py", "--made-up=64", "--epochs=2"]
    result = assert_same_weights(program, tmp_path, loaders=2)
    assert float(re.findall(r"([\d.]+)%", result.stdout)[-1]) > 80
