"""The caller's memory, which is read where it lies."""

from batchloom._arrays.borrowed import BorrowedArray
from batchloom._arrays.convert import as_rows
from batchloom._arrays.libraries import is_tensor

__all__ = [
    "borrow",
    "borrowed",
    "convert",
    "csr",
    "dtype",
    "exact",
    "frames",
    "is_tensor",
    "keepalive",
    "libraries",
    "mapped_file",
    "memmap",
    "numbers",
    "offsets",
    "portable",
    "strings",
    "torch_files",
    "vectors",
]


def borrow(values: object, *, rounds: bool = False) -> BorrowedArray:
    """Wraps an array or a tensor without copying it. Anything else is converted by `as_array`."""
    if isinstance(values, BorrowedArray):
        return values
    if is_tensor(values):
        from batchloom._arrays.tensor import BorrowedTensor

        source: BorrowedArray = BorrowedTensor(values)
    else:
        source = BorrowedArray(as_rows(values, rounds=rounds))
    if not source.shape:
        raise ValueError("expected an array of rows, not a single value")
    return source
