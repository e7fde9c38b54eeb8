"""Going on from a state that was saved with another batch_size, num_batches or mix."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from batchloom import _core
from batchloom._sampler.position import Position, StepsAtWorldSize
from batchloom._util.checks import choice, flag, integer, naming, optional_integer
from batchloom.plans import SPREAD, Batching, Lines, Mixing, Origin, checked_weights


class StoredLines(NamedTuple):
    """What a state holds under "lines"."""

    fingerprint: str  # of all that decides the lines, apart from the batching
    batching: Batching
    origin: Origin | None
    skipped: int

    def encode(self) -> dict[str, Any]:
        mix, mixing = self.batching.mix, self.batching.mixing
        return {
            "fingerprint": self.fingerprint,
            **self.batching._asdict(),
            "mix": mix and list(mix),
            "mixing": mixing and list(mixing),
            "origin": self.origin and encode_origin(self.origin),
            "skipped": self.skipped,
        }

    @classmethod
    def decode(cls, stored: Any) -> "StoredLines":
        try:
            with naming("its lines are damaged"):
                return cls._checked(stored)
        except KeyError as error:
            raise ValueError(f"its lines lack {error}") from None

    @classmethod
    def _checked(cls, stored: Any) -> "StoredLines":
        batching = Batching(
            integer("batch_size", stored["batch_size"], minimum=1),
            integer("lines", stored["lines"]),
            flag("drop_last", stored["drop_last"]),
            None if stored["mix"] is None else checked_weights(stored["mix"], "mix").tolist(),
            None if stored["mixing"] is None else _decode_mixing(stored["mixing"]),
        )
        parts = 1 if batching.mix is None else len(batching.mix)
        origin = None if stored["origin"] is None else decode_origin(stored["origin"])
        if origin and (not batching.mixing or len(origin.turns) != parts):
            raise ValueError("origin must have a turn for each part of a mix")
        if origin and (
            origin.line > batching.lines or (parts > 1 and origin.first_pass is not None)
        ):
            raise ValueError("origin does not fit the plan")
        most = 0 if batching.mixing else max(batching.lines - 1, 0)
        skipped = integer("skipped", stored["skipped"], maximum=most)
        return cls(str(stored["fingerprint"]), batching, origin, skipped)


def encode_origin(origin: Origin) -> dict[str, Any]:
    return {**origin._asdict(), "turns": list(origin.turns), "mixing": list(origin.mixing)}


def decode_origin(stored: Mapping[str, Any]) -> Origin:
    return Origin(
        integer("epoch", stored["epoch"]),
        integer("line", stored["line"]),
        integer("drawn", stored["drawn"]),
        [integer("a turn", turn) for turn in stored["turns"]],
        optional_integer("first_pass", stored["first_pass"]),
        _decode_mixing(stored["mixing"]),
        choice("spread", stored["spread"], ["spaced", SPREAD]),
    )


def carry_over(
    saved: StoredLines, position: Position, ours: Lines, seed: int, world_size: int
) -> tuple[Position, Origin | None]:
    """Where our plan has the first line that the saved run did not deliver.

    The epoch keeps its number, and as nearly as may be the count of the lines that it has had.
    """
    old, new = saved.batching, ours.batching
    epoch, line = position.epoch, saved.skipped + _lines_taken(saved, position)
    if new.mixing is None:
        if line > new.lines:
            raise ValueError(f"it stands at line {line:,}, but an epoch has {new.lines:,}")
        if line % new.batch_size == 0:
            return _after(epoch, line // new.batch_size, new, world_size), None
        if new.lines - line < (new.batch_size if new.drop_last else 1):
            return Position(epoch + 1), None
        return Position(epoch, skipped=line), None

    if old.mixing is None:
        drawn, turns = line, [line]
        first_pass: int | None = epoch
        mixing, spread = new.mixing, SPREAD
    else:
        drawn, turns = old.blend(saved.origin, shuffle=ours.shuffle).before(seed, epoch, line)
        kept = saved.origin
        applies = kept is not None and (epoch, line) >= (kept.epoch, kept.line)
        first_pass = kept.first_pass if kept and applies else None
        mixing, spread = (kept.mixing, kept.spread) if kept else (old.mixing, SPREAD)
    start = _after(epoch, line // new.batch_size, new, world_size)
    line = line - line % new.batch_size if start.taken else 0
    return start, Origin(start.epoch, line, drawn, turns, first_pass, mixing, spread)


def _decode_mixing(stored: Any) -> Mixing:
    size, hand = stored
    return Mixing(integer("mixing", size, minimum=1), integer("mixing", hand, minimum=1))


def require_same_lines(saved: StoredLines, fingerprint: str, new: Batching, plan: str) -> None:
    """Refuses a change that no run can carry over. `plan` is the one that was saved."""
    old = saved.batching
    if old.mix is None and new.mix is not None:
        raise ValueError(
            "it was saved without mix, so its parts have no places of their own to go on from; "
            "leave mix out, or give it from the start of the run"
        )
    if old.mix is not None and len(old.mix) != len(new.mix or ()):
        raise ValueError(f"it was saved with a mix of {len(old.mix):,} parts; give mix as many")
    if old.mixing and not new.mixing:
        raise ValueError("it was saved with num_batches, whose epochs run on; give num_batches")
    if saved.fingerprint != fingerprint:
        raise ValueError(
            "only batch_size, num_batches and mix may change, but its data or another setting "
            f"differs too; its plan was {plan}"
        )


def _lines_taken(saved: StoredLines, position: Position) -> int:
    """The lines in the steps that were taken. It asks an epoch, since ranks split batches."""
    if not position.taken:
        return 0
    batch_size, lines, drop_last, _, _ = saved.batching
    numbers = _core.FixedBatches(_core.Sequential(lines - saved.skipped), batch_size, drop_last)
    return _core.Epoch(numbers, 0, 0, 0, 1, position.taken).rows(0, 0)[0][0]


def _after(epoch: int, batches: int, new: Batching, world_size: int) -> Position:
    """The position after so many whole batches, over all ranks."""
    total = new.lines // new.batch_size if new.drop_last else -(-new.lines // new.batch_size)
    if batches == 0:
        return Position(epoch)
    if batches >= total:
        return Position(epoch + 1)
    # Near the end, ranks split batches, and a step is no longer a whole one for each.
    if batches % world_size or total - batches < 2 * world_size:
        return Position(epoch, [StepsAtWorldSize(1, batches)])
    return Position(epoch, [StepsAtWorldSize(world_size, batches // world_size)])
