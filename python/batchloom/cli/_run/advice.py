"""What to change. A change for speed is advised only if it would save a fair share of the run."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from batchloom._measure.own_generators import repeating
from batchloom._measure.stages import TRANSFORMS
from batchloom._util.terminal import format_count
from batchloom.cli._run.forecast import Forecast
from batchloom.cli._run.sites import Site

_WORTH_IT = 0.05  # of the run
_CLOSE_ENOUGH = 1.1  # times the best forecast, within which fewer workers are preferred
_BUSY = 0.7  # of the cores' time
_WORKERS_PER_CORE = 4  # at most, where they mostly wait for a disk or a network
# Seconds for a sample. Past this it does real work, which a proof would only move elsewhere.
_LIGHT_SAMPLE = 200e-6
# Seconds. One wait for the GIL on a busy machine can outlast all the probes of light batches.
_HICCUP = 0.02


class Advice(NamedTuple):
    kind: str
    text: str
    settings: dict[str, int | bool] | None = None  # the loader's arguments that it changes
    saves: float | None = None  # seconds, as forecast


def advice_for(
    site: Site, stages: Mapping[str, float], seconds: float, cores: int
) -> Iterator[Advice]:
    for name in repeating(site.meter.sightings):
        yield Advice("generator", _on_a_generator(name, site))
    # A check's own work would be taken for the loader's.
    if site.waits.waited < _WORTH_IT * seconds or not any(stages.values()) or site.verdict:
        return
    if workers := _on_workers(site, Forecast(site, cores), _WORTH_IT * seconds):
        yield workers
    refusal = site.waits.batches.most_common(1)[0][0].refusal or ""
    if "; " in refusal and _proof_is_in_reach(site, stages, seconds):
        yield Advice(
            "proof", f"These samples are light, so gathering them in C++ would pay. {refusal}."
        )


def _on_a_generator(name: str, site: Site) -> str:
    remedy = (
        "Draw from the rng that Map gives to its function"
        if site.setup.kind == "Loader"
        else "Draw from the global generators, which torch seeds for each worker, or seed this one "
        "in worker_init_fn from torch.initial_seed()"
    )
    return f"{name} begins the same in every worker, so its random draws repeat. {remedy}."


def _proof_is_in_reach(site: Site, stages: Mapping[str, float], seconds: float) -> bool:
    """Whether the samples are cheap pieces of what is in memory, yet take a share of the run."""
    usage, work = site.meter.usage, sum(stages.values())
    if usage.get("read", 1) or stages[TRANSFORMS] > 0.1 * work:
        return False
    computing = work * usage["cpu"] / usage["wall"]
    blocked = usage["wall"] - usage["queued"] - usage["cpu"]
    waits_for_data = blocked > max(usage["cpu"], _HICCUP)
    samples = site.waits.batches.total() * (site.setup.batch_size or 1)
    return (
        not waits_for_data and _WORTH_IT * seconds <= work and computing < _LIGHT_SAMPLE * samples
    )


def _on_workers(site: Site, forecast: Forecast, least: float) -> Advice | None:
    """Advises the fewest workers that come close to the best, if they save `least` seconds."""
    setup, waits = site.setup, site.waits
    can_persist = setup.kind == "DataLoader" and waits.passes > waits.loaders
    most = min(_WORKERS_PER_CORE * forecast.cores, forecast.batches // waits.passes)
    counts = {setup.workers, *range(most + 1)} if setup.workers_are_free else {setup.workers}
    times = {
        (count, persist): forecast.seconds(count, starts=waits.loaders if persist else waits.passes)
        for count in counts
        for persist in ({setup.persistent, can_persist} if count else {False})
    }
    best = min(key for key, time in times.items() if time <= _CLOSE_ENOUGH * min(times.values()))
    now = times[setup.workers, setup.persistent and setup.workers > 0]
    if (saves := min(now - times[best], waits.waited)) < least:
        return _on_busy_cores(site, forecast) if waits.waited > 2 * least else None
    count, persist = best
    settings: dict[str, int | bool] = {}
    if count != setup.workers:
        settings["num_workers" if setup.kind == "DataLoader" else "workers"] = count
    if persist != setup.persistent:
        settings["persistent_workers"] = persist
    kind, why = _reason(site, forecast, count)
    change = " and ".join(f"{name}={value}" for name, value in settings.items())
    text = f"Set {change}, to save about {saves:,.1f} s: {why}."
    if persist and not setup.persistent:
        text += " Persistent workers do not see changes to the dataset between passes."
    return Advice(kind, text, settings, saves)


def _on_busy_cores(site: Site, forecast: Forecast) -> Advice | None:
    cpu = site.waits.cpu + forecast.work_cpu * bool(site.setup.workers)
    if cpu < _BUSY * forecast.cores * site.waits.elapsed:
        return None
    cores = format_count(forecast.cores, "core")
    text = f"More workers would not help: the run keeps its {cores} busy. Only less work would."
    return Advice("less work", text)


def _reason(site: Site, forecast: Forecast, count: int) -> tuple[str, str]:
    workers = site.setup.workers
    if count > workers:
        both = forecast.work, forecast.steps
        batch, step = (f"{1e3 * each / forecast.batches:,.1f} ms" for each in both)
        computes = forecast.work_cpu > 0.5 * forecast.work
        why = "there are cores to spare" if computes else "making it is mostly waiting"
        return "more workers", f"a batch takes {batch} to make and {step} to use, and {why}"
    starting = f"the workers take {forecast.start_of(workers):,.2f} s to start and stop"
    if count == workers:
        return "persistent workers", f"{starting}, for each of {forecast.passes:,} passes"
    if count:
        return "fewer workers", f"{starting}, and more than {count} would add little"
    each_pass = forecast.work / forecast.passes
    return "no workers", f"{starting}, and the batches of a pass take {each_pass:,.2f} s to make"
