"""Times every `batchloom.Loader` in the process."""

from collections.abc import Iterator
from typing import Any

from batchloom._measure.stages import Ways
from batchloom.cli._run.sites import Setup, Stopwatch, hide_our_frames
from batchloom.cli._run.watcher import Watcher
from batchloom.loader import Loader, Outline, outline_of, watch

_NAMES_SHOWN = 3


def note(watcher: Watcher, loader: Loader) -> None:
    """Gives a loader a site and times its passes. Call it as the loader is made or unpickled."""
    outline = outline_of(loader)
    has_maps, names = bool(outline.maps), [name or "Map" for name in outline.columns]
    data = ", ".join(names[:_NAMES_SHOWN] + ["..."] * (len(names) > _NAMES_SHOWN))
    workers = outline.workers * has_maps
    setup = Setup("Loader", data, outline.rows, None, workers, workers_are_free=has_maps)
    site = watcher.site_for(setup)
    site.meter.ways = _ways_of(outline)
    site.meter.runs_python = outline.transforms or (has_maps and not workers)

    def timed(batches: Iterator[Any]) -> Iterator[Any]:
        watcher.note_process()
        return _Timed(batches, Stopwatch(site, makes_batches=not workers))

    watch(loader, site.meter, timed)


class _Timed:
    """Times an iterator. A generator would be ended by an error in one batch."""

    def __init__(self, batches: Iterator[Any], stopwatch: Stopwatch) -> None:
        self._batches, self._stopwatch = batches, stopwatch

    def __iter__(self) -> "_Timed":
        return self

    def __next__(self) -> Any:
        try:
            return self._stopwatch.next(next, self._batches)
        except BaseException as error:
            hide_our_frames(error)
            raise


def _ways_of(outline: Outline) -> Ways:
    gathered = len(outline.maps) < len(outline.columns)
    loading = ["the Map's own code"] * bool(outline.maps) + ["C++ gathers the columns"] * gathered
    transfer = ["shared buffers"] * bool(outline.maps and outline.workers)
    transfer += [f"to {outline.device}"] * (outline.device is not None)
    return Ways(
        ", and ".join(loading),
        "the loader's transform" if outline.transforms else None,
        ("the Map's collate" if any(outline.maps.values()) else "pooled buffers")
        if outline.maps
        else None,
        ", and ".join(transfer) or None,
    )
