"""What must hold of the libraries' objects, and go on holding from one batch to the next."""

import sys
from collections.abc import Collection
from copy import copy
from functools import partial
from operator import attrgetter
from typing import Any

from batchloom._arrays.keepalive import ChangeCheck
from batchloom.torch._recognise.reader import Reader
from batchloom.torch._recognise.spec import Unsupported

_TESTED_MAJOR_VERSIONS = {"datasets": "5", "transformers": "5"}


def require_tested(library: str) -> None:
    version, tested = sys.modules[library].__version__, _TESTED_MAJOR_VERSIONS[library]
    if version.partition(".")[0] != tested:
        raise Unsupported(f"{library} is at version {version}, and only {tested}.x is tested")


def watch_attributes(owner: Any, reader: Reader) -> None:
    """All of them, in one comparison. Lists and dicts are also changed in place."""
    expected = {n: copy(v) if type(v) in (list, dict) else v for n, v in vars(owner).items()}
    reader.checks.append(ChangeCheck(partial(vars, owner), expected, by_value=True))
    reader.checks.append(ChangeCheck.of(partial(type, owner)))


def require_methods(owner: Any, base: type, names: Collection[str], reader: Reader) -> None:
    """That they are the ones which the library defines for `base`."""
    kind, library = type(owner), base.__module__.partition(".")[0]
    for name in names:
        method = getattr(kind, name, None)
        is_stock = getattr(method, "__module__", "").startswith(f"{library}.")
        if name in vars(owner) or method is not getattr(base, name, None) or not is_stock:
            raise Unsupported(f"{kind.__name__} has a {name} of its own")
    reader.checks.append(ChangeCheck.of(partial(attrgetter(*names), kind), by_value=True))
    reader.checks.append(ChangeCheck.of(partial(vars(owner).keys().isdisjoint, names)))
