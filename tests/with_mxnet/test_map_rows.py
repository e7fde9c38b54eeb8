import mxnet as mx
import pytest

import batchloom as bl
from map_rows import noisy_frames


@pytest.mark.parametrize("workers", [0, 1])
def test_a_maps_arrays_are_copied_into_mxnets(workers):
    rows = bl.Map(range(8), noisy_frames, lengths={"frames": None})
    (expected,) = bl.Loader(rows, bl.Sequential(8))
    (batch,) = bl.Loader(rows, bl.Sequential(8), to="mxnet", workers=workers)
    assert isinstance(batch["frames"], mx.nd.NDArray)
    assert (batch["frames"].asnumpy() == expected["frames"]).all()
