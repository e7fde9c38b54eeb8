"""JAX arrays. On the CPU they share the pooled buffer, which JAX holds for as long as it needs it.

Unless `jax_enable_x64` is set, JAX would cut 64-bit values to 32 bits in silence. We narrow
integers only where every value fits, and refuse floats.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from batchloom import _core
from batchloom._batcher.targets.jax_sharding import BatchSharding
from batchloom._batcher.targets.target import CsrMaker, Split, Target, Transfer
from batchloom._schema.fields import Field
from batchloom._util.checks import naming
from batchloom._util.optional import require

jax = require("jax", "to='jax'", "jax")


class JaxTarget(Target):
    def __init__(self, device: Any = None) -> None:
        self._device = device
        self._sharding = BatchSharding(device) if _is_named(device) else None

    def exporter(self, field: Field) -> _core.Exporter:
        dtype, put = _numpy_dtype(field), self._put(field, BatchSharding.put)
        _narrowed(dtype)  # which may refuse it
        # It is asked again for each batch, since the setting may change.
        convert = partial(_put_wide, field.name, put) if dtype.itemsize >= 8 else put
        return _core.Exporter(field.name, dtype, field.rank, None, convert, None)

    def csr_maker(self, field: Field) -> CsrMaker:
        sparse = require("jax.experimental.sparse", "a sparse batch under to='jax'", "jax")
        dtype, put = _numpy_dtype(field), self._put(field, BatchSharding.put_whole)
        _narrowed(dtype)  # which may refuse it

        def make(values: Any, indices: Any, offsets: Any, shape: tuple[int, int]) -> Any:
            parts = (values.view(dtype), indices, offsets)
            arrays = tuple(_put_wide(field.name, put, each) for each in parts)
            return sparse.BCSR(arrays, shape=shape, indices_sorted=True, unique_indices=True)

        return make

    def dtype(self, field: Field) -> Any:
        return _narrowed(_numpy_dtype(field))

    def check_device(self, device: Any) -> None:
        if not isinstance(device, (str, jax.Device, jax.sharding.Sharding)):
            raise TypeError(
                f"device must be a JAX device, a sharding or like 'gpu:0', not {device!r:.60}"
            )

    def split(self, device: Any) -> Split:
        return BatchSharding(device).split if _is_named(device) else Split()

    def shape(self, field: Field, shape: tuple[int, ...]) -> tuple[int, ...]:
        return self._sharding.global_shape(field, shape) if self._sharding else shape

    def configured(self, *, pin_memory: bool, device: Any) -> tuple[Target, Transfer | None]:
        if device is None:
            return self, None
        # device_put does not wait, so a batch is on its way as soon as it is made.
        return JaxTarget(_find(device)), lambda batch: lambda: batch

    def _put(self, field: Field, sharded: Callable[..., Any]) -> Callable[[Any], Any]:
        if self._sharding is None:
            return partial(jax.device_put, device=self._device)
        return partial(sharded, self._sharding, field)


def _is_named(device: Any) -> bool:
    return isinstance(device, jax.sharding.NamedSharding)


TARGET = JaxTarget()


def _find(device: Any) -> Any:
    if not isinstance(device, str):
        return device
    platform, _, number = device.partition(":")
    try:
        return jax.local_devices(backend=platform)[int(number or 0)]
    except (RuntimeError, IndexError, ValueError) as error:
        raise ValueError(f"JAX has no device {device!r}: {error!s:.200}") from error


def _numpy_dtype(field: Field) -> np.dtype[Any]:
    scalar = getattr(jax.numpy, field.dtype.name, None)
    if not isinstance(scalar, type):
        raise TypeError(f"JAX has no dtype {field.dtype}; convert the data, or use to='numpy'")
    return np.dtype(scalar)


def _narrowed(dtype: np.dtype[Any]) -> np.dtype[Any]:
    narrow: np.dtype[Any] = jax.dtypes.canonicalize_dtype(dtype)
    if narrow != dtype and dtype.kind not in "iu":
        to_floats = "Cast(values, 'float32') or dtype='float32'"
        remedy = to_floats if dtype.kind == "f" else f"astype('{narrow}')"
        raise TypeError(f"JAX would round {dtype} to {narrow}; use {remedy}, or set jax_enable_x64")
    return narrow


def _put_wide(name: str, put: Callable[[Any], Any], array: NDArray[Any]) -> Any:
    with naming(f"column {name!r}"):
        narrow = array.astype(_narrowed(array.dtype), copy=False)
        if narrow is not array and (lost := narrow != array).any():
            raise ValueError(
                f"{array[lost][0]} does not fit {narrow.dtype}, JAX's widest; set jax_enable_x64"
            )
    return put(narrow)
