"""How many threads make a loader's batches."""

from typing import NamedTuple

from batchloom._util.checks import optional_integer

_MAX_THREADS = 1024


class Threads(NamedTuple):
    limit: int  # the calling thread included
    use_all: bool = False  # or else only as many as pay
    look_ahead: bool = True


def choose_threads(requested: int | None = None) -> Threads:
    from batchloom._util.cores import available_threads  # which imports pathlib, slowly

    count = optional_integer("threads", requested, minimum=1, maximum=_MAX_THREADS)
    return Threads(count, use_all=True) if count else Threads(available_threads())
