"""What must hold of the libraries' objects, and go on holding from one batch to the next."""

from collections import OrderedDict, defaultdict
from collections.abc import Collection
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np
import torch
from torch.utils.data._utils import collate, fetch

from batchloom import _core
from batchloom._arrays.keepalive import ChangeCheck
from batchloom._util.origins import is_defined_in
from batchloom.torch._recognise.recognition import Recognition
from batchloom.torch._recognise.spec import Unsupported

# With our own, for the seams that stand in torchvision while a batch is fetched.
_LIBRARIES = ("torch", "torchvision", "datasets", "transformers", "torch_geometric", "batchloom")
_COLLATED = {torch.Tensor, np.ndarray, tuple, list, dict, *np.sctypeDict.values()}


def watch_torch(recognition: Recognition) -> None:
    """Requires that torch fetches and collates the samples of any dataset as it was written to."""
    for kinds, function in collate.default_collate_fn_map.items():
        replaced = not is_defined_in(function, "torch")
        if replaced and any(issubclass(each, kinds) for each in _COLLATED):
            raise Unsupported(f"default_collate_fn_map has another function for {kinds}")
    read = partial(getattr, collate, "default_collate_fn_map")
    recognition.checks.append(ChangeCheck(read, dict(read()), by_value=True))
    if not is_defined_in(fetch._MapDatasetFetcher.fetch, "torch"):
        raise Unsupported("torch's fetcher has been replaced")
    if "__getitem__" in vars(torch.Tensor):  # which it inherits
        raise Unsupported("Tensor.__getitem__ has been replaced")
    recognition.checks.append(ChangeCheck.of(partial(getattr, torch.Tensor, "__getitem__")))


def watch_default_dtype(recognition: Recognition) -> None:
    """Requires that Python's floats become float32."""
    if torch.get_default_dtype() is not torch.float32:
        raise Unsupported("torch's default dtype is not float32")
    recognition.checks.append(ChangeCheck.of(torch.get_default_dtype))


def watch_functions(owner: Any, names: Collection[str], recognition: Recognition) -> None:
    """Requires that these functions of a class or a module are the libraries' own."""
    for name in names:
        if not is_defined_in(getattr(owner, name), *_LIBRARIES):
            raise Unsupported(f"{owner.__name__}.{name} has been replaced")
    recognition.checks.append(ChangeCheck.of(partial(attrgetter(*names), owner), by_value=True))


def watch_methods(
    instance: Any, base: type, names: Collection[str], recognition: Recognition
) -> None:
    """Requires that these methods of an object are the libraries' own for `base`, or absent."""
    kind, defined = type(instance), [name for name in names if _defines(base, name)]
    for name in names:
        theirs = getattr(base, name) if name in defined else None
        own = getattr(kind, name) if _defines(kind, name) else None
        if name in vars(instance) or own is not theirs:
            raise Unsupported(f"{kind.__name__} has a {name} of its own")
        if theirs is not None and not is_defined_in(theirs, *_LIBRARIES):
            raise Unsupported(f"{base.__name__}.{name} has been replaced")
    # Bound methods are equal while their object and their function are the same.
    recognition.checks.append(
        ChangeCheck.of(partial(attrgetter(*defined), instance), by_value=True)
    )
    if "__getitems__" in names and "__getitems__" not in defined:
        recognition.checks.append(
            ChangeCheck(partial(getattr, instance, "__getitems__", None), None)
        )


def watch_attributes(owner: Any, recognition: Recognition) -> dict[str, Any]:
    """Watches all attributes in one comparison, edits inside them too, and returns a copy."""
    expected = {name: _copied(value, recognition) for name, value in vars(owner).items()}
    recognition.checks.append(ChangeCheck(partial(vars, owner), expected, by_value=True))
    return expected


def watch_items(container: Any, recognition: Recognition) -> None:
    """Requires that a list or a dict keeps the very objects that it has."""
    if type(container) in (list, dict):
        alike = partial(_core.have_same_items, container, container.copy())
        recognition.checks.append(ChangeCheck(alike, True))
    elif isinstance(container, (list, dict)):
        read = partial(_identities, container, container.copy())
        recognition.checks.append(ChangeCheck.of(read, by_value=True))
    elif not isinstance(container, tuple):
        raise Unsupported(f"a dataset keeps its parts in a {type(container).__name__}")


def _identities(container: Any, kept: object) -> object:
    """`kept` holds the first objects, so that no other can get the id of one."""
    if isinstance(container, dict):
        return [*container], [*map(id, container.values())]
    return [*map(id, container)]


def _defines(kind: type, name: str) -> bool:
    """Whether a class has this member, and not through its metaclass, which has a `__call__`."""
    return any(name in vars(base) for base in kind.__mro__)


def _copied(value: Any, recognition: Recognition) -> Any:
    """Equal to `value` until that is edited. Arrays get checks of their own."""
    if isinstance(value, (torch.Tensor, np.ndarray)):
        recognition.checks.append(ChangeCheck.of(value.tolist, by_value=True))
    elif type(value) in (list, tuple):
        return type(value)(_copied(each, recognition) for each in value)
    elif type(value) in (dict, defaultdict, OrderedDict):
        return {key: _copied(each, recognition) for key, each in value.items()}
    return value
