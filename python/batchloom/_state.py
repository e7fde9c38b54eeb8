"""The stored form of a position. docs/formats.md describes it; later releases must read it."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from batchloom._arguments import integer, naming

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

    def digest_array(array: Any) -> str:
        portable = np.ascontiguousarray(array, "<f8" if array.dtype.kind == "f" else "<i8")
        return hashlib.sha256(portable.data).hexdigest()

    text = json.dumps(values, sort_keys=True, separators=(",", ":"), default=digest_array)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def encode(identity: Identity, epoch: int, step: int) -> dict[str, Any]:
    return {"version": VERSION, "epoch": epoch, "step": step, **identity._asdict()}


def decode(state: object, identity: Identity, steps: int) -> tuple[int, int]:
    """The epoch and step in `state`, which must come from a loader of this identity."""
    with naming("cannot load this state"):
        if not isinstance(state, Mapping):
            raise TypeError(f"it must be a dict from state_dict(), not {type(state).__name__}")
        version = integer("version", state.get("version", VERSION), minimum=1)
        if version > VERSION:
            raise ValueError(f"its format is version {version}, which needs a newer batchloom")
        missing = [key for key in encode(identity, 0, 0) if key not in state]
        if missing:
            raise ValueError(f"it lacks {', '.join(map(repr, missing))}")
        _require_same(Identity(*(state[key] for key in Identity._fields)), identity)
        return (
            integer("epoch", state["epoch"]),
            integer("step", state["step"], maximum=max(steps - 1, 0)),
        )


def _require_same(saved: Identity, ours: Identity) -> None:
    if saved.seed != ours.seed:
        raise ValueError(f"it was saved with seed {saved.seed!r}, but the seed is now {ours.seed}")
    if saved.rows != ours.rows:
        raise ValueError(f"it was saved with {saved.rows!r} rows, but there are now {ours.rows}")
    if saved.fingerprint == ours.fingerprint:
        return
    if saved.plan != ours.plan:
        raise ValueError(
            f"it was saved with the plan {saved.plan}, but the plan is now {ours.plan}"
        )
    raise ValueError("its fingerprint differs: it was saved with other weights, lengths or parts")
