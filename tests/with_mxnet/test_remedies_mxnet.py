"""The advice that errors give about MXNet, followed."""

import numpy as np

from remedies import advises, first


def test_a_dtype_that_mxnet_lacks():
    values = np.array([3], "u2")
    with advises("convert the data"):
        first({"x": values}, to="mxnet")
    assert first({"x": values.astype("i4")}, to="mxnet")["x"].asnumpy().tolist() == [3]
