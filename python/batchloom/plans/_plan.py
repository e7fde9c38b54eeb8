import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from batchloom import _core
from batchloom._schema.fields import Kernel
from batchloom._schema.sizes import DataSizes
from batchloom._stored import migrate
from batchloom.plans._lines import Lines
from batchloom.plans._pickling import pack_arguments, unpack_arguments


class ListedEpoch(NamedTuple):
    """One epoch's batches, as the user's code has listed them."""

    native: _core.Plan
    digest: str


class BoundPlan(NamedTuple):
    """A plan fitted to the sizes of one data set."""

    native: _core.Plan
    # What it read besides rows and sizes. It goes into the fingerprint.
    inputs: tuple[object, ...] = ()
    generated: tuple[Kernel, ...] = ()  # keys that it adds to each batch
    truncated: int = 0  # sequences
    split: int = 0
    buckets: Sequence[tuple[float, int, int]] = ()  # each one's boundary, rows and batches
    # If buckets are drawn, and so vary by epoch, the boundary of each shape class in their place.
    drawn_boundaries: Sequence[float] = ()
    parts: Sequence[tuple[int, int]] = ()  # each one's rows, and the entries in a pass over it
    passes_count_frames: bool = False  # whether those are frames instead
    budgets: Sequence[tuple[tuple[str, str], int]] = ()  # for a batch, on a column's axis
    # Makes `native` again with other options of its C++ class, as a stored state may need.
    remake: Callable[..., _core.Plan] | None = None
    # If Python lists each epoch, what does so. `native` then serves only for counts and shapes.
    listing: Callable[[int], ListedEpoch] | None = None
    files: _core.FileGuard | None = None  # of the mapped offsets that it reads in place
    lines: Lines | None = None  # if a run can go on with other batches of the same lines
    outline: _core.Plan | None = None  # for a report: like `native`, but it fetches no lengths


class Traits(NamedTuple):
    """What other packages may know of a plan without knowing its class."""

    whole_rows: bool = True  # whether a list of rows is all there is to a batch
    needs_lengths: bool = False
    batch_size: int | None = None  # in rows, if only an epoch's last batch may have fewer
    packed: bool = False  # whether a line holds several entries
    weighs_parts: bool = False
    weighs_rows: bool = False
    repeats_rows: bool = False  # whether an epoch may hold a row twice, although it weighs nothing
    # Whether it reads offsets in place, so that nobody should list the lengths on its behalf. Its
    # entries then all have windows, and its `inputs` stand for the lengths.
    reads_offsets: bool = False
    carries_over: bool = False  # whether it is bound with `lines`
    # The world size from which planning each epoch takes time for every row, if it ever does.
    slow_epochs_from: int | None = None
    # Why it cannot resume after a change of world size that changes `across_ranks`.
    tied_to_ranks: str | None = None
    by_shard: bool = False  # whether its batches depend on the hosts; `inputs` then has all sizes
    lacks_shapes: str | None = None  # why it has no bound on the shapes of its batches


