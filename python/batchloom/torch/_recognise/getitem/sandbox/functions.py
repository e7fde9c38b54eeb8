"""Python functions, whose code runs in the sandbox too."""

from functools import partial
from types import CellType, FunctionType, MethodType
from typing import Any

from batchloom.torch._recognise.getitem.refusal import Refusal
from batchloom.torch._recognise.getitem.sandbox.guards import MISSING
from batchloom.torch._recognise.getitem.sandbox.library import Call
from batchloom.torch._recognise.getitem.sandbox.opcodes import check_code
from batchloom.torch._recognise.getitem.sandbox.stand_in import held
from batchloom.torch._recognise.getitem.sandbox.trace import Trace
from batchloom.torch._recognise.getitem.sandbox.value import Value

# Their Python functions would only be refused further in, under a name that the user never wrote.
_LIBRARIES = ("copy", "numpy", "pandas", "PIL", "random", "torch")


class Globals(dict[str, Any]):
    """Admits each global when it is read. It also marks the sandbox's frames."""

    def __init__(self, trace: Trace, function: Any) -> None:
        super().__init__(__builtins__={})
        self._trace, self._scopes = trace, (function.__globals__, function.__builtins__)

    def __getitem__(self, name: str) -> Any:
        for scope in self._scopes:
            if type(scope) is not dict:
                raise Refusal("has globals that are no plain dict", "define it in a module")
            real = self._trace.guards.same(dict.get, scope, name, MISSING)
            if real is not MISSING:
                return self._trace.admit(real)
        raise NameError(f"name {name!r} is not defined")


class Routine(Value):
    """A function, with a rule or without."""

    def __init__(self, trace: Trace, real: Any) -> None:
        super().__init__(trace, type(real))
        self.real = real

    def __str__(self) -> str:
        return f"{getattr(self.real, '__name__', self.kind.__name__)}()"

    def truth(self) -> bool:
        return True

    def call(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        real, trace = self.real, self.trace
        if rule := trace.rule_for(real):
            if self.kind is FunctionType:
                trace.guards.attribute(real, "__code__")
            return rule(Call(trace, real, arguments, keywords))
        if self.kind is MethodType:
            return trace.admit(real.__func__)(trace.admit(real.__self__), *arguments, **keywords)
        if self.kind is partial:
            first = trace.admit(trace.guards.attribute(real, "args"))
            preset = _admitted(trace, trace.guards.attribute(real, "keywords"))
            function = trace.admit(trace.guards.attribute(real, "func"))
            return function(*first, *arguments, **{**preset, **keywords})
        if self.kind is not FunctionType or _is_of_a_library(real):
            raise self.refusal("calls {}")
        return _in_sandbox(trace, real, len(arguments))(*arguments, **keywords)


class Bound(Value):
    """A function, and the first argument that an attribute lookup gave it."""

    def __init__(self, trace: Trace, function: FunctionType, first: Any) -> None:
        super().__init__(trace, MethodType)
        self._function, self._first = Routine(trace, function), first

    def truth(self) -> bool:
        return True

    def call(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        return self._function.call((self._first, *arguments), keywords)


def _is_of_a_library(function: FunctionType) -> bool:
    module = str(function.__module__)
    return module.partition(".")[0] in _LIBRARIES and not module.startswith("torch.utils.data")


def _admitted(trace: Trace, keywords: dict[str, Any]) -> dict[str, Any]:
    return dict(held(trace.admit(keywords)).pairs())


def _in_sandbox(trace: Trace, function: FunctionType, positional: int) -> FunctionType:
    guards = trace.guards
    code = guards.attribute(function, "__code__")
    check_code(code)
    cells = tuple(
        CellType(trace.admit(guards.same(getattr, cell, "cell_contents")))
        for cell in function.__closure__ or ()
    )
    # A copy of the code, as the interpreter tunes code to the types that it meets.
    copy = FunctionType(code.replace(), Globals(trace, function), closure=cells)
    if positional < code.co_argcount:
        copy.__defaults__ = trace.admit(guards.attribute(function, "__defaults__"))
    if code.co_kwonlyargcount and (defaults := guards.attribute(function, "__kwdefaults__")):
        copy.__kwdefaults__ = _admitted(trace, defaults)
    return copy
