"""The modules that the pickles of 0.1 name, and that have since moved.

Internal objects come back as plain holders, which the `__setstate__` of a public class reads.
"""

import sys
from collections.abc import Callable
from importlib import import_module
from types import ModuleType
from typing import Any

from batchloom._arrays.memmap import map_again

_OBJECT, _TUPLE = f"{__name__}:OldObject", f"{__name__}:OldTuple"
_OLD_NAMES = {
    "_course": {"Course": _OBJECT},
    "_mapped": {"_map_again": f"{__name__}:map_again_version_1"},
    "_outline": {"Outline": _OBJECT, "Sequences": _TUPLE, "GraphSizes": _TUPLE},
    "_permutation": {"Permutation": "batchloom:Permutation"},
    "_position": {"Position": _TUPLE, "Stage": _TUPLE},
    "_ranks": {"Ranks": _OBJECT},
    "_report": {n: f"batchloom._sampler.report:{n}" for n in ("Report", "Frames", "Bucket")},
    "_source": {"borrow": "batchloom._arrays:borrow"},
    "_state": {"Identity": _TUPLE},
    "_table": {"Table": _OBJECT},
    "_threads": {"Threads": _TUPLE},
    "columns._graphs": {"GraphField": _TUPLE},
}


class OldObject:
    pass


class OldTuple(tuple[Any, ...]):
    """The fields of a named tuple, or the arguments of a constructor."""

    def __new__(cls, *items: Any) -> "OldTuple":
        return super().__new__(cls, items)


def map_again_version_1(path: str, identity: tuple[int, int], *layout: Any) -> Any:
    """A mapped array of 0.1, whose pickles know only the file's inode and size."""
    names = ("offset", "size", "start", "shape", "strides", "dtype")
    stamp = {"inode": identity[0], "size": identity[1]}
    reference = dict(zip(names, layout, strict=True))
    return map_again({**reference, "path": path, "stamp": stamp, "ml_dtypes": False})


def _finder(names: dict[str, str]) -> Callable[[str], Any]:
    def find(name: str) -> Any:
        if name not in names:
            raise AttributeError(name)
        module, _, attribute = names[name].partition(":")
        return getattr(import_module(module), attribute)

    return find


def register_modules() -> None:
    """Lets `pickle` find those names."""
    for name, names in _OLD_NAMES.items():
        module = sys.modules.setdefault(f"batchloom.{name}", ModuleType(f"batchloom.{name}"))
        vars(module)["__getattr__"] = _finder(names)
