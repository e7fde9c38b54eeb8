"""_core.pyi says what the extension has, member by member.

mypy's stubtest finds no signature in a pybind11 function. Here they are read from the docstrings.
"""

import ast
import inspect
import re
from pathlib import Path

import pytest

import batchloom as bl
from batchloom import _core

STUB = Path(bl.__file__).with_name("_core.pyi").read_text()
ADDED_TO_EVERY_CLASS = re.compile(
    r"__(doc|module|new|annotations|firstlineno|static_attributes)__|_?_pybind11\w+"
)
# How pybind11 spells a type, and how the stub does.
SPELLINGS = [
    (r"\b(\w+(\.|::))+(?=[A-Za-z_])", ""),
    (r"SupportsInt( \| SupportsIndex)?", "int"),
    (r"SupportsFloat( \| SupportsIndex)?", "float"),
    (r"Annotated\[ArrayLike, (\w+)\]", r"NDArray[\1]"),
    (r"\bndarray\b", "NDArray"),
]


def parsed(source):
    for theirs, ours in SPELLINGS:
        source = re.sub(theirs, ours, source)
    return ast.parse(source).body


def without_aliases(stub):
    for name, meaning in re.findall(r"^(_\w+) = (.*)$", stub, re.M):
        stub = re.sub(rf"(?<!\n)\b{name}\b", meaning, stub)
    return stub


def alternatives(node):
    if isinstance(node, ast.BinOp):
        return alternatives(node.left) + alternatives(node.right)
    return [node]


def split(node):
    """A type's name and its parameters."""
    if not isinstance(node, ast.Subscript):
        return ast.unparse(node), []
    inner = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
    name = ast.unparse(node.value)
    return split(inner[0]) if name == "Annotated" else (name, inner)


def fits(stated, bound):
    """Whether the stub's type is pybind11's, or a narrower one."""
    return all(
        any(fits_one(*split(ours), *split(theirs)) for theirs in alternatives(bound))
        for ours in alternatives(stated)
    )


def fits_one(name, parameters, bound_name, bound_parameters):
    if bound_name == "object" or (name, bound_name) == ("bytes", "str"):
        return True
    if name == "None" and hasattr(_core, bound_name):  # it does not say which are pointers
        return True
    if (name, bound_name) == ("tuple", "Sequence"):
        return all(fits(each, bound_parameters[0]) for each in parameters)
    if name != bound_name or not bound_parameters:
        return name == bound_name
    return len(parameters) == len(bound_parameters) and all(map(fits, parameters, bound_parameters))


def how_called(function):
    """The arguments without their types. pybind11 numbers those that take no keyword."""
    arguments = function.args
    names = ["_" for each in arguments.posonlyargs if each.arg != "self"]
    names += [re.sub(r"^arg\d+$", "_", each.arg) for each in arguments.args if each.arg != "self"]
    defaults = [each and ast.unparse(each) for each in arguments.defaults + arguments.kw_defaults]
    return names, bool(arguments.vararg), [each.arg for each in arguments.kwonlyargs], defaults


def types_of(function):
    arguments = function.args.posonlyargs + function.args.args + function.args.kwonlyargs
    return [each.annotation for each in arguments if each.arg != "self"] + [function.returns]


def signature(function):
    return parsed(f"def {function.__doc__.splitlines()[0]}: ...")[0]


def type_faults(pairs):
    for stated, bound in pairs:
        if not fits(stated, bound):
            yield f"has {ast.unparse(stated)} for {ast.unparse(bound)}"


