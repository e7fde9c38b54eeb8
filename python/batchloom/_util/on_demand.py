"""Names that a package imports when they are first used."""

from collections.abc import Mapping
from importlib import import_module
from typing import Any


def import_on_demand(package: dict[str, Any], modules: Mapping[str, str]) -> None:
    """`modules` has, for each name, the module that it is or that holds it.

    Type checkers do not see these names, so the package also imports them under `TYPE_CHECKING`.
    """

    def find(name: str) -> Any:
        if name not in modules:
            raise AttributeError(f"module {package['__name__']!r} has no attribute {name!r}")
        module = import_module(modules[name])
        is_module = modules[name] == f"{package['__name__']}.{name}"
        return package.setdefault(name, module if is_module else getattr(module, name))

    package.update(__getattr__=find, __dir__=lambda: sorted({*package, *modules}))
