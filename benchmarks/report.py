"""Turns benchmark results into the tables and the chart of docs/performance.md.

python benchmarks/report.py build/bench/*.json
"""

import json
import sys
from itertools import pairwise
from pathlib import Path

from batchloom._terminal import format_table

OURS = "batchloom"
DOCS = Path(__file__).parent.parent / "docs"
MARKER = "<!-- `make report` writes everything below. -->"
CHARTED = {
    "small": "torch DataLoader",
    "table": "torch DataLoader",
    "wide_deep": "original",
    "deepks[1-16-80]": "original",
    "graphs": "PyG",
    "image_array": "torchvision",
    "jpeg_files": "ImageFolder",
    "buckets": "pad_sequence",
    "truncated": "original",
}


def duration(seconds):
    unit, factor = next(
        each
        for each in (("s", 1), ("ms", 1e3), ("µs", 1e6))
        if seconds * each[1] >= 1 or each[1] == 1e6
    )
    return f"{number(seconds * factor)} {unit}"


def number(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def contender_rows(workloads, bandwidth=None):
    rows = [
        [
            "workload",
            "contender",
            "a batch",
            "spread",
            "against ours",
            "first batch",
            "CPU time",
            "peak memory",
            "of copy bandwidth",
        ]
    ]
    for name, info in workloads.items():
        for contender, result in info["contenders"].items():
            if result is None:
                rows.append([name, contender, "absent", *[""] * 6])
                continue
            seconds, peak = result["seconds"], result["peak_bytes"]
            share = bandwidth and info["batch_bytes"] and info["batch_bytes"] / seconds / bandwidth
            rows.append(
                [
                    name,
                    contender,
                    duration(seconds),
                    f"{(result['slowest'] - result['fastest']) / seconds:.0%}",
                    f"{number(seconds / info['contenders'][OURS]['seconds'])}x",
                    duration(result["first_batch_seconds"]),
                    duration(result["cpu_seconds"]),
                    "" if peak is None else f"{peak / 1e6:,.0f} MB",
                    f"{share:.0%}" if share else "",
                ]
            )
    return rows


def target_rows(workloads):
    rows = [["workload", "figure", "measured", "target", ""]]
    for name, info in workloads.items():
        for target in info["targets"]:
            value, unit = target["value"], target["unit"]
            measured = "peer absent" if value is None else number(value) + unit
            verdict = "" if target["met"] or value is None else "missed"
            rows.append(
                [
                    name,
                    target["what"],
                    measured,
                    f"{target['sense']} {number(target['bound'])}{unit}",
                    verdict,
                ]
            )
    return rows


def summary(workloads):
    named = {name.removeprefix("test_"): info for name, info in workloads.items()}
    tables = [row[:-1] for row in contender_rows(named)], target_rows(named)
    return "\n\n".join(map(format_table, tables))


def markdown(rows):
    # A workload's name stands once.
    body = [["" if row[0] == above[0] else row[0], *row[1:]] for above, row in pairwise(rows)]
    return "\n".join(f"| {' | '.join(row)} |" for row in [rows[0], ["---"] * len(rows[0]), *body])


def draw(workloads, path):
    from matplotlib.figure import Figure

    ratios = {}
    for name, peer in CHARTED.items():
        results = workloads.get(name, {}).get("contenders", {})
        times = [each["seconds"] for key, each in results.items() if each and key.startswith(peer)]
        if times:
            ratios[f"{name.partition('[')[0].replace('_', ' ')}, against {peer}"] = (
                min(times) / results[OURS]["seconds"]
            )
    figure = Figure(figsize=(7.5, 3.4), layout="constrained")
    axes = figure.add_subplot(xscale="log", xlabel="times as many batches a second")
    labels = sorted(ratios, key=ratios.get)
    bars = axes.barh(labels, [ratios[label] for label in labels], color="tab:blue")
    axes.bar_label(bars, [f"{number(ratios[label])}x" for label in labels], padding=3)
    axes.set_xlim(1, 2 * max(ratios.values()))
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)


def main(paths):
    plain = {}
    for path in paths:
        saved = json.loads(Path(path).read_text())
        for entry in saved["benchmarks"]:
            plain[entry["name"].removeprefix("test_")] = entry["extra_info"]
    machine = saved["machine_info"]
    bandwidth = (
        plain["wide"]["batch_bytes"] / plain["wide"]["contenders"]["sequential copy"]["seconds"]
    )
    hardware = (
        f"{machine['cpu']['brand_raw']}, {machine['cpu']['count']} cores, {machine['system']}, "
        f"Python {machine['python_version']}. Two threads copy {bandwidth / 1e9:.0f} GB/s here."
    )
    sections = [
        hardware,
        "![Speed against the loader that each workload replaces](speed.png)",
        *("### Targets", markdown(target_rows(plain))),
        *("### Every contender", markdown(contender_rows(plain, bandwidth))),
    ]
    page = DOCS / "performance.md"
    page.write_text("\n\n".join([page.read_text().partition(MARKER)[0] + MARKER, *sections]) + "\n")
    draw(plain, DOCS / "speed.png")


if __name__ == "__main__":
    main(sys.argv[1:])