def member_faults(node, member):
    is_attribute = isinstance(node, ast.AnnAssign)
    is_property = any(
        ast.unparse(each) == "property" for each in vars(node).get("decorator_list", [])
    )
    if isinstance(member, type):
        bases = [base.__name__ for base in member.__bases__ if base.__module__ == _core.__name__]
        if not isinstance(node, ast.ClassDef) or bases != list(map(ast.unparse, node.bases)):
            yield f"is a class with the bases {bases}"
    elif isinstance(member, property):
        if not (is_attribute if member.fset else is_property):
            yield "can be set" if member.fset else "is a read-only property"
        else:
            getter = parsed(f"def get{member.fget.__doc__.splitlines()[0]}: ...")[0]
            yield from type_faults(
                [(node.annotation if is_attribute else node.returns, getter.returns)]
            )
    elif not callable(member):
        kind = "None" if member is None else type(member).__name__
        if not is_attribute or kind not in map(ast.unparse, alternatives(node.annotation)):
            yield f"is a {kind}"
    elif not isinstance(node, ast.FunctionDef) or is_property:
        yield "is a function"
    elif not isinstance(member, type(object.__init__)):  # a slot of the C API has no signature
        bound = signature(member)
        if how_called(node) != how_called(bound):
            yield f"is {ast.unparse(bound)}"
        else:
            yield from type_faults(zip(types_of(node), types_of(bound), strict=True))


def members_of(owner):
    if inspect.ismodule(owner):
        return {name: value for name, value in vars(owner).items() if not name.startswith("_")}
    members = {n: getattr(owner, n) for n in vars(owner) if not ADDED_TO_EVERY_CLASS.fullmatch(n)}
    # A class without a constructor has one that only raises.
    if type(owner) is not type and isinstance(owner.__init__, type(object.__init__)):
        del members["__init__"]
    return members


def faults(body, owner=_core, prefix=""):
    stated = {
        node.target.id if isinstance(node, ast.AnnAssign) else node.name: node
        for node in body
        if isinstance(node, (ast.AnnAssign, ast.ClassDef, ast.FunctionDef))
    }
    members = members_of(owner)
    yield from (f"{prefix}{name} is not in the stub" for name in members.keys() - stated)
    yield from (f"{prefix}{name} is only in the stub" for name in stated.keys() - members)
    for name in stated.keys() & members:
        node, member = stated[name], members[name]
        yield from (f"{prefix}{name} {fault}" for fault in member_faults(node, member))
        if isinstance(node, ast.ClassDef) and isinstance(member, type):
            yield from faults(node.body, member, f"{name}.")


def faults_of(stub):
    return sorted(faults(parsed(without_aliases(stub))))


def test_the_stub_agrees_with_the_extension():
    assert faults_of(STUB) == []


@pytest.mark.parametrize(
    ("right", "wrong", "fault"),
    [
        ("def advance(", "def step_on(", "Cursor.advance is not in the stub"),
        ("def advance(", "def step_on(", "Cursor.step_on is only in the stub"),
        ("class Shuffled(Order)", "class Shuffled(Plan)", "Shuffled is a class with the bases"),
        ("use_all: bool", "all_of_them: bool", "ThreadPolicy.__init__ is def"),
        ("widens: bool = True", "widens: bool = False", "Buckets.__init__ is def"),
        ("position: int, /) -> int", "position: int) -> int", "Permutation.at is def"),
        ("position: int, /) -> int", "position: int, n: int, /) -> int", "Permutation.at is def"),
        ("position: int, /) -> int", "position: str, /) -> int", "Permutation.at has str for int"),
        ("weights: _Weights", "weights: _Counts", "WeightedDraws.__init__ has NDArray[int64]"),
        ("def share(self) -> float", "def share(self) -> int", "Progress.share has int for float"),
        ("@property\n    def steps(", "def steps(", "Epoch.steps is a read-only property"),
        ("    end: int", "    @property\n    def end(self) -> int: ...", "Cursor.end can be set"),
        ("simd: str", "simd: int", "simd is a str"),
    ],
)
def test_a_wrong_stub_is_noticed(right, wrong, fault):
    assert any(each.startswith(fault) for each in faults_of(STUB.replace(right, wrong, 1)))
