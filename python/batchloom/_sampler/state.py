"""A sampler's position as JSON, and back. docs/reference/formats.md has the format."""

from collections.abc import Mapping
from typing import Any

from batchloom import _core
from batchloom._sampler import carry_over
from batchloom._sampler.fingerprint import StateKey, require_same, require_same_seed_and_rows
from batchloom._sampler.position import Position, StepsAtWorldSize
from batchloom._sampler.sampler import Restored, Sampler
from batchloom._stored import migrate
from batchloom._util.checks import checked_fields, flag, integer, naming, random_seed
from batchloom._util.limits import MAX_WORLD_SIZE
from batchloom.plans import Origin, across_ranks

_VERSION = 3
_KEYS = ("version", "epoch", "step", "world_size", "earlier", "seed", "rows", "plan", "fingerprint")


def state_of(sampler: Sampler) -> dict[str, Any]:
    world_size, position = sampler.ranks.world_size, sampler.position
    *earlier, latest = position.taken or [StepsAtWorldSize(1, 0)]
    key = sampler.restored.key if sampler.restored else sampler.key(world_size)
    state = {
        "version": _VERSION,
        "epoch": position.epoch,
        "step": latest.steps,
        "world_size": latest.world_size,
        "earlier": [[stage.world_size, stage.steps] for stage in earlier],
        **key._asdict(),
    }
    if (lines := sampler.bound(world_size).lines) is not None:
        own = sampler.fingerprints.of_lines(lines.identity), lines.batching
        state["lines"] = carry_over.StoredLines(*own, sampler.origin, position.skipped).encode()
    if sampler.traits.by_shard:
        state["hosts"] = [stage.hosts for stage in position.taken]
    listing = position.listing if position.taken else None
    optional = {"static": sampler.static, "order": position.order, "listing": listing}
    return state | {name: value for name, value in optional.items() if value}


def load_state(
    sampler: Sampler, stored: object, *, strict: bool = True, replayed: bool = False
) -> None:
    """Makes the sampler go on from a stored state.

    `replayed` says that the state may be from the start of an epoch that was under way, whose
    batches someone else will skip. That epoch then keeps the state's order.
    """
    strict = flag("strict", strict)
    with naming("cannot load this state"):
        state = migrate.loader_state(checked_fields(stored, _VERSION, _KEYS))
        world_size = _world_size_for(sampler, state)
        position, origin = _read(sampler, state, world_size, strict=strict)
        if ("hosts" in state) != sampler.traits.by_shard:
            raise ValueError("a state has the key 'hosts' if its plan is ByShard, and only then")
        restored = Restored(sampler.key(world_size), position.order)
        if not (sampler.bound(world_size).remake and (position.taken or replayed)):
            position = position._replace(order=None)
        _require_same_sharding(sampler, position, world_size, static=state.get("static") is True)
        _require_inside_epoch(sampler, position, origin, world_size)
    sampler.restore(position, origin, restored)


def _world_size_for(sampler: Sampler, state: Mapping[str, Any]) -> int:
    """The world size to check the state at. If it is not known yet, the next pass checks again."""
    if not sampler.ranks.may_grow:
        return sampler.ranks.world_size
    saved = _checked_world_size(state["world_size"])
    return saved if state["plan"] == repr(across_ranks(sampler.plan, saved)) else 1


def _read(
    sampler: Sampler, state: Mapping[str, Any], world_size: int, *, strict: bool
) -> tuple[Position, Origin | None]:
    key, lines = sampler.key(world_size), sampler.bound(world_size).lines
    seed, rows = random_seed(state["seed"]), integer("rows", state["rows"])
    saved_key = StateKey(seed, rows, str(state["plan"]), str(state["fingerprint"]))
    if lines is None or "lines" not in state:
        require_same(saved_key, key, sampler.traits)
        return _position_in(state), None
    saved = carry_over.StoredLines.decode(state["lines"])
    if strict:
        require_same(saved_key, key, sampler.traits)
    require_same_seed_and_rows(saved_key, key)
    ours = sampler.fingerprints.of_lines(lines.identity)
    carry_over.require_same_lines(saved, ours, lines.batching, saved_key.plan)
    position = _position_in(state)
    if saved.batching == lines.batching:
        return position._replace(skipped=saved.skipped), saved.origin
    return carry_over.carry_over(saved, position, lines, sampler.seed, world_size)


def _position_in(state: Mapping[str, Any]) -> Position:
    earlier = state["earlier"]
    if not isinstance(earlier, list) or not all(
        isinstance(p, list) and len(p) == 2 for p in earlier
    ):
        raise ValueError(f"earlier must list pairs of a world size and steps, not {earlier!r:.80}")
    stages = [
        StepsAtWorldSize(_checked_world_size(size), integer("step", steps))
        for size, steps in [*earlier, (state["world_size"], state["step"])]
    ]
    taken = [stage for stage in stages if stage.steps]
    if "hosts" in state:
        taken = _on_hosts(taken, state["hosts"])
    order = migrate.checked_order(state.get("order"))
    listing = str(state["listing"]) if "listing" in state else None
    return Position(integer("epoch", state["epoch"]), taken, order, listing=listing)


def _on_hosts(taken: list[StepsAtWorldSize], hosts: object) -> list[StepsAtWorldSize]:
    if isinstance(hosts, list) and len(hosts) == len(taken):
        counts = (integer("hosts", count, minimum=1) for count in hosts)
        taken = [stage._replace(hosts=count) for stage, count in zip(taken, counts, strict=True)]
        if not any(stage.world_size % stage.hosts for stage in taken):
            return taken
    raise ValueError(f"hosts must list a divisor of each world size so far, not {hosts!r:.80}")


def _checked_world_size(value: object) -> int:
    return integer("world_size", value, minimum=1, maximum=MAX_WORLD_SIZE)


def _require_inside_epoch(
    sampler: Sampler, position: Position, origin: Origin | None, world_size: int
) -> None:
    if not position.taken:
        return
    native, static = sampler.native(position, origin, world_size), sampler.static
    if len(position.taken) == 1:
        ((size, steps, _),) = position.taken
        integer("step", steps, maximum=max(_core.steps_for(native, size, static) - 1, 0))
    else:  # making the epoch checks its stages
        with sampler.planning():
            _core.Epoch(native, sampler.seed, position.epoch, 0, 1, position.taken, static)


def _require_same_sharding(
    sampler: Sampler, position: Position, world_size: int, *, static: bool
) -> None:
    shared = any(stage.world_size > 1 for stage in position.taken)
    if static != sampler.static and shared and len(sampler.shapes(world_size)) > 1:
        raise ValueError(
            f"it was saved in mid-epoch with static={static}, under which ranks share out "
            "buckets in another way; change static between epochs"
        )
