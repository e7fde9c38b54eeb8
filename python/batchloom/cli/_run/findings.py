"""What was measured, as the values that `--report` writes and that the text is made from."""

import linecache
import os
import sys
from collections import Counter
from collections.abc import Sequence
from typing import Any

from batchloom._config import build_config
from batchloom._measure.meter import Meter
from batchloom._measure.stacks import Line
from batchloom._measure.stages import COLLATING, LOADING, TRANSFER, TRANSFORMS
from batchloom._util.cores import available_threads
from batchloom.cli._run.advice import advice_for
from batchloom.cli._run.sites import Origin, Site

_STAGES = LOADING, TRANSFORMS, COLLATING, TRANSFER
_MOST_LINES = 20


def findings_of(sites: Sequence[Site], seconds: float) -> dict[str, Any]:
    rank = os.environ.get("RANK") or os.environ.get("LOCAL_RANK") or ""
    cores, origins = available_threads(), {site.origin for site in sites}
    build = "torchvision" in sys.modules and build_config().get("advice")
    return {
        "pid": os.getpid(),
        "rank": int(rank) if rank.isdecimal() else None,
        "seconds": seconds,
        "cores": cores,
        "loaders": [
            {"place": _place(site.origin, origins), **_about(site, seconds, cores)}
            for site in sites
        ],
        "notes": [build] if build else [],
    }


def _place(origin: Origin, every: set[Origin]) -> str:
    """Where a loader was made, with the callers that tell it from others of the same helper."""
    if not origin.calls:
        return origin.library or "an unknown place"
    place = origin.calls[0] + f" ({origin.library})" * (origin.library is not None)
    alike = [each for each in every - {origin} if each.library == origin.library]
    for depth, call in enumerate(origin.calls):
        still = [each for each in alike if each.calls[depth : depth + 1] == (call,)]
        place += f", from {call}" * (depth > 0 and len(still) < len(alike))
        alike = still
    return place


def _about(site: Site, seconds: float, cores: int) -> dict[str, Any]:
    setup, waits, verdict = site.setup, site.waits, site.verdict
    ways = waits.batches.most_common(1)[0][0]
    stages, lines = _stages_and_lines(site.meter)
    return {
        "kind": setup.kind,
        "dataset": setup.dataset,
        "rows": setup.rows,
        "batch_size": setup.batch_size,
        "workers": setup.workers,
        "persistent_workers": setup.persistent,
        "passes": waits.passes,
        "batches": waits.batches.total(),
        "waited": waits.waited,
        "waited_at_ends": waits.at_ends,
        "stages": {name: {"seconds": stages[name], "by": _by(site, name)} for name in _STAGES},
        # Without its remedy, which is advice, and may not be worth following.
        "not_gathered": ways.refusal and (ways.refusal.rpartition("; ")[0] or ways.refusal),
        "lines": lines if site.meter.profile else None,
        "check": verdict and {"equal": verdict.equal, "difference": verdict.difference},
        "advice": [each._asdict() for each in advice_for(site, stages, seconds, cores)],
    }


def _by(site: Site, stage: str) -> str | None:
    """Who did a stage's work, which can change. Of transforms, only the last word is complete."""
    counts: Counter[str] = Counter()
    for ways, count in site.waits.batches.items():
        if way := getattr(ways, stage):
            counts[way] += count
    if len(counts) < 2 or stage == TRANSFORMS:
        return next(reversed(counts), None)
    return "; ".join(f"{way} ({count:,})" for way, count in counts.items())


def _stages_and_lines(meter: Meter) -> tuple[dict[str, float], list[dict[str, Any]]]:
    """The seconds by stage and by line. A stage's time is exact, and the samples share it out."""
    stages = {name: max(meter.seconds[name], 0.0) for name in _STAGES}
    spots, timed = dict(meter.spots), dict(stages)
    sampled = {name: sum(v for spot, v in spots.items() if spot.stage == name) for name in _STAGES}
    lines: dict[tuple[Line, str], float] = {}
    for spot, weight in spots.items():
        if spot.stage not in timed:
            continue
        seconds = timed[spot.stage] * weight / sampled[spot.stage]
        stages[spot.stage] = max(stages[spot.stage] - seconds, 0.0)
        stages[spot.true_stage] += seconds
        if spot.line is not None:
            key = spot.line, spot.true_stage
            lines[key] = lines.get(key, 0.0) + seconds
    return stages, [
        {
            "place": str(line),
            "function": line.function,
            "source": linecache.getline(line.file, line.number).strip(),
            "stage": stage,
            "seconds": seconds,
        }
        for (line, stage), seconds in sorted(lines.items(), key=lambda x: -x[1])[:_MOST_LINES]
    ]
