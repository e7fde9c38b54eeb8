"""Compare ways to batch sequences of your lengths, and recommend one."""

import argparse
import json
import math
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from batchloom._sampler.ranks import Ranks
from batchloom._sampler.report import Report, make_report
from batchloom._sampler.sampler import Sampler
from batchloom._schema.sizes import DataSizes, Sequences
from batchloom._util.optional import require
from batchloom._util.terminal import StatusLine, format_table
from batchloom.cli._read_lengths import read_lengths
from batchloom.plans import Buckets, Shuffled
from batchloom.plans._plan import Plan

_DEFAULT_BATCH_SIZE = 32
_BUCKET_COUNTS = [2, 5, 10, 20, 30, 50, 80, 128]
_EXTRA_STEPS = 1.1  # more buckets pad less, but leave more batches part empty
_CLOSE_ENOUGH = 0.01


class Candidate(NamedTuple):
    plan: Plan
    report: Report


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "path",
        type=Path,
        metavar="LENGTHS",
        help=".npy, a number a line, utt2num_frames, utt2dur, CSV, TSV or JSON Lines",
    )
    parser.add_argument("--column", help="its name, key or number from 1 (default: a likely name)")
    parser.add_argument(
        "--frame-rate",
        type=float,
        help="frames a second, for lengths in seconds (durations default to 100)",
    )
    parser.add_argument("--max-tokens", type=int, help="the budget on rows times padded length")
    parser.add_argument(
        "--batch-size",
        type=int,
        help=f"the most rows (default without a budget: {_DEFAULT_BATCH_SIZE})",
    )
    parser.add_argument("--buckets", type=int, nargs="+", metavar="N", help="the counts to compare")
    parser.add_argument(
        "--overlong", choices=["error", "skip", "truncate", "split", "crop"], default="error"
    )
    parser.add_argument(
        "--plot",
        type=Path,
        nargs="?",
        const=Path("plan.png"),
        metavar="FILE",
        help="draw it (default: plan.png)",
    )
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def run(arguments: argparse.Namespace) -> int:
    if arguments.frame_rate is not None and not 0 < arguments.frame_rate < math.inf:
        raise ValueError(f"--frame-rate must be a positive number, not {arguments.frame_rate}")
    lengths, source = read_lengths(arguments.path, arguments.column, arguments.frame_rate)
    limits = {key: getattr(arguments, key) for key in ("batch_size", "max_tokens", "overlong")}
    if arguments.batch_size is None and arguments.max_tokens is None:
        limits["batch_size"] = _DEFAULT_BATCH_SIZE

    by_count: dict[int, Candidate] = {}
    with StatusLine(delay=0.5) as status:
        for count in arguments.buckets or [None, *_BUCKET_COUNTS]:
            status.show(f"trying {count or 'the default number of'} buckets")
            candidate = _evaluate(Buckets(num_buckets=count, **limits), lengths)
            by_count.setdefault(len(candidate.report.buckets), candidate)
    bucketed = [by_count[count] for count in sorted(by_count)]
    best = _recommend(bucketed)
    rows = limits["batch_size"] or max(round(best.report.mean_batch_size), 1)
    candidates = [_evaluate(Shuffled(rows), lengths), *bucketed]

    if arguments.json:
        entries = [
            {"plan": repr(plan), "padding": report.padding, **asdict(report)}
            for plan, report in candidates
        ]
        print(
            json.dumps(
                {"source": source, "recommended": repr(best.plan), "candidates": entries}, indent=2
            )
        )
    else:
        print(f"{len(lengths):,} sequences from {source}")
        print(f"{lengths.min():,} to {lengths.max():,} frames, median {np.median(lengths):,.0f}\n")
        print(_comparison(candidates), f"Recommended: bl.{best.plan!r}", best.report, sep="\n\n")
    if arguments.plot:
        _draw(arguments.plot, lengths, bucketed, best)
    return 0


def _evaluate(plan: Plan, lengths: NDArray[np.int64]) -> Candidate:
    data_sizes = DataSizes(len(lengths), {"x": Sequences(lengths)})
    return Candidate(plan, make_report(Sampler(plan, data_sizes, 0, Ranks(0, 1))))


def _recommend(candidates: list[Candidate]) -> Candidate:
    """The fewest buckets that pad about as little as any, among those with few steps."""
    fewest_steps = min(each.report.steps for each in candidates)
    quick = [each for each in candidates if each.report.steps <= _EXTRA_STEPS * fewest_steps]
    least = min(each.report.padding for each in quick)
    return next(each for each in quick if each.report.padding <= least + _CLOSE_ENOUGH)


def _comparison(candidates: list[Candidate]) -> str:
    table = [["plan", "steps", "padding", "rows a batch", "largest batch", "left out"]]
    for plan, report in candidates:
        table.append(
            [
                "no buckets" if isinstance(plan, Shuffled) else f"{len(report.buckets)} buckets",
                f"{report.steps:,}",
                f"{report.padding:.1%}",
                f"{report.min_batch_size:,} to {report.max_batch_size:,}",
                f"{report.frames['x'].largest_batch:,}",
                f"{report.left_out:,}",
            ]
        )
    return format_table(table)


def _draw(
    path: Path, lengths: NDArray[np.int64], candidates: list[Candidate], best: Candidate
) -> None:
    figure = require("matplotlib.figure", "--plot", "plot").Figure(
        figsize=(11, 4), layout="constrained"
    )
    axes: Any = figure.subplots(1, 2)
    histogram, curve = axes
    edges = np.unique(np.geomspace(max(lengths.min(), 1), lengths.max() + 2, 80).astype(int))
    histogram.hist(lengths.clip(1), edges, color="tab:blue")
    boundaries = [bucket.boundary for bucket in best.report.buckets]
    histogram.vlines(
        boundaries,
        0,
        1,
        transform=histogram.get_xaxis_transform(),
        color="tab:orange",
        linewidth=0.6,
        zorder=0,
        label="boundaries",
    )
    histogram.set(
        xscale="log",
        xlabel="length",
        ylabel="sequences",
        title=f"Lengths, in {len(boundaries)} buckets",
    )
    histogram.legend(loc="upper left")

    counts = [len(each.report.buckets) for each in candidates]
    curve.plot(counts, [100 * each.report.padding for each in candidates], marker="o")
    curve.plot(
        len(boundaries),
        100 * best.report.padding,
        "o",
        color="tab:orange",
        markersize=11,
        label="recommended",
    )
    curve.set(
        xlabel="buckets", ylabel="padding (%)", ylim=(0, None), title="Padding against bucket count"
    )
    curve.grid(alpha=0.3)
    curve.legend()
    figure.savefig(path, dpi=120)
    print(f"wrote {path}", file=sys.stderr)
