"""The ragged columns as `Buckets` sees them: which decide, and what budget and limit each has."""

import math
from functools import reduce

import numpy as np

from batchloom import _core
from batchloom._schema.sizes import Sequences
from batchloom._util.checks import integer
from batchloom._util.limits import MAX_LENGTH
from batchloom.plans._bucket_limits import BucketLimits


class BucketColumns:
    """The ragged columns, of which the key is the one whose lengths decide the buckets.

    Where `by` names several, it is one more column, which holds the longest of them in each row.
    """

    def __init__(
        self, given: BucketLimits, ragged: dict[str, Sequences], pad_to: str, overlong: str
    ) -> None:
        self._given, self._ragged, self._by = given, ragged, given.by
        self._to_boundary, self._overlong = pad_to == "boundary", overlong
        self._columns, self._budgets = dict(ragged), dict(given.budgets)
        self._key = self._by[0] if len(self._by) == 1 else self._add_longest()
        if given.quadratic_length and self._key not in self._budgets:
            names = " and ".join(map(repr, self._by))
            raise ValueError(f"quadratic_length needs max_tokens for column {names}")
        self.key = self._columns[self._key]
        self.key_number = list(self._columns).index(self._key)

        families = self._families()
        self._alike = {self._key}.union(*families)
        self._limits = {name: self._limit(name) for name in self._columns}
        for family in families:
            least = min(self._limits[name] for name in [self._key, *family])
            self._limits.update(dict.fromkeys(family, least))
        self.key_limit = self._limits[self._key]

    def limits(self) -> dict[str, tuple[Sequences, int]]:
        """Each real column, and its longest row that fits."""
        return {name: (each, self._limits[name]) for name, each in self._ragged.items()}

    def inputs(self) -> tuple[object, ...]:
        """What the columns add to a fingerprint."""
        deciding = (self._ragged[name] for name in sorted({*self._by, *self._given.budgets}))
        return tuple((column.lengths, column.pad_multiple) for column in deciding)

    def native(self) -> list[_core.BucketColumn]:
        return [
            _core.BucketColumn(
                column.lengths,
                column.pad_multiple,
                self._budgets.get(name, 0),
                self._limits[name],
                name in self._alike,
            )
            for name, column in self._columns.items()
        ]

    def _add_longest(self) -> str:
        columns = [self._ragged[name] for name in self._by]
        multiple = math.lcm(*(column.pad_multiple for column in columns))
        key = " or ".join(self._ragged) + " "  # longer than any of them, so no column's name
        self._columns[key] = Sequences(
            reduce(np.maximum, (column.lengths for column in columns)),
            integer("the common pad_multiple of the columns in by", multiple, maximum=MAX_LENGTH),
        )
        if all(name in self._budgets for name in self._by):
            budgets = {self._budgets[name] for name in self._by}
            # Only the key's cost can be quadratic, so its budget must then hold for them all.
            self._budgets[key] = min(budgets) if self._given.quadratic_length else max(budgets)
        return key

    def _families(self) -> list[list[str]]:
        """Columns that are cut together: each of `by` with those of its lengths, such as labels."""

        def like(model: str) -> list[str]:
            lengths = self._ragged[model].lengths
            pairs = self._ragged.items()
            return [n for n, c in pairs if n == model or np.array_equal(c.lengths, lengths)]

        families = list(map(like, self._by))
        if self._to_boundary or self._overlong in ("split", "crop"):
            return [[self._key, *(name for family in families for name in family)]]
        return families

    def _limit(self, name: str) -> int:
        """The longest sequence of this column that fits into a batch by itself."""
        given, is_key, budget = self._given, name == self._key, self._budgets.get(name)
        longest = given.boundaries[-1] if given.boundaries and is_key else MAX_LENGTH
        if not budget:
            return longest
        to_boundary = self._to_boundary and name in self._alike
        multiples = [self.key.pad_multiple if to_boundary else 1, self._columns[name].pad_multiple]
        quadratic = given.quadratic_length if is_key else 0
        limit = _core.longest_within(budget, longest, multiples, quadratic)
        if not limit:
            shown = name if name in self._ragged else tuple(self._by)
            raise ValueError(f"max_tokens={budget} is less than one padded row of {shown!r}")
        return limit
