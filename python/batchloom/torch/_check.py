"""Comparing the first batches of each pass with torch's, for `batchloom run --check`."""

import os
import random
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from multiprocessing import Pipe
from typing import Any

import torch

from batchloom.torch._compare import Description, describe, difference
from batchloom.torch._row_numbers import Rows

Expected = Description | str  # what torch gives, or else what is already known to differ


@dataclass
class Verdict:
    """What the check has found of the loaders that were made at one place."""

    batches: int  # to compare in each pass
    on_failure: Callable[[], None]
    equal: int = 0
    difference: str | None = None

    def judge(self, batch: Any, expected: Expected) -> None:
        found = expected if isinstance(expected, str) else difference(describe(batch), expected)
        if found is None:
            self.equal += 1
        else:
            self.differs(f"batch {self.equal + 1}: {found}")

    def differs(self, found: str) -> None:
        if self.difference is None:
            self.batches, self.difference = 0, found
            self.on_failure()


class Witness:
    """Finds what torch would have given in place of a pass's first batches.

    The user's code runs twice only in a forked copy of the process, so whatever it does to its own
    state or to a generator stays there.
    """

    def __init__(self, batches: int) -> None:
        self.left = batches

    def watch(self, fetcher: Any, indices: Any) -> tuple[Any, Expected]:
        """The fetcher's batch, and what it should be."""
        self.left -= 1
        fetcher.look_again()
        if fetcher.proof is None:
            found = _difference_in_samples(fetcher, indices) if fetcher.stages.load else None
            with fetcher.path.fusion.compared() as differences:
                batch, expected = _collated_both_ways(fetcher, indices)
            return batch, found or next(iter(differences), expected)

        def torchs() -> tuple[Description, Description]:
            return describe(fetcher.fetch_as_torch(indices)), _generator()

        # A fork cannot use a GPU, and only torch's own datasets are gathered from one.
        theirs = torchs() if fetcher.proof.uses_a_device else _in_a_fork(torchs)
        batch = fetcher.make(indices)
        if isinstance(theirs, str):
            return batch, theirs
        return batch, difference(_generator(), theirs[1]) or theirs[0]


def compared_draws(
    draws: Iterator[Rows], batch_sampler: Any, as_indices: Callable[[Rows], Any], verdict: Verdict
) -> Iterator[Rows]:
    """The same draws, of which the first is compared with what torch's sampler gives."""
    sampler = batch_sampler.sampler
    generator = getattr(sampler, "generator", None) or torch.default_generator
    state = generator.get_state()
    theirs = list(islice(sampler, verdict.batches * batch_sampler.batch_size))
    generator.set_state(state)
    rows = next(draws)
    ours = as_indices(rows[: len(theirs)])
    if difference(describe(ours), describe(theirs[: len(rows)])):
        verdict.differs("the sampler gives another order")
    yield rows
    yield from draws


def _difference_in_samples(fetcher: Any, indices: Any) -> str | None:
    """Compares a stage's samples with torch's. Neither way runs any of the user's code."""
    if (ours := fetcher.stages.load(indices)) is None:
        return None
    theirs = fetcher.fetch_as_torch(indices, list)
    return difference(describe(ours, "samples"), describe(theirs, "samples"))


def _collated_both_ways(fetcher: Any, indices: Any) -> tuple[Any, Expected]:
    """Loads the samples once. Under the user's own collate_fn only their journey is ours."""
    ours, theirs = fetcher.collate_fn, []

    def both(samples: Any) -> Any:
        def torchs() -> Description:
            return describe(fetcher.given_collate(samples))

        if fetcher.stages.collate is not None:
            # Reading a sample may draw numbers, but a fork cannot read one that is on a GPU.
            found = _in_a_fork(torchs)
            theirs.append(torchs() if isinstance(found, str) else found)
        return ours(samples)

    fetcher.collate_fn = both
    try:
        batch = fetcher.make(indices)
    finally:
        fetcher.collate_fn = ours
    return batch, theirs[0] if theirs else describe(batch)


def _generator() -> Description:
    return describe(torch.get_rng_state(), "torch's generator")


def _in_a_fork(function: Callable[[], Any]) -> Any:
    """Calls the function in a forked process. Gives its result, or in words why there is none."""
    ours, theirs = Pipe(duplex=False)
    state = random.getstate()  # which a fork reseeds
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # about threads; torch forks too
        child = os.fork()
    if not child:
        try:
            random.setstate(state)
            for descriptor in (1, 2):
                os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
            torch.set_num_threads(1)
            theirs.send(function())
        except Exception as error:
            theirs.send(f"torch raises {type(error).__name__}: {error}")
        finally:
            os._exit(0)
    theirs.close()
    try:
        return ours.recv()
    except EOFError:
        return "torch's way ended its process"
    finally:
        ours.close()
        with suppress(OSError):
            os.waitpid(child, 0)
