import pytest

from fused_runs import FUSED
from running import assert_same_weights
from support import ROOT


def test_a_contrastive_script_ends_on_the_same_weights(tmp_path):
    program = [ROOT / "examples/plain_contrastive.py", "--made-up=32", "--epochs=2"]
    assert_same_weights(program, tmp_path, loaders=1, path=FUSED)


def test_a_timm_script_ends_on_the_same_weights(tmp_path):
    pytest.importorskip("timm")
    program = [ROOT / "examples/plain_timm.py", "--made-up=32", "--epochs=2", "--workers=0"]
    assert_same_weights(program, tmp_path, loaders=1, path=FUSED)
