import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from batchloom import _core
from batchloom._arrays.vectors import copy_vector
from batchloom._schema.sizes import DataSizes
from batchloom._util.checks import choice, flag, integer, optional_integer
from batchloom._util.limits import MAX_COUNT, MAX_LENGTH
from batchloom.plans import _checks, _overlong
from batchloom.plans._bucket_columns import BucketColumns
from batchloom.plans._bucket_limits import BucketLimits, whole_limits
from batchloom.plans._parts import SPREAD, checked_mix, parts_of
from batchloom.plans._plan import BoundPlan, Plan, Traits

_LEAST_SECONDS = 0.001  # at least one tick


class _Fitted(NamedTuple):
    rules: _core.BucketRules
    columns: BucketColumns
    as_given: Callable[[int], float]  # a length of the key, in the user's unit
    bound: Callable[..., BoundPlan]


class Buckets(Plan):
    """Batches of sequences of like length, so that little is padding.

    Which rows share a batch, and the order of the batches, change each epoch. A bucket's rows are
    shared evenly among its batches, so a batch may have fewer rows than allowed. Give `batch_size`,
    `max_tokens` or both.

    If a `BatchSampler` has lengths in seconds, then `max_tokens`, `boundaries` and
    `quadratic_length` are in seconds too, and may have fractions.

    Args:
        batch_size: The most rows in a batch.
        max_tokens: The most that rows times padded length may come to, in each column of `by`
            and no other. A dict gives several columns a budget each.
        num_buckets: How many buckets to fit, to the exact minimum of padding to their boundaries.
            The default is the root of five times the number of batches, but at most a quarter of
            the batches, and at most 128, or 16 with `pad_to="boundary"`.
        boundaries: The greatest length in each bucket, if you would rather not have them fitted.
        by: The column whose lengths decide the buckets, if several are ragged. With a tuple
            of columns, the longest of them in each row decides.
        pad_to: Whether to pad to the "longest" row of the batch, or to the bucket's "boundary".
            The latter gives at most two shapes for each bucket, on any number of ranks. A second
            budget can add shapes, and so can a change of world size, until that epoch ends.
        overlong: What to do with a sequence over a budget or over the last boundary: "error",
            "skip", "truncate", "crop" or "split".
        shuffle: If false, every epoch has the same batches in the same order.
        overlap: The frames that the windows of a split sequence share.
        quadratic_length: For attention: a padded length n then costs `n + n * n / this` tokens.
        mix: A weight for each part of a `Concat`: its share of what is drawn. Batches mix the
            parts. No row comes again before all others of its part and bucket have come, across
            epochs too.
        num_batches: The full batches in an epoch, over all ranks. The next epoch goes on where this
            one stops. The default is as many as there are without `mix` and `weights`.
        mix_by: Whether `mix` shares out "rows", or "frames" of the column `by`.
        weights: One for each row. Rows are then drawn in proportion to them, with replacement, and
            under `mix` within their part.

    Example:
        >>> words = bl.Ragged.from_list([[1], [2, 2, 2, 2], [3, 3], [4, 4, 4]])
        >>> plan = bl.Buckets(max_tokens=8, boundaries=[2, 4], shuffle=False)
        >>> [batch["words"].tolist() for batch in bl.Loader({"words": words}, plan)]
        [[[1, 0], [3, 3]], [[2, 2, 2, 2], [4, 4, 4, 0]]]
    """

    def __init__(
        self,
        batch_size: int | None = None,
        *,
        max_tokens: float | Mapping[str, float] | None = None,
        num_buckets: int | None = None,
        boundaries: Sequence[float] | None = None,
        by: str | Sequence[str] | None = None,
        pad_to: Literal["longest", "boundary"] = "longest",
        overlong: _overlong.Overlong = "error",
        shuffle: bool = True,
        overlap: int = 0,
        quadratic_length: float | None = None,
        mix: ArrayLike | None = None,
        num_batches: int | None = None,
        mix_by: Literal["rows", "frames"] = "rows",
        weights: ArrayLike | None = None,
    ) -> None:
        self.batch_size = optional_integer("batch_size", batch_size, minimum=1)
        self.max_tokens = _checked_budgets(max_tokens)
        self.num_buckets = optional_integer("num_buckets", num_buckets, minimum=1)
        self.boundaries = None if boundaries is None else _checked_boundaries(boundaries)
        self.by = _checked_by(by)
        self.pad_to = choice("pad_to", pad_to, ["longest", "boundary"])
        self.overlong, self.overlap = _overlong.checked_overlong(overlong, overlap)
        self.shuffle = flag("shuffle", shuffle)
        self.quadratic_length = _optional_length("quadratic_length", quadratic_length)
        self.mix, self.num_batches = checked_mix(mix, num_batches)
        self.mix_by = choice("mix_by", mix_by, ["rows", "frames"])
        self.weights = None if weights is None else _checks.checked_weights(weights)
        if self.mix_by == "frames" and self.mix is None:
            raise ValueError("mix_by='frames' needs mix, with a weight for each part")
        if self.weights is not None and not self.shuffle:
            raise ValueError("weights draws rows at random, so it needs shuffle=True")
        if not (self.batch_size or self.max_tokens):
            raise ValueError("Buckets needs batch_size, max_tokens or both")
        if self.num_buckets and self.boundaries:
            raise ValueError("give num_buckets or boundaries, not both")

    def _traits(self) -> Traits:
        return Traits(
            whole_rows=self.overlong in ("error", "skip"),
            needs_lengths=True,
            weighs_parts=self.mix is not None,
            weighs_rows=self.weights is not None,
            repeats_rows=self.num_batches is not None,
            slow_epochs_from=2,  # ranks then sort the batches by cost
        )

    def _limits(self, data_sizes: DataSizes) -> dict[str, int]:
        return {name: most for name, (_, most) in self._columns(data_sizes)[0].limits().items()}

    def _columns(self, data_sizes: DataSizes) -> tuple[BucketColumns, BucketLimits]:
        given = _checks.ragged_columns(data_sizes, "Buckets")
        by = self._names_in_by(list(given))
        lengths = self._budgets(by, list(given)), self.boundaries, self.quadratic_length
        limits, ragged = whole_limits(by, *lengths, given)
        return BucketColumns(limits, ragged, self.pad_to, self.overlong), limits

    def _fit(self, data_sizes: DataSizes, shards: int = 1) -> _Fitted:
        """Checks the data, whose shards may be batched apart."""
        columns, limits = self._columns(data_sizes)
        if self.overlong in ("split", "crop"):
            _checks.common_lengths(data_sizes, f"overlong={self.overlong!r}")
        _overlong.require_progress(self.overlap, columns.key_limit)
        overlong = _overlong.count_overlong(columns.limits(), self.overlong)
        if overlong and self.overlong == "split":
            _overlong.require_few_windows(columns.key.lengths, columns.key_limit, self.overlap)
        bound = _overlong.binder(self.overlong, overlong)
        as_given = data_sizes.sequences[limits.by[0]].as_given
        return _Fitted(self._rules(columns, limits, shards), columns, as_given, bound)

    def _bind(self, data_sizes: DataSizes) -> BoundPlan:
        rules, columns, as_given, bound = self._fit(data_sizes)
        if self.mix is None and self.weights is None and self.num_batches is None:
            native = _core.Buckets(rules)
            buckets = [(as_given(top), rows, batches) for top, rows, batches in native.buckets()]
            remake = partial(_core.Buckets, rules)
            return bound(native, columns.inputs(), buckets=buckets, remake=remake)

        parts = parts_of(data_sizes, self.mix, "mix")
        steps = self.num_batches
        if steps is None:
            steps = _core.steps_for(_core.Buckets(rules), 1)
        weights, by_frames = self._row_weights(data_sizes.rows), self.mix_by == "frames"
        mix = parts.sizes, parts.weights, weights, by_frames

        def make(spread: str = SPREAD, *, recuts: bool = True) -> _core.MixedBuckets:
            return _core.MixedBuckets(rules, *mix, steps, spread, recuts)

        mixed = make()
        noun = "sequences that fit" + ("" if self.weights is None else " and have a weight")
        return bound(
            mixed,
            (*columns.inputs(), *parts.inputs),
            drawn_boundaries=list(map(as_given, mixed.boundaries())),
            parts=parts.for_report(mixed.part_entries(), steps, noun),
            remake=make,
        )

    def _names_in_by(self, names: list[str]) -> list[str]:
        if self.by is None and len(names) == 1:
            return names
        given = dict.fromkeys(self.by) if isinstance(self.by, tuple) else [self.by]
        return [choice("by, with these ragged columns,", each, names) for each in given]

    def _budgets(self, by: list[str], names: list[str]) -> dict[str, float]:
        given = self.max_tokens or {}
        budgets = given if isinstance(given, dict) else dict.fromkeys(by, given)
        for name in budgets:
            choice("a key of max_tokens", name, names)
        return budgets

    def _rules(
        self, columns: BucketColumns, limits: BucketLimits, shards: int
    ) -> _core.BucketRules:
        limit, multiple = columns.key_limit, columns.key.pad_multiple
        boundaries = {_round_up(min(each, limit), multiple) for each in limits.boundaries}
        return _core.BucketRules(
            columns.native(),
            key=columns.key_number,
            max_rows=self.batch_size or MAX_COUNT,
            boundaries=sorted(boundaries),
            bucket_count=self.num_buckets or 0,
            quadratic_length=limits.quadratic_length,
            pad_to_boundary=self.pad_to == "boundary",
            overlong=self.overlong,
            overlap=self.overlap,
            shuffle=self.shuffle,
            shards=shards,
        )

    def _row_weights(self, rows: int) -> NDArray[np.float64]:
        if self.weights is None:
            return np.empty(0)
        if len(self.weights) != rows:
            raise ValueError(
                f"Buckets needs one weight a row, but has {len(self.weights):,} weights for "
                f"{rows:,} rows; weights for the parts of a Concat go in mix"
            )
        return self.weights