class Plan(ABC):
    """Immutable settings, which any number of loaders may share.

    A direct subclass keeps each argument of its constructor in an attribute of the same name. Its
    own subclasses, which users write, may have any constructor.
    """

    @abstractmethod
    def _bind(self, data_sizes: DataSizes) -> BoundPlan: ...

    def _bind_seeded(self, data_sizes: DataSizes, seed: int) -> BoundPlan:
        """The hook for a plan that needs the seed already to count its steps."""
        return self._bind(data_sizes)

    def _traits(self) -> Traits:
        return Traits(batch_size=getattr(self, "batch_size", None))

    def _limits(self, data_sizes: DataSizes) -> dict[str, int]:
        """By ragged column, the most frames of a row that it takes whole, if it has a limit."""
        return {}

    def _across(self, world_size: int) -> "Plan":
        """The plan of all ranks together, where that is not this one."""
        return self

    def _settings(self) -> dict[str, object]:
        """The arguments that are not at their default, so a new option changes no fingerprint."""
        for kind in type(self).__mro__:
            defaults = _defaults(kind)
            described = all(_is_setting(getattr(self, name, ...)) for name in defaults)
            if described or Plan in kind.__bases__:
                break
        values = {name: getattr(self, name) for name in defaults}
        return {
            name: value
            for name, value in values.items()
            if isinstance(value, np.ndarray) or value != defaults[name]
        }

    def _identity(self) -> dict[str, object]:
        """The settings that go into a state's fingerprint."""
        return self._settings()

    def _built_in(self) -> type["Plan"]:
        """This plan's class, or the one of ours that it derives from."""
        return next(kind for kind in type(self).__mro__ if Plan in kind.__bases__)

    def __getstate__(self) -> dict[str, Any]:
        _, arguments = arguments_of(self)
        return pack_arguments(self, arguments, arguments)

    def __setstate__(self, state: dict[str, Any]) -> None:
        kind = self._built_in()
        arguments = unpack_arguments(self, state, _defaults(kind))
        kind.__init__(self, **migrate.plan_arguments(kind.__name__, arguments))

    def __setattr__(self, name: str, value: object) -> None:
        if name in self.__dict__:
            raise AttributeError(f"a plan cannot be changed; make a new one with another {name}")
        super().__setattr__(name, value)

    def __repr__(self) -> str:
        arguments = (f"{name}={_brief(value)}" for name, value in self._settings().items())
        return f"{type(self).__name__}({', '.join(arguments)})"


def checked_plan(plan: object) -> Plan:
    if not isinstance(plan, Plan):
        raise TypeError(f"plan must be a plan such as Shuffled(32), not {plan!r:.60}")
    return plan


def bind(plan: Plan, data_sizes: DataSizes, seed: int = 0) -> BoundPlan:
    return plan._bind_seeded(data_sizes, seed)


def traits_of(plan: Plan) -> Traits:
    return plan._traits()


def limits_of(plan: Plan, data_sizes: DataSizes) -> dict[str, int]:
    return plan._limits(data_sizes)


def across_ranks(plan: Plan, world_size: int) -> Plan:
    return plan._across(world_size)


def identity_of(plan: Plan) -> dict[str, object]:
    return plan._identity()


def arguments_of(plan: Plan) -> tuple[type[Plan], dict[str, Any]]:
    """The class of ours that a plan is or derives from, and the arguments that make it again."""
    kind = plan._built_in()
    return kind, {name: getattr(plan, name) for name in _defaults(kind)}


def batching_plan(plan: Plan) -> Plan:
    """The plan inside a `ByShard`, or else the plan itself."""
    inner: Plan = arguments_of(plan)[1].get("plan", plan)
    return inner


def with_arguments(plan: Plan, **changes: Any) -> Plan:
    """A plan like this one, whose `batching_plan` has these arguments."""
    kind, given = arguments_of(plan)
    if "plan" in given:
        changes = {"plan": with_arguments(given["plan"], **changes)}
    return kind(**{**given, **changes})


@lru_cache  # each `state_dict` asks, and reading a signature is slow
def _defaults(kind: type) -> dict[str, object]:
    return {name: each.default for name, each in inspect.signature(kind).parameters.items()}


def _is_setting(value: object) -> bool:
    """Whether a fingerprint can be made of this value."""
    if isinstance(value, (list, tuple, dict)):
        return all(map(_is_setting, value.values() if isinstance(value, dict) else value))
    return value is None or isinstance(value, (int, float, str)) or hasattr(value, "dtype")


def _brief(value: object) -> str:
    if isinstance(value, np.ndarray):
        return repr(value.tolist()) if value.size <= 8 else f"<{value.size:,} values>"
    if callable(value) and not isinstance(value, Plan):  # without its address, which varies
        return str(getattr(value, "__name__", type(value).__name__))
    return repr(value)
