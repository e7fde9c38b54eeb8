"""The picture of `batchloom plan --plot`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from batchloom._sampler.report import Report
from batchloom._util.optional import require
from batchloom.cli._plan.candidates import EXTRA_STEPS, Comparison, Lengths

_BINS = 80
_MOST_ABOVE_CURVE = 2  # a line that is higher would flatten the curve, so only its value is shown
_WIDE_RANGE = 20  # the ratio of the ends, from which an axis is logarithmic


def draw(path: Path, lengths: Lengths, comparison: Comparison) -> None:
    make_figure(lengths, comparison).savefig(path, dpi=120)


def make_figure(lengths: Lengths, comparison: Comparison) -> Any:
    figures = require("matplotlib.figure", "--plot", "plot")
    figure = figures.Figure(figsize=(15, 4), layout="constrained")
    histogram, padding, steps = figure.subplots(1, 3, width_ratios=[4, 3, 3])
    _draw_lengths(histogram, lengths, comparison)
    _draw_curve(padding, comparison, lambda report: 100 * report.padding)
    padding.set(ylabel="padding (%)", title="Padding")
    _draw_curve(steps, comparison, lambda report: report.steps)
    steps.set(ylabel="steps an epoch", title="Steps")
    fewest = min(each.report.steps for each in comparison.bucketed)
    allowed = f"at most {EXTRA_STEPS - 1:.0%} over\nthe fewest steps"
    steps.axhspan(fewest, EXTRA_STEPS * fewest, color="tab:orange", alpha=0.2, label=allowed)
    _use_plain_numbers(steps.yaxis)
    steps.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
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
    axes.legend(loc="upper left")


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
    highest = _MOST_ABOVE_CURVE * max(*map(value, reports), 1)
    for other, colour in ((plain, "tab:gray"), (comparison.packed, "tab:green")):
        if other and value(other.report) <= highest:
            axes.axhline(value(other.report), color=colour, linestyle="--", label=other.name)
        elif other:
            axes.plot([], color=colour, linestyle="--", label=other.name)
            text = f"{other.name}: {value(other.report):,.0f}"
            height = 0.97 if other is plain else 0.9
            axes.text(
                0.97, height, text, color=colour, ha="right", va="top", transform=axes.transAxes
            )
    axes.set(xlabel="buckets", xscale="log", ylim=(0, 1.15 * axes.get_ylim()[1]))
    _use_plain_numbers(axes.xaxis)
    axes.grid(alpha=0.3)


def _use_plain_numbers(axis: Any) -> None:
    """Whole ones, such as 1,000 rather than 10^3."""
    from matplotlib import ticker

    if axis.get_scale() == "log":
        least, most = axis.get_view_interval()
        steps = (1, 2, 5) if most < 500 * least else (1,)
        ticks = [step * 10**power for power in range(len(str(int(most)))) for step in steps]
        axis.set_major_locator(ticker.FixedLocator(ticks))
        axis.set_minor_formatter(ticker.NullFormatter())
    else:
        axis.set_major_locator(
            ticker.MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True, min_n_ticks=1)
        )
    axis.set_major_formatter(ticker.StrMethodFormatter("{x:,.0f}"))
