import copy
from functools import lru_cache, partial
from typing import Any

from batchloom import _core
from batchloom._batcher.targets.target import CsrMaker, Target, require_numpy_dtype
from batchloom._schema.fields import Field
from batchloom._util.optional import require


class NumpyTarget(Target):
    def exporter(self, field: Field) -> _core.Exporter:
        require_numpy_dtype(field, "NumPy")
        convert = field.finish if field.rank else int
        return _core.Exporter(field.name, field.dtype.numpy, field.rank, None, convert, None)

    def csr_maker(self, field: Field) -> CsrMaker:
        sparse = require("scipy.sparse", "a sparse batch under to='numpy'", "sparse")
        if field.dtype.name in ("float16", "bfloat16"):
            raise TypeError(f"SciPy has no {field.dtype.name}; use float32, or dense=True")
        empty = lru_cache(maxsize=8)(partial(sparse.csr_array, dtype=field.dtype.numpy))

        # Not the constructor, which would check the arrays again and copy them.
        def make(values: Any, indices: Any, offsets: Any, shape: tuple[int, int]) -> Any:
            matrix = copy.copy(empty(shape))
            matrix.data, matrix.indices, matrix.indptr = values, indices, offsets
            return matrix

        return make


TARGET = NumpyTarget()
