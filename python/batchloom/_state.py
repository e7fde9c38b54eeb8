"""The stored form of a position. docs/formats.md describes it; later releases must read it."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from batchloom._arguments import integer, random_seed
from batchloom._position import Stage
from batchloom._ranks import MAX_WORLD_SIZE

VERSION = 1


class Identity(NamedTuple):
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


def encode(identity: Identity, epoch: int, stages: list[Stage]) -> dict[str, Any]:
    *earlier, latest = stages or [Stage(1, 0)]
    return {
        "version": VERSION,
        "epoch": epoch,
        "step": latest.steps,
        "world_size": latest.world_size,
        "earlier": [list(stage) for stage in earlier],
        **identity._asdict(),
    }


def decode(state: object, identity: Identity) -> tuple[int, list[Stage]]:
    """The epoch and stages in `state`, which must come from a loader of this identity."""
    state = checked_fields(state, VERSION, encode(identity, 0, []))
    seed, rows = random_seed(state["seed"]), integer("rows", state["rows"])
    require_same(Identity(seed, rows, str(state["plan"]), str(state["fingerprint"])), identity)
    earlier = state["earlier"]
    if not isinstance(earlier, list) or not all(
        isinstance(p, list) and len(p) == 2 for p in earlier
    ):
        raise ValueError(f"earlier must list pairs of a world size and steps, not {earlier!r:.80}")
    stages = [
        Stage(
            integer("world_size", size, minimum=1, maximum=MAX_WORLD_SIZE), integer("step", steps)
        )
        for size, steps in [*earlier, (state["world_size"], state["step"])]
    ]
    return integer("epoch", state["epoch"]), [stage for stage in stages if stage.steps]


def checked_fields(stored: object, version: int, keys: Iterable[str]) -> Mapping[str, Any]:
    """A stored dict with these keys, in a format no newer than `version`."""
    if not isinstance(stored, Mapping):
        raise TypeError(f"it must be a dict, not {type(stored).__name__}")
    found = integer("version", stored.get("version", version), minimum=1)
    if found > version:
        raise ValueError(f"its format is version {found}, which needs a newer batchloom")
    missing = [key for key in keys if key not in stored]
    if missing:
        raise ValueError(f"it lacks {', '.join(map(repr, missing))}")
    return stored


def require_same(saved: Identity, ours: Identity) -> None:
    if saved.seed != ours.seed:
        raise ValueError(f"it was saved with seed {saved.seed!r}, but the seed is now {ours.seed}")
    if saved.rows != ours.rows:
        raise ValueError(f"it was saved with {saved.rows!r} rows, but there are now {ours.rows}")
    if saved.fingerprint == ours.fingerprint:
        return
    if saved.plan != ours.plan and ours.plan.startswith("Lanes"):
        raise ValueError(
            f"over all ranks its plan was {saved.plan}, and is now {ours.plan}; each lane is part "
            "of the way through a sequence, so the total number of lanes must stay the same"
        )
    if saved.plan != ours.plan:
        raise ValueError(
            f"it was saved with the plan {saved.plan}, but the plan is now {ours.plan}"
        )
    raise ValueError("its fingerprint differs: it was saved with other weights, lengths or parts")
