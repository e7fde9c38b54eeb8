"""A sampler as plain values, for the pickle of the loader that holds it and its data."""

from collections.abc import Mapping
from typing import Any, TypeVar

from batchloom._sampler.carry_over import decode_origin, encode_origin
from batchloom._sampler.fingerprint import StateKey
from batchloom._sampler.position import Position, StepsAtWorldSize
from batchloom._sampler.ranks import Ranks
from batchloom._sampler.sampler import Restored, Sampler
from batchloom._schema.sizes import DataSizes
from batchloom._stored import migrate

_Kind = TypeVar("_Kind", bound=Sampler)


def pack_sampler(sampler: Sampler) -> dict[str, Any]:
    restored = sampler.restored
    return {
        "plan": sampler.plan,
        "seed": sampler.seed,
        "static": sampler.static,
        "ranks": sampler.ranks.portable(),
        "next": _pack_position(sampler.next),
        "stopped": sampler.latest and _pack_position(sampler.position),
        "restored": restored and (tuple(restored.key), restored.order),
        "origin": sampler.origin and encode_origin(sampler.origin),
    }


def unpack_sampler(kind: type[_Kind], packed: Mapping[str, Any], data_sizes: DataSizes) -> _Kind:
    ranks = Ranks.from_portable(packed["ranks"])
    sampler = kind(packed["plan"], data_sizes, packed["seed"], ranks, static=packed["static"])
    lines = sampler.bound(ranks.world_size).lines
    packed = migrate.pickled_sampler(packed, lines and lines.batching._asdict())
    sampler.next = _unpack_position(packed["next"])
    sampler.latest = packed["stopped"] and _unpack_position(packed["stopped"])
    sampler.origin = packed["origin"] and decode_origin(packed["origin"])
    if packed["restored"]:
        key, order = packed["restored"]
        sampler.restored = Restored(StateKey(*key), order)
    return sampler


def _pack_position(position: Position) -> dict[str, Any]:
    return {**position._asdict(), "taken": [tuple(stage) for stage in position.taken]}


def _unpack_position(packed: dict[str, Any]) -> Position:
    return Position(**packed)._replace(taken=[StepsAtWorldSize(*each) for each in packed["taken"]])
