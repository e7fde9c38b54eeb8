"""A column taken apart, as pickles, saved data sets and `replace` all use it."""

from collections.abc import Mapping
from typing import Any, NamedTuple


class Description(NamedTuple):
    """All that makes a column again.

    Attributes:
        kind: The name under which its class is stored.
        options: Every option by name. Those of a column that can be saved fit in JSON.
        arrays: By role, a `BorrowedArray` or `Offsets`. Unless it is to be saved, a role may also
            hold a dict of more roles, or any object that can be pickled.
        cut_by: For each array that has not one entry a row, the role of its `Offsets`.
    """

    kind: str
    options: dict[str, Any]
    arrays: dict[str, Any]
    cut_by: Mapping[str, str] = {}

    @property
    def rows(self) -> int:
        """The number of rows, if every role holds an array or offsets."""
        return next(len(each) for role, each in self.arrays.items() if role not in self.cut_by)
