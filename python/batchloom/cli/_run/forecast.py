"""How long a loader's passes would take with other workers, from what was measured with these."""

from batchloom._measure.stages import COLLATING, LOADING, STARTING, TRANSFER, TRANSFORMS
from batchloom.cli._run.sites import Site

# Seconds, for a loader that had no workers to measure them on. Both err on the high side.
_START, _TRANSFER = 0.03, 0.0005  # of one worker; of one batch


class Forecast:
    """A model of one site's time. All times are seconds, for all passes together.

    Attributes:
        work: To make the batches one after another, with a core at hand.
        steps: What the training process does besides.
    """

    def __init__(self, site: Site, cores: int) -> None:
        waits, seconds, usage = site.waits, site.meter.seconds, site.meter.usage
        self.cores, self.passes, self.batches = cores, waits.passes, waits.batches.total()
        timed = seconds[LOADING] + seconds[COLLATING]
        wall = usage["wall"] or 1.0
        self.work = timed * max(1 - usage["queued"] / wall, min(usage["cpu"] / wall, 1))
        self.work_cpu = timed * usage["cpu"] / wall if usage["cpu"] else self.work
        self.steps = max(waits.elapsed - waits.waited, 0) + seconds[TRANSFORMS]
        if workers := site.setup.workers:
            starts = max(waits.loaders if site.setup.persistent else waits.passes, 1)
            first_batches = waits.passes * timed / self.batches
            self._each_start = seconds[STARTING] / starts / workers
            # What they do side by side, such as imports and worker_init_fn.
            self._warm_up = max(waits.at_ends - seconds[STARTING] - first_batches, 0) / starts
            self._transfer, self._steps_cpu = seconds[TRANSFER], waits.cpu
        else:
            self._each_start, self._warm_up = _START, 0.0
            self._transfer = self.batches * _TRANSFER
            self._steps_cpu = max(waits.cpu - self.work_cpu, 0)

    def start_of(self, workers: int) -> float:
        """The seconds that it takes to start so many workers once, and to stop them."""
        return workers * self._each_start + self._warm_up

    def seconds(self, workers: int, *, starts: int) -> float:
        """The time with workers that start so many times. The slowest of three sets the pace."""
        if not workers:
            return self.steps + self.work
        making = (max(self.work, self.work_cpu) + self._transfer) / workers
        computing = (self._steps_cpu + self.work_cpu + self._transfer) / self.cores
        # Nothing hides the making of a pass's first batch.
        steps = self.steps + self.passes * self.work / self.batches
        return starts * self.start_of(workers) + max(steps, making, computing)
