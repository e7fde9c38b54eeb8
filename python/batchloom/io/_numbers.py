"""The dtype that holds numbers from text without changing one."""

from collections.abc import Collection
from typing import Any

import numpy as np

_EXACT_IN_FLOATS = 2**53


class NumberRange:
    def __init__(self) -> None:
        self._least = self._greatest = 0
        self._floats = False

    def see_integers(self, values: Collection[int]) -> None:
        self._least = min(self._least, min(values, default=0))
        self._greatest = max(self._greatest, max(values, default=0))

    def see_floats(self) -> None:
        self._floats = True

    def include(self, other: "NumberRange") -> None:
        self.see_integers([other._least, other._greatest])
        self._floats |= other._floats

    def dtype(self, *, missing: bool = False) -> Any:
        """None if there is none. A missing value needs floats, for NaN."""
        if self._floats or missing:
            return np.float64 if max(-self._least, self._greatest) <= _EXACT_IN_FLOATS else None
        for dtype in (np.int64, np.uint64):
            if np.iinfo(dtype).min <= self._least and self._greatest <= np.iinfo(dtype).max:
                return dtype
        return None
