"""The stages of a batch, by the names that a report gives them."""

from typing import NamedTuple

LOADING, TRANSFORMS, COLLATING, TRANSFER = "loading", "transforms", "collating", "transfer"
STARTING = "starting"  # workers, one after another, and stopping them


class Ways(NamedTuple):
    """Who does each stage's work, in words. None if a loader has no such stage."""

    loading: str
    transforms: str | None = None
    collating: str | None = None
    transfer: str | None = None
    refusal: str | None = None  # why whole batches are not gathered, and after "; " a remedy
