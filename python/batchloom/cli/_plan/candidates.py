"""The plans that are compared, and the choice among them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from batchloom._sampler.ranks import Ranks
from batchloom._sampler.report import Report, make_report
from batchloom._sampler.sampler import Sampler
from batchloom._schema.sizes import DataSizes, Sequences
from batchloom._util.limits import MAX_PACKED_FRAMES
from batchloom._util.terminal import StatusLine, format_count
from batchloom.plans import Buckets, Packed, Plan, Shuffled

_BUCKET_COUNTS = [2, 5, 10, 20, 30, 50, 80, 128]
EXTRA_STEPS = 1.1  # more buckets pad less, but leave more batches part empty
_CLOSE_ENOUGH = 0.01
_SHORTEST_LINE = 4  # of a packed batch, in mean lengths; shorter ones are hard to fill

Lengths = NDArray[np.int64]


class Candidate(NamedTuple):
    name: str
    plan: Plan
    report: Report


class Comparison(NamedTuple):
    unbucketed: Candidate  # with about as many steps as the best
    within_budget: Candidate | None  # the same, but with batches that never pass --max-tokens
    bucketed: list[Candidate]
    best: Candidate
    packed: Candidate | None

    @property
    def all(self) -> list[Candidate]:
        every = [self.unbucketed, self.within_budget, *self.bucketed, self.packed]
        return [each for each in every if each]


def compare(
    lengths: Lengths, limits: dict[str, Any], counts: Sequence[int | None] | None
) -> Comparison:
    """Tries these counts of buckets, none, and packing. `limits` are arguments of `Buckets`."""
    by_count: dict[int, Candidate] = {}
    with StatusLine(delay=0.5) as status:
        for count in counts or [None, *_BUCKET_COUNTS]:
            status.show(f"trying {count or 'the default number of'} buckets")
            plan = Buckets(num_buckets=count, **limits)
            report = _report(plan, lengths)
            found = len(report.buckets)
            by_count.setdefault(found, Candidate(format_count(found, "bucket"), plan, report))
        bucketed = [by_count[count] for count in sorted(by_count)]
        best = _recommend(bucketed)
        status.show("trying packing, and no buckets")
        rows = limits["batch_size"] or max(round(best.report.mean_batch_size), 1)
        unbucketed = _shuffled("no buckets", rows, lengths)
        budget, longest, within_budget = limits["max_tokens"], int(lengths.max()), None
        if budget and longest <= budget < unbucketed.report.frames["x"].largest_batch:
            within_budget = _shuffled("no buckets, within budget", budget // longest, lengths)
        packed = _packed(lengths, budget or round(rows * lengths.mean()), limits, best)
    return Comparison(unbucketed, within_budget, bucketed, best, packed)


def _report(plan: Plan, lengths: Lengths) -> Report:
    data_sizes = DataSizes(len(lengths), {"x": Sequences(lengths)})
    return make_report(Sampler(plan, data_sizes, 0, Ranks(0, 1)))


def _shuffled(name: str, rows: int, lengths: Lengths) -> Candidate:
    return Candidate(name, Shuffled(rows), _report(Shuffled(rows), lengths))


def _packed(
    lengths: Lengths, frames: int, limits: dict[str, Any], best: Candidate
) -> Candidate | None:
    """Batches of about this many frames, in lines that hold the longest sequence that is kept."""
    longest = max(int(best.report.frames["x"].longest_row), 1)
    frames = max(frames, longest)
    if frames > MAX_PACKED_FRAMES:
        return None
    lines = max(frames // max(longest, round(_SHORTEST_LINE * lengths.mean())), 1)
    plan = Packed(lines, frames // lines, overlong=limits["overlong"])
    return Candidate("packed", plan, _report(plan, lengths))


def _recommend(candidates: list[Candidate]) -> Candidate:
    """The fewest buckets that pad about as little as any, among those with few steps."""
    fewest_steps = min(each.report.steps for each in candidates)
    quick = [each for each in candidates if each.report.steps <= EXTRA_STEPS * fewest_steps]
    least = min(each.report.padding for each in quick)
    return next(each for each in quick if each.report.padding <= least + _CLOSE_ENOUGH)
