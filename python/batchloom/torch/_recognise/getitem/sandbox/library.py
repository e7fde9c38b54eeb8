"""What the sandbox knows of real objects: the libraries' rules, and the trace that applies them."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from batchloom.torch._recognise.getitem.refusal import Refusal
from batchloom.torch._recognise.getitem.sandbox.stand_in import example_of, is_plain, shown
from batchloom.torch._recognise.getitem.sandbox.trace import Trace
from batchloom.torch._recognise.getitem.sandbox.value import MOST_ITEMS, Value
from batchloom.torch._recognise.getitem.tree.nodes import Expression


class Call(NamedTuple):
    """A call of a real function that has a rule. For a method, the first argument is its owner."""

    trace: Trace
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

    value_for: Callable[[Trace, Any], Value | None]  # None for another library's object
    functions: Sequence[tuple[object, Rule]] = ()
    methods: Mapping[tuple[type, ...], Mapping[str, Rule]] = {}  # by the types that have them
    index_types: tuple[type, ...] = ()  # that a sampler may give
    check_settings: Callable[[Trace], None] = lambda trace: None  # those of the whole process


class LibraryTrace(Trace):
    """A trace that admits the objects and functions of these libraries."""

    def __init__(
        self, libraries: Sequence[Library], array: Callable[[Trace, Any, Expression], Value]
    ) -> None:
        super().__init__({kind for each in libraries for kind in each.index_types})
        self.array = partial(array, self)
        self._libraries = libraries
        self._rules = {id(real): rule for each in libraries for real, rule in each.functions}
        self._admitted: dict[int, tuple[object, Any]] = {}

    def admit(self, real: Any) -> Any:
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

    def rule_for(self, function: object) -> Rule | None:
        return self._rules.get(id(function))

    def method_rule(self, kind: type, name: str) -> Rule | None:
        tables = (item for library in self._libraries for item in library.methods.items())
        return next((rules.get(name) for kinds, rules in tables if issubclass(kind, kinds)), None)
