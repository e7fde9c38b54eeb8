from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

from batchloom.torch._recognise.getitem.refusal import Refusal
from batchloom.torch._recognise.getitem.sandbox.guards import Guards
from batchloom.torch._recognise.getitem.sandbox.stand_in import example_of, is_plain, shown
from batchloom.torch._recognise.getitem.sandbox.value import MOST_ITEMS, Value
from batchloom.torch._recognise.getitem.tree.nodes import Expression

_MOST_STEPS = 5000


class Call(NamedTuple):
    """A call of a real function that has a rule. For a method, the first argument is its owner."""

    trace: "Trace"
    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    keywords: dict[str, Any]

    def run(self) -> Any:
        """The real result at index 0."""
        keywords = {name: example_of(each) for name, each in self.keywords.items()}
        return self.function(*example_of(self.arguments), **keywords)

    def refusal(self, detail: str) -> Refusal:
        return Refusal(f"calls {self.function.__name__}() {detail}")

    def allow(self, *keywords: str, arguments: int | None = None) -> None:
        """Refuses other keywords, and more positional arguments."""
        for name in self.keywords:
            if name not in keywords:
                raise self.refusal(f"with {name}=")
        if arguments is not None and len(self.arguments) > arguments:
            raise self.refusal(f"with {len(self.arguments)} positional arguments")

    def argument(self, position: int, name: str, default: object) -> Any:
        given = self.arguments[position : position + 1]
        return example_of(given[0] if given else self.keywords.get(name, default))


Rule = Callable[[Call], Any]


class Library(NamedTuple):
    """What the sandbox knows of one library."""

    value_for: Callable[["Trace", Any], Value | None]  # None for another library's object
    functions: Sequence[tuple[object, Rule]] = ()
    methods: Mapping[tuple[type, ...], Mapping[str, Rule]] = {}  # by the types that have them
    index_types: tuple[type, ...] = ()  # that a sampler may give
    check_settings: Callable[["Trace"], None] = lambda trace: None  # those of the whole process


class Trace:
    """The state of one attempt."""

    def __init__(
        self, libraries: Sequence[Library], array: Callable[["Trace", Any, Expression], Value]
    ) -> None:
        self.array = partial(array, self)  # from an example and an expression
        self.guards = Guards()
        self.rows = 0  # the proof is for the indices below it
        self.index_types = {kind for each in libraries for kind in each.index_types}
        self.checks: list[Expression] = []  # of the data's values, without which it is unsound
        self.refused: Refusal | None = None
        self._libraries = libraries
        self._rules = {id(real): rule for each in libraries for real, rule in each.functions}
        self._admitted: dict[int, tuple[object, Any]] = {}
        self._steps = 0

    def admit(self, real: Any) -> Any:
        """A real object, as the sandbox may have it. The caller has guarded where it came from."""
        if is_plain(real):
            return real
        if type(real) is tuple and len(real) <= MOST_ITEMS:
            return tuple(map(self.admit, real))
        if type(real) is slice:
            return slice(*map(self.admit, (real.start, real.stop, real.step)))
        if id(real) not in self._admitted:  # one stand-in each, as `in` tries identity first
            values = (library.value_for(self, real) for library in self._libraries)
            self._admitted[id(real)] = (
                real,
                shown(next(each for each in values if each is not None)),
            )
        return self._admitted[id(real)][1]

    def close(self) -> None:
        """Values refer back to the trace, which would keep the data until the collector runs."""
        vars(self).clear()

    def rule_for(self, function: object) -> Rule | None:
        return self._rules.get(id(function))

    def method_rule(self, kind: type, name: str) -> Rule | None:
        tables = (item for library in self._libraries for item in library.methods.items())
        return next((rules.get(name) for kinds, rules in tables if issubclass(kind, kinds)), None)

    @contextmanager
    def step(self) -> Iterator[None]:
        """Remembers a refusal, in case C code on the way out drops it."""
        try:
            self._steps += 1
            if self._steps > _MOST_STEPS:
                raise Refusal(f"takes more than {_MOST_STEPS} steps")
            yield
        except Refusal as refusal:
            self.refused = refusal
            raise
