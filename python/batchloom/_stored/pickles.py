"""The versioned state that public classes pickle as. docs/reference/formats.md describes it.

Such a class keeps its own fields in `__slots__`. What is in its `__dict__` was put there by a user
or a subclass, and travels as it is.
"""

from collections.abc import Iterable
from typing import Any

from batchloom._util.checks import checked_fields, naming

_VERSION = 2


def pack(instance: object, values: dict[str, Any]) -> dict[str, Any]:
    return {"version": _VERSION, "values": values, "attributes": vars(instance)}


def unpack(instance: object, state: dict[str, Any]) -> dict[str, Any]:
    """Restores the attributes, and returns the values."""
    with naming(f"cannot unpickle this {type(instance).__name__}"):
        checked_fields(state, _VERSION, ())
    vars(instance).update(state["attributes"])
    values: dict[str, Any] = state["values"]
    return values


def publish(package: dict[str, Any], names: Iterable[str]) -> None:
    """Makes pickles name these classes by their public path, so that their modules may move."""
    for name in names:
        if isinstance(package[name], type):
            package[name].__module__ = package["__name__"]
