"""Borrowed arrays inside nested dicts, as a pickle holds them."""

from typing import Any

from batchloom._arrays.borrowed import BorrowedArray, from_portable
from batchloom._arrays.offsets import BytePositions, Offsets, borrow_byte_positions


def portable_arrays(value: Any) -> Any:
    """An array becomes `{None: ...}`, which no dict of named values can be."""
    if isinstance(value, BytePositions):
        return {None: (value.source.portable(), value.value_bytes, value.values)}
    if isinstance(value, Offsets):
        return {None: value.source.portable()}
    if isinstance(value, BorrowedArray):
        return {None: value.portable()}
    if type(value) is dict:
        return {key: portable_arrays(each) for key, each in value.items()}
    return value


def restore_arrays(value: Any) -> Any:
    """The inverse of `portable_arrays`, except that arrays come back bare."""
    if type(value) is not dict:
        return value
    if None not in value:
        return {key: restore_arrays(each) for key, each in value.items()}
    if isinstance(value[None], tuple):
        positions, value_bytes, values = value[None]
        return borrow_byte_positions(from_portable(positions), value_bytes, values)
    return from_portable(value[None])
