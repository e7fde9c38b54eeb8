"""What a state must have in common with the loader that takes it."""

from typing import Any, NamedTuple

import numpy as np

from batchloom._schema.sizes import DataSizes
from batchloom.plans import BoundPlan, Plan, Traits, identity_of, traits_of


class StateKey(NamedTuple):
    """What decides a loader's batches. A state loads only into a loader with the same."""

    seed: int
    rows: int
    plan: str  # for error messages; the fingerprint is what is compared
    fingerprint: str


class Fingerprints:
    """The digests of one sampler. Each reads a number for every row, so they are kept."""

    def __init__(self, data_sizes: DataSizes, seed: int) -> None:
        self._data_sizes, self._seed = data_sizes, seed
        self._keys: dict[str, StateKey] = {}
        self._of_lines: str | None = None

    def key(self, plan: Plan, bound: BoundPlan) -> StateKey:
        text, data_sizes = repr(plan), self._data_sizes
        if text not in self._keys:
            # A set, so that adding a column of targets beside the inputs changes nothing.
            traits = traits_of(plan)
            per_row = data_sizes.per_row(sequences=not (traits.reads_offsets or traits.by_shard))
            sizes = sorted(set(map(_digest, per_row)))
            name, rows = type(plan).__name__, data_sizes.rows
            digest = _digest(name, identity_of(plan), rows, bound.inputs, sizes)
            if data_sizes.subset is not None:
                digest = _digest(digest, data_sizes.subset)
            self._keys[text] = StateKey(self._seed, rows, text, digest)
        return self._keys[text]

    def of_lines(self, identity: tuple[object, ...]) -> str:
        """The digest of all that decides a plan's lines, apart from how they are batched."""
        if self._of_lines is None:
            self._of_lines = _digest(identity, self._data_sizes.subset)
        return self._of_lines


def _digest(*values: object) -> str:
    """A digest of JSON values and arrays that is the same on every platform."""
    import hashlib  # slow to import, and most runs never save a state
    import json

    def digest_array(array: Any) -> str:
        portable = np.ascontiguousarray(array, "<f8" if array.dtype.kind == "f" else "<i8")
        return hashlib.sha256(portable.data).hexdigest()

    text = json.dumps(values, sort_keys=True, separators=(",", ":"), default=digest_array)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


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
