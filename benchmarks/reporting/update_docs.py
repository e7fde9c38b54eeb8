"""Puts benchmark results into docs/results.md, and draws docs/speed.png from that page.

The results may be of any workloads. The others keep their rows.
"""

import argparse
import json
from pathlib import Path

from reporting import chart, page, tables

DOCS = Path(__file__).parents[2] / "docs"


def read_results(paths):
    """The workloads at the plain size, and the scaled ones. Of two runs, the later counts."""
    plain, scaled = {}, {}
    runs = [json.loads(text) for path in paths if (text := path.read_text())]
    for run in sorted(runs, key=lambda run: run["datetime"]):
        machine, cpu = run["machine_info"], run["machine_info"]["cpu"]
        origin = {
            "commit": run["commit_info"]["id"][:7],
            "machine": f"{cpu['brand_raw']}, {cpu['count']} cores, {machine['system']}, "
            f"Python {machine['python_version']}",
        }
        for entry in run["benchmarks"]:
            name, info = entry["name"].removeprefix("test_"), entry["extra_info"]
            if info["complete"]:
                (plain if info["scale"] == 1 else scaled)[name] = info | origin
            else:
                print(f"left out {name}, which did not pass its checks")
    return plain, scaled


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", nargs="+", type=Path, help="files from --benchmark-json")
    plain, scaled = read_results(parser.parse_args().results)
    measured = {
        tables.PROGRAMS: tables.program_rows(plain),
        "Training loops": tables.training_rows(plain),
        "CPU time for a batch": tables.cpu_rows(plain),
        tables.TARGETS: tables.target_rows(plain),
        "At a larger size": tables.scaled_rows(scaled),
        tables.CONTENDERS: tables.contender_rows(plain),
        "Where each was measured": tables.origin_rows(plain),
    }
    path = DOCS / "results.md"
    text = path.read_text()
    published = page.read_tables(text)
    updated = {key: page.merged(published.get(key, []), rows) for key, rows in measured.items()}
    path.write_text(page.with_tables(text, updated))
    chart.draw(updated, DOCS / "speed.png")


if __name__ == "__main__":
    main()
