import argparse
import json
import math
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Any, get_args

import numpy as np

from batchloom._util.terminal import format_count, format_table
from batchloom.cli import _file_options
from batchloom.cli._lengths import UNITS, read_lengths
from batchloom.cli._plan.candidates import Candidate, Comparison, compare
from batchloom.cli._plan.plot import draw
from batchloom.plans import Overlong

_DEFAULT_BATCH_SIZE = 32


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "path",
        metavar="LENGTHS",
        help="any file or folder that batchloom reads, with lengths, durations or sequences",
    )
    parser.add_argument("--column", help="its name, key or number from 1 (default: a likely name)")
    parser.add_argument(
        "--frame-rate",
        type=float,
        help="frames a second, for lengths in seconds (durations default to 100)",
    )
    parser.add_argument(
        "--unit", choices=UNITS, help="of the numbers (default: as their name says)"
    )
    parser.add_argument("--max-tokens", type=int, help="the budget on rows times padded length")
    parser.add_argument(
        "--batch-size",
        type=int,
        help=f"the most rows (default without a budget: {_DEFAULT_BATCH_SIZE})",
    )
    parser.add_argument("--buckets", type=int, nargs="+", metavar="N", help="the counts to compare")
    parser.add_argument("--overlong", choices=get_args(Overlong), default="error")
    parser.add_argument(
        "--plot",
        type=Path,
        nargs="?",
        const=Path("plan.png"),
        metavar="FILE",
        help="draw it (default: plan.png)",
    )
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    _file_options.add_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    if arguments.frame_rate is not None and not 0 < arguments.frame_rate < math.inf:
        raise ValueError(f"--frame-rate must be a positive number, not {arguments.frame_rate}")
    request = (arguments.column, arguments.frame_rate, arguments.unit)
    options = _file_options.options_of(arguments)
    lengths, source, notes = read_lengths(arguments.path, *request, options)
    limits = {key: getattr(arguments, key) for key in ("batch_size", "max_tokens", "overlong")}
    if arguments.batch_size is None and arguments.max_tokens is None:
        limits["batch_size"] = _DEFAULT_BATCH_SIZE
    comparison = compare(lengths, limits, arguments.buckets)

    if arguments.json:
        print(json.dumps({"source": source, "notes": notes, **_as_json(comparison)}, indent=2))
    else:
        print(f"{format_count(len(lengths), 'sequence')} from {source}", *notes, sep="\n")
        print(f"{lengths.min():,} to {lengths.max():,} frames, median {np.median(lengths):,.0f}\n")
        print(_table(comparison), _advice(comparison), comparison.best.report, sep="\n\n")
    if arguments.plot:
        draw(arguments.plot, lengths, comparison)
        print(f"wrote {arguments.plot}", file=sys.stderr)
    return 0


def _as_json(comparison: Comparison) -> dict[str, Any]:
    def entry(each: Candidate | None) -> dict[str, Any] | None:
        if each is None:
            return None
        return {"plan": repr(each.plan), "padding": each.report.padding, **asdict(each.report)}

    return {
        "recommended": repr(comparison.best.plan),
        "candidates": list(map(entry, [comparison.unbucketed, *comparison.bucketed])),
        "within_budget": entry(comparison.within_budget),
        "packed": entry(comparison.packed),
    }


def _table(comparison: Comparison) -> str:
    table = [["plan", "steps", "padding", "frames", "rows a batch", "largest batch", "left out"]]
    for name, _, report in comparison.all:
        table.append(
            [
                name,
                f"{report.steps:,}",
                f"{report.padding:.1%}",
                f"{report.frames['x'].padded:,}",
                " to ".join(
                    f"{n:,}" for n in sorted({report.min_batch_size, report.max_batch_size})
                ),
                f"{report.frames['x'].largest_batch:,}",
                f"{report.left_out:,}",
            ]
        )
    return format_table(table)


def _advice(comparison: Comparison) -> str:
    best = comparison.best.report
    plain = (comparison.within_budget or comparison.unbucketed).report
    lines = [f"Recommended: bl.{comparison.best.plan!r}"]
    if best.frames["x"].padded:
        frames = plain.frames["x"].padded / best.frames["x"].padded
        lines.append(
            f"Without buckets, an epoch has {frames:,.2f} times the frames, "
            f"in {plain.steps / best.steps:,.2f} times the steps."
        )
    if comparison.packed and comparison.packed.report.padding < best.padding:
        lines.append(
            "If your model can keep the sequences of a row apart, "
            f"bl.{comparison.packed.plan!r} pads less."
        )
    return "\n".join(lines)
