"""Files, Arrow and images are imported when they are first used."""

import pickle

import numpy as np
import pytest

import batchloom as bl
from support import run_python, run_script

ON_DEMAND = ("batchloom.io", "batchloom.columns._arrow", "batchloom.columns._images")


def test_a_loader_needs_none_of_them():
    printed = run_script(f"""
        import sys
        data = {{"x": np.zeros(4), "y": bl.Ragged.from_list([[1]] * 4), "z": list("abcd")}}
        list(bl.Loader(data, bl.Buckets(2)))
        print([name for name in sys.modules if name.startswith({ON_DEMAND})])""")
    assert printed.strip() == "[]"


def test_numpy_brings_nearly_all_that_the_import_needs():
    script = """import sys, numpy
before = set(sys.modules)
import batchloom
print(*{name.partition(".")[0] for name in set(sys.modules) - before})"""
    small = {"batchloom", "numpy", "copy", "dataclasses", "errno", "gc", "mmap", "threading"}
    small |= {"bisect", "_bisect"}
    small |= {"typing", "_typing"}  # which NumPy 1 does without
    small |= {"importlib"}  # for the finder of an editable install
    assert set(run_python("-c", script).split()) <= small


def test_they_are_listed_and_starred():
    run_script("""
        assert set(bl.__all__) <= set(dir(bl)) and "Images" in dir(bl.columns)
        from batchloom import *
        assert (io.__name__, save.__name__) == ("batchloom.io", "save")
        assert Images is bl.Images is bl.columns.Images""")
    with pytest.raises(AttributeError, match="module 'batchloom' has no attribute 'Image'"):
        _ = bl.Image


def test_a_loaded_column_pickles_by_its_public_name(tmp_path):
    bl.save(tmp_path / "set", {"x": bl.Images(np.zeros((2, 1, 1), "u1"), size=1)})
    printed = run_script("import pickle; print(pickle.dumps(bl.load('set')).hex())", cwd=tmp_path)
    assert b"_images" not in bytes.fromhex(printed)
    assert type(pickle.loads(bytes.fromhex(printed))["x"]) is bl.Images
