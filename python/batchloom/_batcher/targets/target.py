from abc import ABC, abstractmethod

from batchloom import _core
from batchloom._schema.fields import Field


class Target(ABC):
    """How the buffers of a batch become one framework's arrays."""

    has_strings = False

    @abstractmethod
    def exporter(self, field: Field) -> _core.Exporter:
        """Raises TypeError if the framework lacks the field's dtype."""


def require_numpy_dtype(field: Field, framework: str) -> None:
    if field.dtype.torch_only:
        raise TypeError(
            f"{framework} has no {field.dtype.name}; convert the data, or use to='torch'"
        )
