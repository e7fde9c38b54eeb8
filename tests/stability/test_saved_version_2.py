"""A data set with all that version 2 adds. The files in stored/ are never written again."""

import numpy as np

import batchloom as bl
from support import ROOT


def test_a_saved_data_set():
    loaded = bl.load(ROOT / "tests/stability/stored/version-2/data-set")
    (batch,) = bl.Loader(loaded, bl.Sequential(3))
    assert batch.pop("strings") == ["naïve", b"\xff\0", ""]
    assert {name: (array.dtype, array.tolist()) for name, array in batch.items()} == {
        "cast": (np.float16, [255, -1, 0.5]),
        "ragged": (np.int64, [[1, 65535], [-100, -100], [-100, 3]]),
        "ragged_lengths": (np.int64, [2, 0, 1]),
        "ragged_mask": (bool, [[True, True], [False, False], [False, True]]),
    }
