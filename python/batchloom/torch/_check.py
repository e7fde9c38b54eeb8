"""Comparing the first batches of a pass with torch's, for `batchloom run --check`.

Torch's batches are made in a forked copy of the process, so that whatever the dataset does to its
own state or to a generator stays there.
"""

import hashlib
import os
import pickle
import random
import warnings
import weakref
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice, zip_longest
from multiprocessing import Pipe
from typing import Any

import torch

from batchloom.torch._fetcher import torchs_batch
from batchloom.torch._row_numbers import Rows

Description = list[tuple[str, str, str]]  # of each value in a batch: its path, kind and digest


@dataclass
class Verdict:
    left: int  # batches still to compare
    equal: int = 0
    difference: str | None = None

    def differs(self, difference: str) -> None:
        self.left, self.difference = 0, difference


class Checker:
    """For one pass."""

    def __init__(self, loader: Any, base_seed: int, verdict: Verdict) -> None:
        self._make = partial(torchs_batch, loader.dataset, loader.collate_fn)
        self._verdict, self._batch_size = verdict, loader.batch_size or 1
        self._seeds = [base_seed + worker for worker in range(loader.num_workers)]
        # Workers have the dataset as it is now. Without them, each batch has it as it is then.
        self._copy = _Copy(self._make, self._seeds) if self._seeds else None
        self._pending: deque[Any] = deque()

    @property
    def active(self) -> bool:
        return self._verdict.left > 0

    def note(self, indices: Any) -> Any:
        """Takes the indices of each batch in turn, before it is made, and gives them back."""
        if self.active:
            indices = list(indices) if isinstance(indices, Iterator) else indices
            self._pending.append(indices)
            if not self._seeds:
                self._copy = _Copy(self._make, [])
        return indices

    def compare(self, make: Callable[[], Any]) -> Any:
        """Makes the next batch."""
        try:
            batch = make()
        except Exception:
            if self._pending and self._copy is not None:  # to keep it in step
                self._copy.describe(self._pending.popleft())
            raise
        assert self._copy is not None
        indices, ours = self._pending.popleft(), _describe_all(batch, not self._seeds)
        if all(" on cpu" in kind or " on " not in kind for _, kind, _ in ours):
            theirs = self._copy.describe(indices)
        else:  # a fork cannot use a GPU, and only torch's own datasets get here
            theirs = _describe_all(self._make(indices), True)
        if (difference := _difference(ours, theirs)) is None:
            self._verdict.left -= 1
            self._verdict.equal += 1
        else:
            self._verdict.differs(f"batch {self._verdict.equal + 1}: {difference}")
        if not (self._seeds and self.active):
            self._copy = None
        return batch

    def compared_draws(self, draws: Iterator[Rows], sampler: Any) -> Iterator[Rows]:
        """The same draws, of which the first is compared with what torch's sampler gives."""
        with _restoring(getattr(sampler, "generator", None)):
            theirs = list(map(int, islice(sampler, self._verdict.left * self._batch_size)))
        rows = next(draws)
        if rows[: len(theirs)].tolist() != theirs[: len(rows)]:
            self._verdict.differs("the sampler gives another order")
        yield rows
        yield from draws


class _Copy:
    """A forked process that makes torch's batches, as workers with these seeds would in turn."""

    def __init__(self, make: Callable[[Any], Any], seeds: list[int]) -> None:
        self._connection, theirs = Pipe()
        state = random.getstate()  # which a fork reseeds
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)  # about threads; torch forks too
            child = os.fork()
        if not child:
            try:
                self._connection.close()
                random.setstate(state)
                _serve(theirs, make, seeds)
            finally:
                os._exit(0)
        theirs.close()
        weakref.finalize(self, _end, self._connection, child, os.getpid())

    def describe(self, indices: Any) -> Description | str:
        try:
            # Not `send`, which would move a tensor of indices into shared memory.
            self._connection.send_bytes(pickle.dumps(indices))
            return self._connection.recv()  # type: ignore[no-any-return]
        except (EOFError, OSError):
            return "torch's way ended its process"


def _serve(connection: Any, make: Callable[[Any], Any], seeds: list[int]) -> None:
    for descriptor in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
    torch.set_num_threads(1)
    states = deque(torch.Generator().manual_seed(seed).get_state() for seed in seeds)
    while (indices := connection.recv()) is not None:
        if seeds:
            torch.set_rng_state(states.popleft())
        try:
            connection.send(_describe_all(make(indices), not seeds))
        except Exception as error:
            connection.send(f"torch raises {type(error).__name__}: {error}")
        states.append(torch.get_rng_state())


def _end(connection: Any, child: int, parent: int) -> None:
    if os.getpid() == parent:
        with suppress(OSError):
            connection.send(None)  # other forks may hold our end open
        with suppress(OSError):
            os.waitpid(child, 0)
    connection.close()


@contextmanager
def _restoring(generator: Any) -> Iterator[None]:
    generator = generator or torch.default_generator
    state = generator.get_state()
    try:
        yield
    finally:
        generator.set_state(state)


def _describe_all(batch: Any, with_generator: bool) -> Description:
    generator = _describe(torch.get_rng_state(), "torch's generator") if with_generator else ()
    return [*_describe(batch, "batch"), *generator]


def _describe(value: Any, path: str) -> Iterator[tuple[str, str, str]]:
    if isinstance(value, torch.Tensor):
        kind = f"{value.dtype}{list(value.shape)} on {value.device}"
        flat = value.new_empty(0, device="cpu") if value.is_meta else value.detach().cpu()
        raw = flat.new_empty(flat.shape).copy_(flat).view(-1).view(torch.uint8).numpy()
        yield path, kind, hashlib.sha256(raw.data).hexdigest()
    elif isinstance(value, (list, tuple, Mapping)) or hasattr(value, "to_dict"):
        yield path, f"a {type(value).__name__} of {len(value)}", ""
        items = value.to_dict() if hasattr(value, "to_dict") else value  # PyG's Batch
        for key, each in items.items() if isinstance(items, Mapping) else enumerate(items):
            yield from _describe(each, f"{path}[{key!r}]")
    else:
        yield path, f"a {type(value).__name__}", repr(value)


def _difference(ours: Description, theirs: Description | str) -> str | None:
    if isinstance(theirs, str):
        return theirs
    for own, other in zip_longest(ours, theirs, fillvalue=("", "nothing", "")):
        if own[:2] != other[:2]:
            return f"{own[0]} is {own[1]}, but torch's {other[0]} is {other[1]}"
        if own != other:
            return f"{own[0]} has other values"
    return None
