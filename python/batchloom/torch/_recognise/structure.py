"""How a sample nests its values, and so how `default_collate` nests a batch."""

from collections import OrderedDict
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, NamedTuple

from batchloom.columns._table import Table
from batchloom.torch._recognise.spec import Unsupported


class Leaf(NamedTuple):
    """One value of a batch: the next column's array, or `finish(*arrays)` of the next so many."""

    finish: Callable[..., Any] | None = None
    columns: int = 1


class Branch(NamedTuple):
    kind: Any  # list, a dict type or a named tuple type
    keys: tuple[Any, ...]
    children: tuple["Leaf | Branch", ...]


class Samples(NamedTuple):
    """A dataset as a table, whose columns are "0", "1" and so on, in the order of the leaves."""

    structure: Leaf | Branch
    table: Table


def leaf(*columns: Any, finish: Callable[..., Any] | None = None) -> Samples:
    table = Table({str(number): column for number, column in enumerate(columns)})
    return Samples(Leaf(finish, len(columns)), table)


def branch(node: Any, read: Callable[[Any], Samples], rows: int) -> Samples:
    """A container of a sample, each of whose children must have so many rows."""
    if type(node) not in (tuple, list, dict, OrderedDict) and not hasattr(node, "_fields"):
        raise Unsupported(f"a sample holds a {type(node).__name__}")
    if not node:
        raise Unsupported("a sample holds an empty container")
    keyed = isinstance(node, dict)
    children = [of_length(read(child), rows) for child in (node.values() if keyed else node)]
    return joined(type(node), tuple(node) if keyed else (), children)


def joined(kind: Any, keys: tuple[Any, ...], children: list[Samples]) -> Samples:
    """The same, from the container's type, its keys if it is a dict, and children of one length."""
    found = [(each.table, name) for each in children for name in each.table.columns]
    table = Table(
        {str(number): own.columns[name] for number, (own, name) in enumerate(found)},
        {str(number): own.row_maps.get(name) for number, (own, name) in enumerate(found)},
    )
    structures = tuple(child.structure for child in children)
    return Samples(Branch(list if kind is tuple else kind, keys, structures), table)


def of_length(samples: Samples, rows: int) -> Samples:
    if samples.table.rows != rows:
        raise Unsupported(f"not all columns have the dataset's {rows} rows")
    return samples


def collate_for(samples: Samples) -> Callable[[list[Any]], Any] | None:
    structure = samples.structure
    if structure == Branch(list, (), (Leaf(),) * len(samples.table.columns)):
        return None
    return lambda arrays: _build(structure, iter(arrays))


def _build(node: Leaf | Branch, arrays: Iterator[Any]) -> Any:
    if isinstance(node, Leaf):
        return node.finish(*islice(arrays, node.columns)) if node.finish else next(arrays)
    children = [_build(child, arrays) for child in node.children]
    if node.keys:
        return node.kind(zip(node.keys, children, strict=True))
    return children if node.kind is list else node.kind(*children)
