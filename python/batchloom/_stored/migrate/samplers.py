"""The pickles of plans, samplers and loaders from earlier releases, as today's."""

from collections.abc import Collection, Mapping
from typing import Any

from batchloom._stored.migrate.columns import pickled_table
from batchloom._stored.migrate.states import origin_of
from batchloom._stored.migrate.versioned import from_fields


@from_fields
def pickled_plan(fields: dict[str, Any], names: Collection[str]) -> dict[str, Any]:
    fields.pop("_draws", None)  # which Weighted derived from its arguments
    return {name: fields.pop(name) for name in names if name in fields}


def plan_arguments(kind: str, arguments: dict[str, Any]) -> dict[str, Any]:
    """The arguments of a plan, with those that it lacked where today's default differs."""
    return {"short": "drop", **arguments} if kind == "Windows" else arguments


@from_fields
def pickled_report(fields: dict[str, Any]) -> dict[str, Any]:
    """Nothing, since the fields of a `Report` of 0.1 are its attributes as they are."""
    return {}


@from_fields
def pickled_loader(fields: dict[str, Any]) -> dict[str, Any]:
    del fields["_engines"]
    limit, use_all, _ = fields.pop("_threads")
    options = {name: fields.pop(f"_{name}") for name in ("to", "index")}
    options.update(pin_memory=fields.pop("_pinned"), threads=limit if use_all else None)
    table, sampler = pickled_table(fields.pop("_table")), _course(fields.pop("_course"))
    return {"table": table, "sampler": sampler, "options": options}


@from_fields
def pickled_batch_sampler(fields: dict[str, Any]) -> dict[str, Any]:
    old = fields.pop("_course")
    lengths = {name: column[0] for name, column in old.outline.sequences.items()}
    given = {"given": lengths or old.outline.rows, "parts": old.outline.part_sizes.get("parts")}
    return {**given, "sampler": _course(old)}


def pickled_sampler(
    packed: Mapping[str, Any], batching: Mapping[str, Any] | None
) -> Mapping[str, Any]:
    """The sampler in a loader's pickle. `batching` is that of its lines, if its plan has any."""
    if isinstance(packed["next"], dict):
        return packed

    def position(epoch: int, taken: list[Any], first_order: bool, skipped: int = 0) -> Any:
        order = (1 if first_order else 2) if taken else None
        return {"epoch": epoch, "taken": taken, "order": order, "skipped": skipped}

    return {
        **packed,
        "next": position(*packed["next"]),
        "stopped": packed["stopped"] and position(*packed["stopped"]),
        "restored": packed["restored"] and (packed["restored"], None),
        "origin": batching and origin_of(batching, packed.get("origin")),
    }


def pickled_data_loader(position: Mapping[str, Any]) -> Mapping[str, Any]:
    """The position in a `DataLoader`'s pickle."""
    if position["version"] > 1:
        return position
    return {
        **position,
        "version": 2,
        "restored": None if position["step"] else position["restored"],
        "skipped": position["skipped"] + position["step"],
        "ahead": [],
        "workers": None,
        "history": None,
    }


def _course(old: Any) -> dict[str, Any]:
    """The sampler of 0.1, as 0.2 would have pickled it."""
    epoch, taken, begun = old.position
    return {
        "plan": old.plan,
        "seed": old.seed,
        "static": False,
        "ranks": {name.lstrip("_"): value for name, value in vars(old.ranks).items()},
        "next": (epoch + 1, [], False) if begun else (epoch, taken, True),
        "stopped": (epoch, taken, True) if begun else None,
        "restored": vars(old)["_restored"],
    }
