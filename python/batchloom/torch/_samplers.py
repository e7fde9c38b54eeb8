"""A loader's samplers, and all that decides the order which they draw."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from typing import Any

import numpy as np
import torch

from batchloom._sampler.ranks import torch_rank_info
from batchloom._util.origins import is_defined_in
from batchloom._workers import generators
from batchloom.torch._batch_sampler import BatchSampler, forget_abandoned_pass

Origin = Mapping[str, Any]  # stored: docs/reference/formats.md


class Samplers:
    """A loader's samplers, from the batch sampler inwards, each once.

    Attributes:
        generator: The loader's own.
        are_the_users: Whether any is neither torch's nor ours, and so may draw in any way.
        libraries: Those whose global generators they may draw from.
    """

    def __init__(self) -> None:
        self.outermost: Any = None
        self.generator: torch.Generator | None = None
        self.chain: list[Any] = []
        self.are_the_users = False
        self.libraries: tuple[str, ...] = ()

    def follow(self, outermost: Any, generator: torch.Generator | None) -> None:
        """Takes the samplers as they are now, since programs and frameworks replace them."""
        self.outermost, self.generator, self.chain = outermost, generator, []
        sampler = outermost
        while sampler is not None and not any(sampler is each for each in self.chain):
            self.chain.append(sampler)
            sampler = getattr(sampler, "sampler", None)
        methods = [getattr(type(each), "__iter__", None) for each in self.chain]
        self.are_the_users = not all(is_defined_in(each, "torch", "batchloom") for each in methods)
        self.libraries = generators.LIBRARIES if self.are_the_users else ("torch",)

    @property
    def plan(self) -> BatchSampler | None:
        """Our `BatchSampler`, if it gives the batches. It can resume anywhere by itself."""
        return self.outermost if isinstance(self.outermost, BatchSampler) else None

    def rank(self) -> int:
        """The rank whose share they draw."""
        ranks = (getattr(each, "rank", None) for each in self.chain)
        return next((each for each in ranks if type(each) is int), torch_rank_info().rank)

    def epochs(self) -> list[int | None]:
        found = (getattr(s, "epoch", None) if hasattr(s, "set_epoch") else None for s in self.chain)
        return [int(epoch) if isinstance(epoch, (int, np.integer)) else None for epoch in found]

    def set_epoch(self, epoch: int) -> None:
        for sampler, own in zip(self.chain, self.epochs(), strict=True):
            if own is not None:
                sampler.set_epoch(epoch)

    def origin(self) -> dict[str, Any]:
        """The state of the samplers and of the generators that they may draw from."""
        entries = []
        for sampler, epoch in zip(self.chain, self.epochs(), strict=True):
            stateful = hasattr(sampler, "state_dict") and hasattr(sampler, "load_state_dict")
            own = deepcopy(sampler.state_dict()) if stateful else None
            generator = _encoded(getattr(sampler, "generator", None))
            entries.append({"epoch": epoch, "generator": generator, "state": own})
        globals_ = generators.states_of(self.libraries)
        return {**globals_, "generator": _encoded(self.generator), "samplers": entries}

    def next_origin(self) -> dict[str, Any]:
        """The origin of the next pass. After a `break`, a sampler of ours stands elsewhere."""
        for sampler in self.chain:
            if isinstance(sampler, BatchSampler):
                forget_abandoned_pass(sampler)
        return self.origin()

    def restore(self, origin: Origin) -> None:
        """Restores all of an origin but the global generators, which belong to the program."""
        for sampler, entry in zip(self.chain, origin["samplers"], strict=True):
            if entry["state"] is not None:
                sampler.load_state_dict(entry["state"])
            if entry["epoch"] is not None:
                sampler.set_epoch(entry["epoch"])
            if entry["generator"] is not None:
                sampler.generator.set_state(generators.decode_torch(entry["generator"]))
        if self.generator is not None and origin.get("generator") is not None:
            self.generator.set_state(generators.decode_torch(origin["generator"]))

    @contextmanager
    def replaying(self, origin: Origin) -> Iterator[None]:
        """A context in which the samplers draw what they drew from `origin`."""
        self.restore(origin)
        states = {name: origin[name] for name in generators.LIBRARIES if name in origin}
        with generators.borrowing(states):
            generators.restore(states)
            yield

    @contextmanager
    def drawing_nothing(self) -> Iterator[None]:
        """Takes back what is drawn inside, from the global generators and the loader's own."""
        own = None if self.generator is None else self.generator.get_state()
        with generators.borrowing(self.libraries):
            yield
        if self.generator is not None and own is not None:
            self.generator.set_state(own)


def _encoded(generator: object) -> str | None:
    return generators.encode_torch(generator) if isinstance(generator, torch.Generator) else None
