"""Python's own objects and built-in functions."""

import abc
import math
import sys
from collections import OrderedDict
from functools import partial
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

from batchloom.torch._recognise.getitem.rules import operations
from batchloom.torch._recognise.getitem.sandbox.constant import of_constants
from batchloom.torch._recognise.getitem.sandbox.containers import Record, StoredDict, StoredList
from batchloom.torch._recognise.getitem.sandbox.functions import Globals, Routine
from batchloom.torch._recognise.getitem.sandbox.index import Index
from batchloom.torch._recognise.getitem.sandbox.library import Call, Library
from batchloom.torch._recognise.getitem.sandbox.objects import (
    Class,
    Instance,
    Module,
    Super,
    class_member,
)
from batchloom.torch._recognise.getitem.sandbox.opcodes import is_internal
from batchloom.torch._recognise.getitem.sandbox.stand_in import held
from batchloom.torch._recognise.getitem.sandbox.trace import Trace
from batchloom.torch._recognise.getitem.sandbox.value import Value

# They reach their arguments only through the special methods that stand-ins have.
_TRANSPARENT = (
    *(abs, all, any, bool, dict, enumerate, len, list, map, max, min, OrderedDict, range),
    *(reversed, round, slice, sorted, sum, tuple, zip),
)


def _value_for(trace: Trace, real: Any) -> Value:
    kind = type(real)
    if kind in (list, tuple):
        return StoredList(trace, real)
    if kind in (dict, OrderedDict):
        return StoredDict(trace, real)
    if issubclass(kind, tuple) and hasattr(kind, "_fields"):
        return Record(trace, kind, tuple(map(trace.admit, tuple.__iter__(real))))
    if issubclass(kind, type):
        return Class(trace, real)
    if issubclass(kind, ModuleType) and kind.__getattribute__ is ModuleType.__getattribute__:
        return Module(trace, real)
    if kind in (FunctionType, BuiltinFunctionType, MethodType, partial) or trace.rule_for(real):
        return Routine(trace, real)
    return Instance(trace, real)


def _transparent(call: Call) -> Any:
    return call.function(*call.arguments, **call.keywords)


def _number(call: Call) -> Any:
    call.allow(arguments=1)
    value = held(call.arguments[0]) if call.arguments else None
    if call.function is int and isinstance(value, Index):
        return value.as_int()
    return operations.convert(call)


def _isinstance(call: Call) -> bool:
    call.allow()
    thing, classes = call.arguments
    value, test = held(thing), partial(_is_subclass, call, classes=classes)
    return value.is_instance(test) if isinstance(value, Value) else test(type(value))


def _is_subclass(call: Call, kind: type, classes: Any) -> bool:
    if type(classes) is tuple:
        return any(_is_subclass(call, kind, each) for each in classes)
    wanted = held(classes)
    if isinstance(wanted, Class):
        checker = class_member(wanted.kind.__mro__, "__instancecheck__")
        if checker is vars(type)["__instancecheck__"]:
            return any(each is wanted.real for each in kind.__mro__)
        if checker is abc.ABCMeta.__instancecheck__:
            call.trace.guards.equal(abc.get_cache_token)  # which counts calls of `register`
            return issubclass(kind, wanted.real)
    raise call.refusal("with something other than plain classes")


def _type(call: Call) -> Any:
    call.allow()
    (value,) = map(held, call.arguments)
    return call.trace.admit(value.exact_type() if isinstance(value, Value) else type(value))


def _hasattr(call: Call) -> bool:
    call.allow()
    value, name = map(held, call.arguments)
    if type(name) is not str:
        raise call.refusal("with a name that is no string")
    return value.has_attribute(name) if isinstance(value, Value) else hasattr(value, name)


def _getattr(call: Call) -> Any:
    call.allow(arguments=3)
    thing, name, *default = call.arguments
    if type(name) is not str or is_internal(name):
        raise call.refusal("with a name that is special, or no string")
    if default and not _hasattr(call._replace(arguments=(thing, name))):
        return default[0]
    return getattr(thing, name)


def _callable(call: Call) -> bool:
    call.allow()
    (value,) = map(held, call.arguments)
    if isinstance(value, Instance):
        call.trace.guards.same(callable, value.real)
    if isinstance(value, Value):
        return value.is_instance(lambda kind: any("__call__" in vars(c) for c in kind.__mro__))
    return callable(value)


def _super(call: Call) -> Any:
    call.allow()
    arguments = call.arguments
    if not arguments:  # then it takes them from the frame that calls it
        frame: Any = sys._getframe()
        while type(frame.f_globals) is not Globals:
            frame = frame.f_back
        arguments = (frame.f_locals["__class__"], frame.f_locals[frame.f_code.co_varnames[0]])
    start, instance = map(held, arguments)
    if not (isinstance(start, Class) and isinstance(instance, Instance)):
        raise call.refusal("outside a plain method")
    return Super(call.trace, start.real, instance)


def _new_tuple(call: Call) -> Any:
    """What the `__new__` of a named tuple ends in."""
    call.allow()
    kind, fields = held(call.arguments[0]), tuple(*call.arguments[1:])
    if not isinstance(kind, Class) or len(fields) != len(getattr(kind.real, "_fields", ())):
        raise call.refusal("for something other than a named tuple")
    return Record(call.trace, kind.real, fields)


PYTHON = Library(
    _value_for,
    [
        *((function, _transparent) for function in _TRANSPARENT),
        *((function, of_constants) for function in (divmod, math.ceil, math.floor, str)),
        (callable, _callable),
        (float, _number),
        (getattr, _getattr),
        (hasattr, _hasattr),
        (int, _number),
        (isinstance, _isinstance),
        (super, _super),
        (tuple.__new__, _new_tuple),
        (type, _type),
    ],
    index_types=(int,),
)
