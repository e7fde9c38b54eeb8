from collections.abc import Mapping, Sequence
from functools import partial
from itertools import pairwise
from typing import Literal

import numpy as np

from batchloom import _core
from batchloom._arrays.vectors import copy_counts
from batchloom._schema.sizes import DataSizes, Sequences
from batchloom._util.checks import choice, flag, integer, optional_integer
from batchloom._util.limits import MAX_COUNT, MAX_LENGTH
from batchloom.plans import _checks, _overlong
from batchloom.plans._plan import BoundPlan, Plan, Traits


class Buckets(Plan):
    """Batches of sequences of like length, so that little is padding.

    Which rows share a batch, and the order of the batches, change each epoch. A bucket's rows are
    shared evenly among its batches, so a batch may have fewer rows than allowed.

    Args:
        batch_size: The most rows in a batch.
        max_tokens: The most that rows times padded length may come to, in the column `by` and
            no other. A dict gives several columns a budget each.
        num_buckets: How many to fit, to the exact minimum of padding to their boundaries. The
            default grows with the root of the number of batches.
        boundaries: Instead of fitting them, the greatest length in each bucket.
        by: The column whose lengths decide the buckets, if several are ragged.
        pad_to: The longest row of the batch, or the bucket's boundary, which gives few shapes.
        overlong: What to do with a sequence over a budget or over the last boundary.
        overlap: The frames that the windows of a split sequence share.
        quadratic_length: For attention: a padded length n then costs `n + n * n / this` tokens.
    """

    def __init__(
        self,
        batch_size: int | None = None,
        *,
        max_tokens: int | Mapping[str, int] | None = None,
        num_buckets: int | None = None,
        boundaries: Sequence[int] | None = None,
        by: str | None = None,
        pad_to: Literal["longest", "boundary"] = "longest",
        overlong: _overlong.Overlong = "error",
        shuffle: bool = True,
        overlap: int = 0,
        quadratic_length: int | None = None,
    ) -> None:
        self.batch_size = optional_integer("batch_size", batch_size, minimum=1)
        self.max_tokens = _checked_budgets(max_tokens)
        self.num_buckets = optional_integer("num_buckets", num_buckets, minimum=1)
        self.boundaries = None if boundaries is None else _checked_boundaries(boundaries)
        self.by = by
        self.pad_to = choice("pad_to", pad_to, ["longest", "boundary"])
        self.overlong, self.overlap = _overlong.checked_overlong(overlong, overlap)
        self.shuffle = flag("shuffle", shuffle)
        self.quadratic_length = optional_integer("quadratic_length", quadratic_length, minimum=1)
        if not (self.batch_size or self.max_tokens):
            raise ValueError("Buckets needs batch_size, max_tokens or both")
        if self.num_buckets and self.boundaries:
            raise ValueError("give num_buckets or boundaries, not both")

    def _traits(self) -> Traits:
        return Traits(whole_rows=self.overlong in ("error", "skip"), needs_lengths=True)

    def _bind(self, data_sizes: DataSizes) -> BoundPlan:
        columns = _checks.ragged_columns(data_sizes, "Buckets")
        key = self._key(columns)
        budgets = self._budgets(key, columns)
        if self.overlong == "split":
            _checks.common_lengths(data_sizes, "overlong='split'")

        # Columns with the key's lengths, such as frame labels, are cut and padded along with it.
        lengths, multiple = columns[key].lengths, columns[key].pad_multiple
        alike = [n for n, c in columns.items() if n == key or np.array_equal(c.lengths, lengths)]
        limits = {
            name: self._limit(
                column, budgets.get(name), name == key, multiple if name in alike else 1
            )
            for name, column in columns.items()
        }
        if 0 in limits.values():
            name = min(limits, key=limits.__getitem__)
            raise ValueError(f"max_tokens={budgets[name]} is less than one padded row of {name!r}")
        limits.update(dict.fromkeys(alike, min(limits[name] for name in alike)))
        _overlong.require_progress(self.overlap, limits[key])
        overlong = _overlong.count_overlong(
            {name: (column.lengths, limits[name]) for name, column in columns.items()},
            self.overlong,
        )
        if overlong and self.overlong == "split":
            _overlong.require_few_windows(lengths, limits[key], self.overlap)
        boundaries = {_round_up(min(each, limits[key]), multiple) for each in self.boundaries or ()}
        rules = _core.BucketRules(
            [
                _core.BucketColumn(
                    column.lengths,
                    column.pad_multiple,
                    budgets.get(name, 0),
                    limits[name],
                    name in alike,
                )
                for name, column in columns.items()
            ],
            key=list(columns).index(key),
            max_rows=self.batch_size or MAX_COUNT,
            boundaries=sorted(boundaries),
            bucket_count=self.num_buckets or 0,
            quadratic_length=self.quadratic_length or 0,
            pad_to_boundary=self.pad_to == "boundary",
            overlong=self.overlong,
            overlap=self.overlap,
            shuffle=self.shuffle,
        )
        native = _core.Buckets(rules)
        deciding = [
            (columns[name].lengths, columns[name].pad_multiple) for name in sorted({key, *budgets})
        ]
        return BoundPlan(
            native,
            inputs=tuple(deciding),
            truncated=overlong * (self.overlong == "truncate"),
            split=overlong * (self.overlong == "split"),
            buckets=native.buckets(),
            uncorrected=partial(_core.Buckets, rules, True) if native.corrected else None,
        )

    def _key(self, columns: dict[str, Sequences]) -> str:
        if self.by is None and len(columns) == 1:
            return next(iter(columns))
        return choice("by, with these ragged columns,", self.by, list(columns))

    def _budgets(self, key: str, columns: dict[str, Sequences]) -> dict[str, int]:
        given = self.max_tokens or {}
        budgets = given if isinstance(given, dict) else {key: given}
        for name in budgets:
            choice("a key of max_tokens", name, list(columns))
        if self.quadratic_length and key not in budgets:
            raise ValueError(f"quadratic_length needs max_tokens for column {key!r}")
        return budgets

    def _limit(
        self, column: Sequences, budget: int | None, is_key: bool, boundary_step: int
    ) -> int:
        """The longest sequence of this column that fits into a batch by itself."""
        longest = self.boundaries[-1] if self.boundaries and is_key else MAX_LENGTH
        if not budget:
            return longest
        multiples = [boundary_step if self.pad_to == "boundary" else 1, column.pad_multiple]
        return _core.longest_within(
            budget, longest, multiples, is_key * (self.quadratic_length or 0)
        )


def _round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple


def _checked_budgets(given: int | Mapping[str, int] | None) -> int | dict[str, int] | None:
    if not isinstance(given, Mapping):
        return optional_integer("max_tokens", given, minimum=1)
    return {name: integer(f"max_tokens[{name!r}]", each, minimum=1) for name, each in given.items()}


def _checked_boundaries(given: Sequence[int]) -> tuple[int, ...]:
    boundaries = tuple(copy_counts("boundaries", given).tolist())
    if not boundaries or any(low >= high for low, high in pairwise((0, *boundaries))):
        raise ValueError(f"boundaries must be positive and rising, not {list(boundaries)}")
    integer("a boundary", boundaries[-1], maximum=MAX_LENGTH)
    return boundaries
