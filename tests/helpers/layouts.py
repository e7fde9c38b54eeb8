"""Arrays of random bytes, in any memory layout."""

import numpy as np
from hypothesis import strategies as st


def noise(shape, dtype, seed=0):
    dtype = np.dtype(dtype)
    size = int(np.prod(shape)) * dtype.itemsize
    top = 2 if dtype.kind == "b" else 256
    return (
        np.random.default_rng(seed).integers(top, size=size, dtype="u1").view(dtype).reshape(shape)
    )


@st.composite
def laid_out(draw, shape, dtype):
    """An array with its axes in any memory order, each stepped or reversed."""
    order = draw(st.permutations(range(len(shape))))
    steps = [draw(st.sampled_from([1, 1, 1, -1, 2, -3])) for _ in shape]
    stored = [shape[axis] * abs(steps[axis]) for axis in order]
    dtype = np.dtype(dtype).newbyteorder(draw(st.sampled_from("<>")))
    array = noise(stored, dtype, draw(st.integers(0, 99))).transpose(np.argsort(order))
    return array[tuple(slice(None, None, step) for step in steps)]
