"""A column taken apart, as pickles, saved data sets and `replace` all use it."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from batchloom._schema.shards import Shard


class Description(NamedTuple):
    """All that makes a column again.

    Attributes:
        kind: The name under which its class is stored.
        options: Every option by name. Those of a column that can be saved fit in JSON.
        arrays: By role, a `BorrowedArray` or `Offsets`. Unless it is to be saved, a role may also
            hold a dict of more roles, or any object that can be pickled.
        cut_by: For each array that has not one entry a row, the role of its `Offsets`.
        shards: The pieces in which its rows are stored, if they are not just these arrays. Only
            `ByShard` reads them, and once, so a generator may put off the work. It must not fetch.
    """

    kind: str
    options: dict[str, Any]
    arrays: dict[str, Any]
    cut_by: Mapping[str, str] = {}
    shards: Iterable[Shard] = ()

    @property
    def rows(self) -> int:
        """The number of rows, if every role holds an array or offsets."""
        return next(len(each) for role, each in self.arrays.items() if role not in self.cut_by)
