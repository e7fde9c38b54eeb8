"""Turns benchmark results into the tables and the chart of docs/performance.md.

PYTHONPATH=benchmarks python -m reporting.update_docs build/bench/*.json
"""

import json
import sys
from itertools import pairwise
from pathlib import Path

from matplotlib.figure import Figure

from harness.race import OURS
from reporting.tables import contender_rows, number, scaling_rows, target_rows, training_rows

DOCS = Path(__file__).parents[2] / "docs"
MARKER = "<!-- `make report` writes everything below. -->"
# A workload, the start of the name of the peer that it replaces, and its label.
CHARTED = [
    ("small", "torch DataLoader", "small batches, against DataLoader"),
    ("table", "torch DataLoader", "a large table, against DataLoader"),
    ("wide", "torch DataLoader", "4 KiB rows, against DataLoader"),
    ("wide_deep", "original", "Wide & Deep, against its loader"),
    ("deepks[1-16]", "original", "DeePKS groups, against its reader"),
    ("graphs", "PyG", "graphs, against PyG"),
    ("image_array", "torchvision", "crops of an array, against torchvision"),
    ("jpeg_files", "ImageFolder", "crops of JPEG files, against ImageFolder"),
    ("buckets", "pad_sequence", "buckets, against pad_sequence"),
    ("truncated", "original", "truncated BPTT, against MXNet's demo"),
]


def markdown(rows):
    # A workload's name stands once.
    body = [["" if row[0] == above[0] else row[0], *row[1:]] for above, row in pairwise(rows)]
    return "\n".join(f"| {' | '.join(row)} |" for row in [rows[0], ["---"] * len(rows[0]), *body])


def draw(workloads, path):
    ratios = {}
    for name, peer, label in CHARTED:
        results = workloads.get(name, {}).get("contenders", {})
        times = [each["seconds"] for key, each in results.items() if each and key.startswith(peer)]
        if times:
            ratios[label] = min(times) / results[OURS]["seconds"]
    figure = Figure(figsize=(7.5, 3.4), layout="constrained")
    axes = figure.add_subplot(xscale="log", xlabel="times as many batches a second")
    labels = sorted(ratios, key=ratios.get)
    bars = axes.barh(labels, [ratios[label] for label in labels], color="tab:blue")
    axes.bar_label(bars, [f"{number(ratios[label])}x" for label in labels], padding=3)
    axes.set_xlim(1, 2 * max(ratios.values()))
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)


def main(paths):
    plain, scaled = {}, {}
    for path in paths:
        saved = json.loads(Path(path).read_text())
        for entry in saved["benchmarks"]:
            info = entry["extra_info"]
            (plain if info["scale"] == 1 else scaled)[entry["name"].removeprefix("test_")] = info
    machine, wide = saved["machine_info"], plain["wide"]
    bandwidth = wide["batch_bytes"] / wide["contenders"]["sequential copy"]["seconds"]
    sections = [
        f"{machine['cpu']['brand_raw']}, {machine['cpu']['count']} cores, {machine['system']}, "
        f"Python {machine['python_version']}. Two threads copy {bandwidth / 1e9:.0f} GB/s here.",
        "![Speed against the loader that each workload replaces](speed.png)",
    ]
    tables = {
        "Whole training runs": training_rows(plain),
        "Targets": target_rows(plain),
        "Scaling": scaling_rows(plain, scaled) if scaled else [],
        "Every contender": contender_rows(plain, bandwidth),
    }
    for title, rows in tables.items():
        sections += [f"### {title}", markdown(rows)] if len(rows) > 1 else []
    page = DOCS / "performance.md"
    page.write_text("\n\n".join([page.read_text().partition(MARKER)[0] + MARKER, *sections]) + "\n")
    draw(plain, DOCS / "speed.png")


if __name__ == "__main__":
    main(sys.argv[1:])
