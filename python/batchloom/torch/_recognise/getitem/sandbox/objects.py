"""Instances, classes and modules. Attributes are looked up as Python does, but run no real code."""

from collections.abc import Callable
from enum import EnumMeta
from operator import eq, ne
from types import FunctionType, MappingProxyType, MemberDescriptorType, ModuleType, SimpleNamespace
from typing import Any

from batchloom.torch._recognise.getitem.refusal import Refusal
from batchloom.torch._recognise.getitem.sandbox.functions import Bound, Routine
from batchloom.torch._recognise.getitem.sandbox.guards import MISSING
from batchloom.torch._recognise.getitem.sandbox.stand_in import StandIn, held, is_plain, shown
from batchloom.torch._recognise.getitem.sandbox.trace import Trace
from batchloom.torch._recognise.getitem.sandbox.value import Operator, Value

_PLAIN_LOOKUPS = (object.__getattribute__, SimpleNamespace.__getattribute__)


def class_member(classes: tuple[type, ...], name: str) -> Any:
    """A member as it is stored in the first of the classes that has it, or MISSING."""
    return next((vars(each)[name] for each in classes if name in vars(each)), MISSING)


def guarded_member(trace: Trace, classes: tuple[type, ...], name: str) -> Any:
    for each in classes:
        if each is object:  # which cannot change
            return vars(object).get(name, MISSING)
        if (
            member := trace.guards.same(MappingProxyType.get, vars(each), name, MISSING)
        ) is not MISSING:
            return member
    return MISSING


def bind(trace: Trace, member: Any, instance: Any, owner: type) -> Any:
    """What a class's member gives when it is read through `instance`, or through None."""
    kind = type(member)
    if kind is FunctionType and instance is not None:
        return Bound(trace, member, instance)
    if kind is property and instance is not None:
        return trace.admit(member.fget)(instance)
    if kind is classmethod and type(member.__func__) is FunctionType:
        return Bound(trace, member.__func__, trace.admit(owner))
    if kind is staticmethod:
        return trace.admit(member.__func__)
    if kind is FunctionType or not hasattr(kind, "__get__"):
        return trace.admit(member)
    raise Refusal(f"reads an attribute through a {kind.__name__}", "store its value in __init__")


