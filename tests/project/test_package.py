"""A build has what it should, and names the extra for what it lacks."""

import os
import shutil
import subprocess
import sys

import pytest

import batchloom as bl
from support import run_script


@pytest.mark.skipif("BATCHLOOM_EXPECT_JPEG" not in os.environ, reason="no decoder is demanded")
def test_the_build_has_the_demanded_jpeg_decoder():
    assert bl.build_config()["jpeg"].startswith(os.environ["BATCHLOOM_EXPECT_JPEG"])


@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("cc"), reason="needs Linux and cc")
def test_another_packages_libjpeg_is_not_taken_for_ours(tmp_path):
    """torchvision's wheels have one under the system's name, in some releases a very old one."""
    script = "import ctypes\n"
    for name in ("libjpeg.so.62", "libjpeg.so.8"):
        empty = ["-xc", os.devnull, f"-Wl,-soname,{name}"]
        subprocess.run(["cc", "-shared", *empty, "-o", tmp_path / name], check=True)
        script += f"ctypes.CDLL({str(tmp_path / name)!r})\n"
    script += "import batchloom; print(batchloom.build_config()['jpeg'])"
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert printed.strip() == bl.build_config()["jpeg"]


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
