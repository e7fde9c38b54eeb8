"""Decoding on a loader's threads, from which no error can be raised."""

import threading
from collections.abc import Callable
from typing import Any, TypeVar

_Decoded = TypeVar("_Decoded")


def attempt(decode: Callable[..., _Decoded], *arguments: Any) -> _Decoded | None:
    """What `decode` gives, or None if it fails. The kernel calls it again to get the error."""
    try:
        return decode(*arguments)
    except Exception as error:
        if threading.get_ident() != threading.main_thread().ident:
            return None
        try:
            decode(*arguments)
        except Exception:
            return None
        # It did not come again, so it was a signal handler's, and must not be lost.
        raise (error.__cause__ or error) from None
