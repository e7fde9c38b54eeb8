from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

from batchloom import _core
from batchloom._schema.fields import Field

# Starts a batch on its way to a device. What it returns gives the batch there, ready for use.
Transfer = Callable[[dict[str, Any]], Callable[[], dict[str, Any]]]
# Makes a CSR matrix of NumPy's values, indices and offsets, and a shape. Each row's indices rise.
CsrMaker = Callable[[Any, Any, Any, tuple[int, int]], Any]


class Split(NamedTuple):
    """How a `device` divides each global batch."""

    share: int = 0  # this process's
    shares: int = 1  # among all processes
    devices: int = 1  # the parts of each share
    spans_processes: bool = False  # if so with one share, they all need the same batches


class Target(ABC):
    """How the buffers of a batch become one framework's arrays."""

    @abstractmethod
    def exporter(self, field: Field) -> _core.Exporter:
        """Raises TypeError if the framework lacks the field's dtype."""

    @abstractmethod
    def csr_maker(self, field: Field) -> CsrMaker:
        """Raises TypeError if the framework's CSR type lacks the field's dtype."""

    def dtype(self, field: Field) -> Any:
        """A field's dtype, as the framework's arrays give it."""
        return field.dtype.numpy

    def collated(self, batch: Any) -> Any:
        """What the caller gets of a batch that a `collate` of the user's has made."""
        return batch

    def check_device(self, device: Any) -> None:
        """Refuses a bad device, as far as is possible without starting its driver."""
        raise ValueError("device needs to='torch' or to='jax'")

    def split(self, device: Any) -> Split:
        return Split()

    def shape(self, field: Field, shape: tuple[int, ...]) -> tuple[int, ...]:
        """The shape of the array that the caller gets, where a kernel fills one of this shape."""
        return shape

    def configured(self, *, pin_memory: bool, device: Any) -> "tuple[Target, Transfer | None]":
        """The target for these options, as a first pass begins."""
        return self, None

    def working_ahead(self) -> AbstractContextManager[Any]:
        """A context for making a later batch, which the modes of this call must not mark."""
        return nullcontext()


def require_numpy_dtype(field: Field, framework: str) -> None:
    if field.dtype.torch_only:
        raise TypeError(
            f"{framework} has no {field.dtype.name}; convert the data, or use to='torch'"
        )
