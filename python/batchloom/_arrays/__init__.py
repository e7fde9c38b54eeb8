"""The caller's memory, which is read where it lies."""

from batchloom._arrays.borrowed import BorrowedArray, as_array, is_tensor


def borrow(values: object) -> BorrowedArray:
    """Wraps an array or a tensor without copying it. Anything else is converted, once."""
    if isinstance(values, BorrowedArray):
        return values
    if is_tensor(values):
        from batchloom._arrays.tensor import BorrowedTensor

        source: BorrowedArray = BorrowedTensor(values)
    else:
        source = BorrowedArray(as_array(values))
    if not source.shape:
        raise ValueError("expected an array of rows, not a single value")
    return source
