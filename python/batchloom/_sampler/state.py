"""The stored form of a position, which later releases must read: docs/reference/formats.md."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from batchloom._sampler.position import Position, StepsAtWorldSize
from batchloom._util.checks import checked_fields, integer, random_seed
from batchloom._util.limits import MAX_WORLD_SIZE
from batchloom.plans._plan import Traits
from batchloom.plans._versions import ORDER_VERSION


class StateKey(NamedTuple):
    """What decides a loader's batches. A state loads only into a loader with the same."""

    seed: int
    rows: int
    plan: str  # for error messages; the fingerprint is what is compared
    fingerprint: str


def fingerprint(*values: object) -> str:
    """A digest of JSON values and arrays that is the same on every platform."""
    import hashlib  # slow to import, and most runs never save a state
    import json

    def digest_array(array: Any) -> str:
        portable = np.ascontiguousarray(array, "<f8" if array.dtype.kind == "f" else "<i8")
        return hashlib.sha256(portable.data).hexdigest()

    text = json.dumps(values, sort_keys=True, separators=(",", ":"), default=digest_array)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def encode(key: StateKey, position: Position) -> dict[str, Any]:
    *earlier, latest = position.taken or [StepsAtWorldSize(1, 0)]
    return {
        "version": position.version,
        "epoch": position.epoch,
        "step": latest.steps,
        "world_size": latest.world_size,
        "earlier": [list(stage) for stage in earlier],
        **key._asdict(),
    }


def decode(state: Mapping[str, Any], key: StateKey, traits: Traits) -> Position:
    """The position in a checked state, which must come from a loader with this key."""
    require_same(key_in(state), key, traits)
    return position_in(state)


def checked_state(state: object) -> Mapping[str, Any]:
    keys = encode(StateKey(0, 0, "", ""), Position())
    return checked_fields(state, ORDER_VERSION, keys)


def key_in(state: Mapping[str, Any]) -> StateKey:
    seed, rows = random_seed(state["seed"]), integer("rows", state["rows"])
    return StateKey(seed, rows, str(state["plan"]), str(state["fingerprint"]))


def position_in(state: Mapping[str, Any]) -> Position:
    earlier = state["earlier"]
    if not isinstance(earlier, list) or not all(
        isinstance(p, list) and len(p) == 2 for p in earlier
    ):
        raise ValueError(f"earlier must list pairs of a world size and steps, not {earlier!r:.80}")
    stages = [
        StepsAtWorldSize(
            integer("world_size", size, minimum=1, maximum=MAX_WORLD_SIZE), integer("step", steps)
        )
        for size, steps in [*earlier, (state["world_size"], state["step"])]
    ]
    taken = [stage for stage in stages if stage.steps]
    return Position(integer("epoch", state["epoch"]), taken, state["version"])


def require_same_seed_and_rows(saved: StateKey, ours: StateKey) -> None:
    if saved.seed != ours.seed:
        raise ValueError(f"it was saved with seed {saved.seed!r}, but the seed is now {ours.seed}")
    if saved.rows != ours.rows:
        raise ValueError(f"it was saved with {saved.rows!r} rows, but there are now {ours.rows}")


def require_same(saved: StateKey, ours: StateKey, traits: Traits) -> None:
    require_same_seed_and_rows(saved, ours)
    if saved.fingerprint == ours.fingerprint:
        return
    if saved.plan != ours.plan and traits.tied_to_ranks:
        raise ValueError(
            f"over all ranks its plan was {saved.plan}, and is now {ours.plan}; "
            f"{traits.tied_to_ranks}"
        )
    remedy = "; for another batch_size, num_batches or mix, pass strict=False" * traits.carries_over
    if saved.plan != ours.plan:
        raise ValueError(
            f"it was saved with the plan {saved.plan}, but the plan is now {ours.plan}{remedy}"
        )
    raise ValueError(
        f"its fingerprint differs: it was saved with other weights, lengths, parts or rows{remedy}"
    )