def _round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple


def _checked_by(given: str | Sequence[str] | None) -> str | tuple[str, ...] | None:
    if given is None or isinstance(given, str):
        return given
    if not (isinstance(given, Sequence) and given and all(isinstance(n, str) for n in given)):
        raise TypeError(f"by must be a column's name, or a tuple of names, not {given!r:.80}")
    return tuple(given)


def _checked_length(name: str, value: object) -> float:
    """A count of frames, or of seconds. A whole number becomes an int."""
    if isinstance(value, (float, np.floating)):
        if not _LEAST_SECONDS <= value < math.inf:
            raise ValueError(f"{name} must be finite and at least {_LEAST_SECONDS}, not {value}")
        if value % 1:
            return float(value)
        value = int(value)
    return integer(name, value, minimum=1)


def _optional_length(name: str, value: object) -> float | None:
    return None if value is None else _checked_length(name, value)


def _checked_budgets(given: float | Mapping[str, float] | None) -> float | dict[str, float] | None:
    if not isinstance(given, Mapping):
        return _optional_length("max_tokens", given)
    return {name: _checked_length(f"max_tokens[{name!r}]", each) for name, each in given.items()}


def _checked_boundaries(given: Sequence[float]) -> tuple[float, ...]:
    values = copy_vector("boundaries", given, "iuf", "numbers").tolist()
    if gaps := [at for at, each in enumerate(values) if math.isnan(each)]:
        raise ValueError(f"boundaries[{gaps[0]}] is missing")
    if not values or any(low >= high for low, high in pairwise((0, *values))):
        raise ValueError(f"boundaries must be positive and rising, not {values!r:.80}")
    boundaries = tuple(_checked_length("a boundary", each) for each in values)
    integer("a boundary", int(boundaries[-1]), maximum=MAX_LENGTH)
    return boundaries
