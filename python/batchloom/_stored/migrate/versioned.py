"""From the `__dict__` that 0.1 pickled to the versioned state of later releases."""

from collections.abc import Callable
from functools import wraps
from typing import Any

State = dict[str, Any]


def from_fields(take: Callable[..., State]) -> Callable[..., State]:
    """Makes a migration of whole states from `take`, which only those of 0.1 reach.

    `take` removes that release's own fields from a `__dict__`, and returns them as the values of
    version 1. What is left are a user's attributes.
    """

    @wraps(take)
    def migration(state: State, *arguments: Any) -> State:
        if state.keys() >= {"version", "values", "attributes"}:
            return state
        attributes = dict(state)
        return {"version": 1, "values": take(attributes, *arguments), "attributes": attributes}

    return migration
