"""How a sample nests its values, and so how `default_collate` nests a batch."""

from collections import OrderedDict
from collections.abc import Callable, Collection, Iterator
from functools import partial
from itertools import count, islice
from operator import itemgetter
from typing import Any, NamedTuple

from batchloom.columns import Table
from batchloom.torch._recognise.routes import Direct, Route
from batchloom.torch._recognise.spec import Unsupported
from batchloom.torch._row_numbers import bits_of


class Leaf(NamedTuple):
    """One value of a batch: the next column's array, or `finish(*arrays)` of the next so many."""

    finish: Callable[..., Any] | None = None
    columns: int = 1


class Branch(NamedTuple):
    kind: Any  # list, a dict type or a named tuple type
    keys: tuple[Any, ...]
    children: tuple["Leaf | Branch", ...]


class Group(NamedTuple):
    """Columns that are gathered at the same rows."""

    table: Table | None  # None for a NumPy array of the row numbers themselves
    route: Route


class Samples(NamedTuple):
    """A dataset as columns, in the order of its leaves."""

    structure: Leaf | Branch
    groups: tuple[Group, ...]

    def limited(self, types: Collection[type]) -> "Samples":
        """Known only for indices of these types, from 0 to below the length."""
        groups = (
            Group(table, Direct(_rows_of(route), bits_of(types), from_end=False))
            for table, route in self.groups
        )
        return self._replace(groups=tuple(groups))


class RowNumbers(NamedTuple):
    """A column whose row r is r. It takes no memory."""

    rows: int


def leaf(*columns: Any, finish: Callable[..., Any] | None = None) -> Samples:
    groups = [
        Group(None, Direct(each.rows))
        if isinstance(each, RowNumbers)
        else group_of(Table({"0": each}))
        for each in columns
    ]
    return Samples(Leaf(finish, len(columns)), _merged(groups))


def group_of(table: Table) -> Group:
    return Group(table, Direct(table.rows))


def branch(node: Any, read: Callable[[Any], Samples]) -> Samples:
    """A container of a sample."""
    if type(node) not in (tuple, list, dict, OrderedDict) and not hasattr(node, "_fields"):
        raise Unsupported(f"a sample holds a {type(node).__name__}")
    if not node:
        raise Unsupported("a sample holds an empty container")
    keyed = isinstance(node, dict)
    children = list(map(read, node.values() if keyed else node))
    return joined(type(node), tuple(node) if keyed else (), children)


def joined(kind: Any, keys: tuple[Any, ...], children: list[Samples]) -> Samples:
    """A container of a sample, from its type, its keys if it is a dict, and its children."""
    structure = Branch(list if kind is tuple else kind, keys, tuple(c.structure for c in children))
    return Samples(structure, _merged([group for each in children for group in each.groups]))


def of_length(samples: Samples, rows: int) -> Samples:
    if any(_rows_of(group.route) != rows for group in samples.groups):
        raise Unsupported(f"not all columns have the dataset's {rows} rows")
    return samples


def collate_for(samples: Samples) -> Callable[[list[Any]], Any] | None:
    """From the columns' arrays to what torch would give. None if that is their list."""
    structure = samples.structure
    arrays = sum(len(table.columns) if table else 1 for table, _ in samples.groups)
    if structure == Branch(list, (), (Leaf(),) * arrays):
        return None
    return _builder(structure, count())


def _rows_of(route: Route) -> int:
    assert isinstance(route, Direct)
    return route.rows


def _merged(groups: list[Group]) -> tuple[Group, ...]:
    """The groups, with one table for neighbours that have the same direct route."""
    runs: list[list[Group]] = []
    for group in groups:
        plain = group.table is not None and isinstance(group.route, Direct)
        if plain and runs and runs[-1][0].table is not None and runs[-1][0].route == group.route:
            runs[-1].append(group)
        else:
            runs.append([group])
    return tuple(run[0] if len(run) == 1 else _side_by_side(run) for run in runs)


def _side_by_side(groups: list[Group]) -> Group:
    found = [(table, name) for table, _ in groups if table for name in table.columns]
    table = Table(
        {str(number): own.columns[name] for number, (own, name) in enumerate(found)},
        {str(number): own.row_maps.get(name) for number, (own, name) in enumerate(found)},
    )
    return Group(table, groups[0].route)


def _builder(node: Leaf | Branch, places: Iterator[int]) -> Callable[[list[Any]], Any]:
    """Makes this node from all of a batch's arrays. `places` gives those of its own."""
    if isinstance(node, Leaf):
        if (finish := node.finish) is None:
            return itemgetter(next(places))
        own = _next_arrays(node.columns, places)
        return lambda arrays: finish(*own(arrays))
    kind, keys, children = node
    if children == (Leaf(),) * len(children):
        values = _next_arrays(len(children), places)
    else:
        values = partial(_each, [_builder(child, places) for child in children])
    if keys:
        return lambda arrays: kind(zip(keys, values(arrays), strict=True))
    return values if kind is list else lambda arrays: kind(*values(arrays))


def _next_arrays(number: int, places: Iterator[int]) -> Callable[[list[Any]], list[Any]]:
    taken = list(islice(places, number))
    return itemgetter(slice(taken[0], taken[-1] + 1) if taken else slice(0))


def _each(builders: list[Callable[[list[Any]], Any]], arrays: list[Any]) -> list[Any]:
    return [build(arrays) for build in builders]
