"""The dataset's own lists and dicts, which the code may read but not change, and named tuples."""

from collections import namedtuple
from collections.abc import Iterable
from operator import contains, getitem
from typing import Any

from batchloom.torch._recognise.getitem.refusal import Refusal
from batchloom.torch._recognise.getitem.sandbox.guards import MISSING
from batchloom.torch._recognise.getitem.sandbox.objects import bind, guarded_member
from batchloom.torch._recognise.getitem.sandbox.stand_in import StandIn, held, is_plain
from batchloom.torch._recognise.getitem.sandbox.trace import Trace
from batchloom.torch._recognise.getitem.sandbox.value import MOST_ITEMS, Method, Value

_FIELD = type(vars(namedtuple("_Probe", "field"))["field"])


class _Container(Value):
    def __init__(self, trace: Trace, real: Any) -> None:
        super().__init__(trace, type(real))
        self._real = real

    def __str__(self) -> str:
        return f"a Python {self.kind.__name__}"

    def has_attribute(self, name: str) -> bool:
        if self.kind.__dictoffset__:
            return super().has_attribute(name)
        return hasattr(self._real, name)

    def length(self) -> int:
        return int(self.trace.guards.equal(len, self._real))

    def truth(self) -> bool:
        return self.length() > 0

    def _require_few(self, count: int) -> None:
        if count > MOST_ITEMS:
            raise self.refusal(f"goes through more than {MOST_ITEMS} items of {{}}")


class StoredList(_Container):
    """A list of the dataset's, or a long tuple."""

    is_constant = True

    def item(self, key: Any) -> Any:
        positions = range(self.length())[key]
        if type(positions) is int:
            return self.trace.admit(self.trace.guards.same(getitem, self._real, positions))
        self._require_few(len(positions))
        return self.kind(map(self.item, positions))

    def items(self) -> Iterable[Any]:
        return list(self.item(slice(None)))

    def contains(self, item: Any) -> bool:
        return item in self.items()

    def example(self) -> Any:
        items = self.item(slice(None))
        if not all(map(is_plain, items)):
            raise self.refusal("passes {} of arrays or other objects to a function")
        return items


class StoredDict(_Container):
    def attribute(self, name: str) -> Any:
        """The views are plain dicts' own, over a copy that the code cannot otherwise reach."""
        if self.kind.__dictoffset__ and self.trace.guards.same(contains, vars(self._real), name):
            return super().attribute(name)
        if name == "get":
            return Method(self.trace, self._get)
        if name in ("keys", "values", "items"):
            return Method(self.trace, getattr(self.kind(self.pairs()), name))
        return super().attribute(name)

    def item(self, key: Any) -> Any:
        found = self._get(key, MISSING)
        if found is MISSING:
            raise KeyError(key)
        return found

    def items(self) -> Iterable[Any]:
        self._require_few(len(self._real))
        if not all(type(key) in (str, int) for key in self._real):
            raise self.refusal("goes through {} whose keys are not strings or integers")
        return list(self.trace.guards.equal(list, self._real))

    def pairs(self) -> list[tuple[Any, Any]]:
        return [(key, self.item(key)) for key in self.items()]

    def contains(self, item: Any) -> bool:
        return bool(self.trace.guards.same(contains, self._real, _plain_key(item)))

    def _get(self, key: Any, default: Any = None, /) -> Any:
        real = self.trace.guards.same(dict.get, self._real, _plain_key(key), MISSING)
        return default if real is MISSING else self.trace.admit(real)


class Record(Value):
    """A named tuple. The real class stays outside, since its methods are real code."""

    def __init__(self, trace: Trace, kind: Any, fields: tuple[Any, ...]) -> None:
        super().__init__(trace, kind)
        self.fields = fields
        for name in ("__getattribute__", "__getitem__", "__iter__", "__len__"):
            if trace.guards.attribute(kind, name) is not getattr(tuple, name):
                raise self.refusal(f"uses {{}}, which has its own {name}")

    def attribute(self, name: str) -> Any:
        member = guarded_member(self.trace, self.kind.__mro__, name)
        if type(member) is _FIELD:
            return member.__get__(self.fields)
        if member is MISSING or self.kind.__dictoffset__:
            return super().attribute(name)
        return bind(self.trace, member, StandIn(self), self.kind)

    def item(self, key: Any) -> Any:
        return self.fields[key]

    def length(self) -> int:
        return len(self.fields)

    def items(self) -> Iterable[Any]:
        return self.fields


def _plain_key(key: Any) -> Any:
    if type(key) is StandIn:
        raise held(key).refusal("uses {} as a key")
    if not is_plain(key):
        raise Refusal(f"uses a {type(key).__name__} as a key")
    return key
