"""Benchmark results as tables. Each function takes the workloads' figures by name."""

from statistics import median

import numpy as np

from batchloom._util.terminal import format_table
from harness.race import OURS

PROGRAMS, TARGETS, CONTENDERS = "Whole programs", "Targets", "Every contender"
SLEEPING = ", each step a sleep of "  # after a program's name, and before the time


def plain_text(workloads):
    makers = contender_rows, cpu_rows, program_rows, training_rows, target_rows
    return "\n\n".join(format_table(rows) for make in makers if len(rows := make(workloads)) > 1)


def contender_rows(workloads):
    heading = ["workload", "contender", "a batch", "spread", "against ours", "first batch"]
    rows = [[*heading, "CPU time", "peak memory", "GB/s"]]
    for name, info in workloads.items():
        for contender, result in info["contenders"].items():
            if result is None:
                rows.append([name, contender, "absent", *[""] * 6])
                continue
            seconds, peak, size = result["seconds"], result["peak_bytes"], info["batch_bytes"]
            rows.append(
                [
                    name,
                    contender,
                    duration(seconds),
                    f"{(result['slowest'] - result['fastest']) / seconds:.0%}",
                    f"{number(seconds / _our_seconds(info))}x",
                    duration(result["first_batch_seconds"]),
                    duration(result["cpu_seconds"]),
                    "" if peak is None else f"{max(peak, 0) / 1e6:,.0f} MB",
                    f"{size / seconds / 1e9:.2g}" if size else "",
                ]
            )
    return rows


def cpu_rows(workloads):
    """CPU time for a batch, of the contenders that ran in processes of their own."""
    rows = [["workload", "contender", "in all", "against ours", "in the parent", "against ours"]]
    for name, info in workloads.items():
        for contender, result in info["contenders"].items():
            if result and "parent_seconds" in result:
                ours, cells = info["contenders"][OURS], []
                for key in ("cpu_seconds", "parent_seconds"):
                    cells += [duration(result[key]), f"{number(result[key] / ours[key])}x"]
                rows.append([name, contender, *cells])
    return rows


def target_rows(workloads):
    rows = [["workload", "figure", "measured", "target", ""]]
    for name, info in workloads.items():
        for target in info["targets"]:
            value, unit = target["value"], target["unit"]
            measured = "absent" if value is None else number(value) + unit
            bound = f"{target['sense']} {number(target['bound'])}{unit}"
            verdict = "" if target["met"] or value is None else "missed"
            rows.append([name, target["what"], measured, bound, verdict])
    return rows


def training_rows(workloads):
    heading = ["example", "steps", "replaced loader", "with it", "with ours", "made beforehand"]
    rows = [[*heading, "gain"]]
    for name, info in workloads.items():
        if training := info.get("training"):
            replaced, ours, limit = (training[key] for key in ("replaced", "ours", "beforehand"))
            times = [duration(each) if each else "absent" for each in (replaced, ours, limit)]
            gain = f"{replaced / ours:.2f}x" if replaced else ""
            example = name.removeprefix("training_")
            rows.append([example, f"{training['steps']:,}", training["loader"], *times, gain])
    return rows


def program_rows(workloads):
    rows = [["program", "python", "spread", "batchloom run", "its spread", "gain", "runs"]]
    for info in workloads.values():
        if program := info.get("program"):
            plain, ours = program["plain"], program["ours"]
            cells = [
                cell
                for runs in (plain, ours)
                for cell in (f"{median(runs):.1f} s", f"{np.ptp(runs) / median(runs):.0%}")
            ]
            gain = f"{median(plain) / median(ours):.2f}x"
            rows.append([program["name"], *cells, gain, str(len(ours))])
    return rows


def scaled_rows(workloads):
    """Our time a batch, and the first target's figure."""
    rows = [["workload", "size", "a batch", "figure", "measured"]]
    for name, info in workloads.items():
        time = duration(_our_seconds(info)) if OURS in info["contenders"] else ""
        figure = ["", ""]
        if first := next((each for each in info["targets"] if each["value"] is not None), None):
            what = first["what"].removeprefix(f"{OURS} ")
            figure = [what, number(first["value"]) + first["unit"]]
        rows.append([name, f"{info['scale']}x", time, *figure])
    return rows


def origin_rows(workloads):
    rows = [["workload", "commit", "machine", "run"]]
    for name, info in workloads.items():
        brief = info["brief"] and info["contenders"]
        rows.append([name, info["commit"], info["machine"], "brief" if brief else "full"])
    return rows


def duration(seconds):
    for unit, factor in (("s", 1), ("ms", 1e3)):
        if seconds * factor >= 1:
            return f"{number(seconds * factor)} {unit}"
    return f"{number(seconds * 1e6)} µs"


def number(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _our_seconds(info):
    return info["contenders"][OURS]["seconds"]