class Instance(Value):
    """An object of any class that no rule knows. Its Python methods run in the sandbox."""

    def __init__(self, trace: Trace, real: Any) -> None:
        super().__init__(trace, trace.guards.same(type, real))
        self.real = real

    def is_instance(self, test: Callable[[type], bool]) -> bool:
        if class_member(self.kind.__mro__, "__class__") is not vars(object)["__class__"]:
            raise self.refusal("asks for the class of {}, which hides it")
        return test(self.kind)

    def attribute(self, name: str) -> Any:
        found = self._find(name)
        if found is MISSING:
            raise AttributeError(f"{self.kind.__name__!r} object has no attribute {name!r}")
        return found

    def has_attribute(self, name: str) -> bool:
        return self._find(name) is not MISSING

    def call(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        return self._special("__call__", "calls {}")(*arguments, **keywords)

    def item(self, key: Any) -> Any:
        return self._special("__getitem__", "indexes {}")(key)

    def length(self) -> int:
        length = self._special("__len__", "takes the length of {}")()
        length = held(length).integer() if type(length) is StandIn else length
        if type(length) is not int or length < 0:
            raise self.refusal("gets no valid length from {}")
        return length

    def truth(self) -> bool:
        if self.trace.guards.attribute(self.kind, "__bool__") is not MISSING:
            raise self.refusal("branches on {}")
        return self.trace.guards.attribute(self.kind, "__len__") is MISSING or self.length() > 0

    def operate(self, operator: Operator, left: Any, right: Any) -> Any:
        """Objects that compare by identity, such as the members of an Enum."""
        pair = [held(left), held(right)]
        if operator in (eq, ne) and all(map(self._compares_by_identity, pair)):
            return operator(*(each.real if isinstance(each, Instance) else each for each in pair))
        return NotImplemented

    def _compares_by_identity(self, other: Any) -> bool:
        return is_plain(other) or (
            isinstance(other, Instance)
            and all(
                self.trace.guards.attribute(other.kind, name) is getattr(object, name)
                for name in ("__eq__", "__ne__")
            )
        )

    def _special(self, name: str, operation: str) -> Any:
        member = class_member(self.kind.__mro__, name)
        if type(member) is not FunctionType or getattr(self.kind, name) is not member:
            raise self.refusal(operation)
        return StandIn(Bound(self.trace, self.trace.guards.attribute(self.kind, name), shown(self)))

    def _find(self, name: str) -> Any:
        trace, real, classes = self.trace, self.real, self.kind.__mro__
        if class_member(classes, "__getattribute__") not in _PLAIN_LOOKUPS:
            raise self.refusal(f"reads .{name} of {{}}, which has its own __getattribute__")
        member = class_member(classes, name)
        stored = vars(real) if self.kind.__dictoffset__ else {}
        overrides = hasattr(type(member), "__set__") or hasattr(type(member), "__delete__")
        if name in stored and not overrides:
            return trace.admit(trace.guards.attribute(real, name))
        if member is MISSING or type(member) is MemberDescriptorType:
            absent = member is MISSING or not _is_filled(member, real)
            if absent and class_member(classes, "__getattr__") is not MISSING:
                raise self.refusal(f"reads .{name} of {{}} through __getattr__")
            found = trace.guards.attribute(real, name)
            return found if found is MISSING else trace.admit(found)
        if type(member) is FunctionType:
            trace.guards.equal(getattr, real, name)
        else:
            guarded_member(trace, classes, name)
            if self.kind.__dictoffset__ and not overrides:
                trace.guards.same(dict.__contains__, trace.guards.attribute(real, "__dict__"), name)
        return bind(trace, member, StandIn(self), self.kind)


class Super(Value):
    """What `super()` gives."""

    def __init__(self, trace: Trace, start: type, instance: Instance) -> None:
        super().__init__(trace, super)
        classes = trace.guards.attribute(instance.kind, "__mro__")
        self._classes, self._instance = classes[classes.index(start) + 1 :], instance

    def attribute(self, name: str) -> Any:
        member = guarded_member(self.trace, self._classes, name)
        if member is MISSING:
            raise AttributeError(f"'super' object has no attribute {name!r}")
        return bind(self.trace, member, StandIn(self._instance), self._instance.kind)


class Class(Routine):
    """A class, which can be called only by a rule, or to make a named tuple."""

    is_constant = True

    def example(self) -> Any:
        if self.trace.rule_for(self.real) is None:  # such as `float`, for a dtype
            raise self.refusal("passes {} to a function")
        return self.real

    def truth(self) -> bool:
        raise self.refusal("branches on {}")

    def attribute(self, name: str) -> Any:
        if self.kind is EnumMeta and name in self.real.__members__:  # which cannot be replaced
            return self.trace.admit(self.real[name])
        member = guarded_member(self.trace, self.real.__mro__, name)
        if member is MISSING or hasattr(type(class_member(self.kind.__mro__, name)), "__set__"):
            raise self.refusal(f"uses .{name} of {{}}")
        if class_member(self.kind.__mro__, "__getattribute__") is not type.__getattribute__:
            raise self.refusal(f"reads .{name} of {{}}, which has its own __getattribute__")
        return bind(self.trace, member, None, self.real)

    def call(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        real = self.real
        if self.kind is type and issubclass(real, tuple) and real.__init__ is object.__init__:
            new = self.trace.guards.attribute(real, "__new__")
            if type(new) is FunctionType:
                return self.trace.admit(new)(StandIn(self), *arguments, **keywords)
        return super().call(arguments, keywords)

    def operate(self, operator: Operator, left: Any, right: Any) -> Any:
        pair = [held(left), held(right)]
        if operator in (eq, ne) and all(
            isinstance(each, Class) and class_member(each.kind.__mro__, "__eq__") is object.__eq__
            for each in pair
        ):
            return operator(pair[0].real, pair[1].real)
        return NotImplemented


class Module(Value):
    def __init__(self, trace: Trace, real: ModuleType) -> None:
        super().__init__(trace, ModuleType)
        self._real = real

    def attribute(self, name: str) -> Any:
        """Never through the module's `__getattr__`, which may import."""
        real = self.trace.guards.same(dict.get, vars(self._real), name, MISSING)
        if real is MISSING:
            raise Refusal(f"uses {self._real.__name__}.{name}")
        return self.trace.admit(real)


def _is_filled(slot: Any, real: object) -> bool:
    try:
        slot.__get__(real)
    except AttributeError:
        return False
    return True
