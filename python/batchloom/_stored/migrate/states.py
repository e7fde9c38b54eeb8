"""The `state_dict`s of earlier releases, as today's. Their readers find what is damaged."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from batchloom._stored.migrate.orders import MIX_SPREAD
from batchloom._util.checks import integer


def loader_state(state: Mapping[str, Any]) -> Mapping[str, Any]:
    """The state of a `Loader` or a `BatchSampler`. A `Trainer`'s record holds one too."""
    if state["version"] > 2:
        return state
    today = {**state, "version": 3, "order": state["version"]}
    with suppress(LookupError, TypeError):
        lines = state["lines"]
        today["lines"] = {**lines, "origin": origin_of(lines, lines["origin"])}
    return today


def origin_of(batching: Mapping[str, Any], origin: Mapping[str, Any] | None) -> Any:
    """The origin that holds a run of 0.2 to its order, as it must, since its queues run on."""
    if batching["mixing"] is None:
        return origin
    start = {"epoch": 0, "line": 0, "drawn": 0, "first_pass": None, "mixing": batching["mixing"]}
    start["turns"] = [0] * len(batching["mix"] or [1])
    return {**(origin or start), "spread": MIX_SPREAD}


def data_loader_state(state: Mapping[str, Any]) -> Mapping[str, Any]:
    if state["version"] > 1:
        return state
    added = {"under_way": integer("step", state["step"]) > 0, "ahead": [], "version": 2}
    return {**state, **added, **dict.fromkeys(["digest", "workers", "history"])}


def lacks_position(iterable_state: object) -> bool:
    """Whether a `DataLoader` over an iterable dataset stored nothing, as it did up to 0.2."""
    return iterable_state == {}
