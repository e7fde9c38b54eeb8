from batchloom import _core
from batchloom._batcher.targets.target import Target, require_numpy_dtype
from batchloom._schema.fields import Field


class NumpyTarget(Target):
    has_strings = True

    def exporter(self, field: Field) -> _core.Exporter:
        require_numpy_dtype(field, "NumPy")
        convert = field.finish if field.rank else int
        return _core.Exporter(field.name, field.dtype.numpy, field.rank, None, convert, None)


TARGET = NumpyTarget()
