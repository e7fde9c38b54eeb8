"""Looking up the stack, for the two frameworks that know something which they tell no loader."""

import sys
from types import FrameType
from typing import Any


def locals_of_caller(modules: tuple[str, ...], function: str) -> dict[str, Any] | None:
    """The variables of the innermost running call of this function in one of these modules."""
    if not any(name in sys.modules for name in modules):
        return None
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if frame.f_code.co_name == function and frame.f_globals.get("__name__") in modules:
            return dict(frame.f_locals)
        frame = frame.f_back
    return None
