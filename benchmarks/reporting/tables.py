"""Benchmark results as tables. Each function takes the workloads' figures by name."""

from batchloom._util.terminal import format_table
from harness.race import OURS, on_threads


def plain_text(workloads):
    tables = contender_rows(workloads), training_rows(workloads), target_rows(workloads)
    return "\n\n".join(format_table(rows) for rows in tables if len(rows) > 1)


def contender_rows(workloads, bandwidth=None):
    heading = ["workload", "contender", "a batch", "spread", "against ours", "first batch"]
    rows = [[*heading, "CPU time", "peak memory", "of copy bandwidth"]]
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
                    f"{number(seconds / _our_seconds(info))}x",
                    duration(result["first_batch_seconds"]),
                    duration(result["cpu_seconds"]),
                    "" if peak is None else f"{max(peak, 0) / 1e6:,.0f} MB",
                    f"{share:.0%}" if share else "",
                ]
            )
    return rows if bandwidth else [row[:-1] for row in rows]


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


def scaling_rows(plain, scaled):
    """Our time a batch on few threads and at a larger size, with the first target's figure."""
    threads = max(info["threads"] for info in plain.values())
    scale = max(info["scale"] for info in scaled.values())
    counts = sorted({1, min(2, threads), threads})
    labels = [on_threads(count).removeprefix(f"{OURS}, ") for count in counts]
    rows = [["workload", *labels, f"{scale}x the size", "figure", "plain", f"at {scale}x"]]
    for name, large in scaled.items():
        info = plain[name]
        names = [OURS if count == threads else on_threads(count) for count in counts]
        results = [*map(info["contenders"].get, names), large["contenders"].get(OURS)]
        times = [duration(each["seconds"]) if each else "" for each in results]
        first = next((each for each in large["targets"] if each["value"] is not None), None)
        figures = ["", "", ""]
        if first:
            same = next(each for each in info["targets"] if each["what"] == first["what"])
            values = [number(each["value"]) + each["unit"] for each in (same, first)]
            figures = [first["what"].removeprefix(f"{OURS} "), *values]
        rows.append([name, *times, *figures])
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
