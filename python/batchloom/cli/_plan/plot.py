"""The picture of `batchloom plan --plot`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from batchloom._sampler.report import Report
from batchloom._util.optional import require
from batchloom.cli._plan.candidates import Comparison, Lengths

_BINS = 80
_WIDE_RANGE = 20  # the ratio of the ends, from which an axis is logarithmic


def draw(path: Path, lengths: Lengths, comparison: Comparison) -> None:
    make_figure(lengths, comparison).savefig(path, dpi=120)


def make_figure(lengths: Lengths, comparison: Comparison) -> Any:
    figures = require("matplotlib.figure", "--plot", "plot")
    figure = figures.Figure(figsize=(13, 4), layout="constrained")
    histogram, padding, steps = figure.subplots(1, 3, width_ratios=[4, 3, 3])
    _draw_lengths(histogram, lengths, comparison)
    _draw_curve(padding, comparison, lambda report: 100 * report.padding)
    padding.set(ylabel="padding (%)", title="More buckets pad less")
    padding.legend()
    _draw_curve(steps, comparison, lambda report: report.steps)
    steps.set(ylabel="steps an epoch", title="but leave more batches part empty")
    _use_plain_numbers(steps.yaxis)
    return figure


def _draw_lengths(axes: Any, lengths: Lengths, comparison: Comparison) -> None:
    least, most = max(lengths.min(), 1), lengths.max() + 2
    spaced: Any = np.geomspace if most > _WIDE_RANGE * least else np.linspace
    edges = np.unique(spaced(least, most, _BINS).astype(int))
    axes.hist(lengths.clip(1), edges, color="tab:blue", zorder=1)
    axes.vlines(
        [bucket.boundary for bucket in comparison.best.report.buckets],
        0,
        1,
        transform=axes.get_xaxis_transform(),
        color="tab:orange",
        linewidth=0.8,
        zorder=2,
        label="boundaries",
    )
    axes.set(xlabel="length", ylabel="sequences", title=f"Lengths, in {comparison.best.name}")
    axes.set_xscale("log" if spaced is np.geomspace else "linear")
    _use_plain_numbers(axes.xaxis)
    _use_plain_numbers(axes.yaxis)
    axes.legend(loc="upper right")


def _draw_curve(axes: Any, comparison: Comparison, value: Callable[[Report], float]) -> None:
    reports, best = [each.report for each in comparison.bucketed], comparison.best.report
    axes.plot(
        [len(each.buckets) for each in reports],
        list(map(value, reports)),
        marker="o",
        label="buckets",
    )
    axes.plot(
        len(best.buckets), value(best), "o", color="tab:orange", markersize=11, label="recommended"
    )
    plain = comparison.within_budget or comparison.unbucketed
    for other, colour in ((plain, "tab:gray"), (comparison.packed, "tab:green")):
        if other:
            axes.axhline(value(other.report), color=colour, linestyle="--", label=other.name)
    axes.set(xlabel="buckets", ylim=(0, 1.08 * axes.get_ylim()[1]))
    _use_plain_numbers(axes.xaxis)
    axes.grid(alpha=0.3)


def _use_plain_numbers(axis: Any) -> None:
    """Whole ones, such as 1,000 rather than 10^3."""
    from matplotlib import ticker

    if axis.get_scale() == "log":
        least, most = axis.get_view_interval()
        axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5) if most < 500 * least else (1,)))
        axis.set_minor_formatter(ticker.NullFormatter())
    else:
        axis.set_major_locator(ticker.MaxNLocator("auto", integer=True, min_n_ticks=1))
    axis.set_major_formatter(ticker.StrMethodFormatter("{x:,.0f}"))
