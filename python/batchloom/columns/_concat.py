from collections.abc import Iterable, Mapping

from batchloom._util.checks import integer, naming
from batchloom.columns._column import Column
from batchloom.columns._dense import Dense


class Concat:
    """Several columns of one kind as one, without copying them.

    The parts must agree in dtype and in the shape of a row; their strides and byte orders may
    differ. `Mixture` draws from the parts by weight.

    >>> len(Concat([[1, 2, 3], [4, 5]]))
    5
    """

    def __init__(self, parts: Iterable[object]) -> None:
        # An array is iterable too, but it would be taken apart into its rows.
        if (
            not isinstance(parts, Iterable)
            or isinstance(parts, (str, Mapping))
            or hasattr(parts, "shape")
        ):
            raise TypeError(f"Concat takes a list of columns, not a {type(parts).__name__}")
        self._parts: list[list[Column]] = []  # a nested concatenation is one part of several
        for number, part in enumerate(parts):
            with naming(f"part {number} of Concat"):
                columns = parts_of(part)
                require_alike((self._parts or [columns])[0][0], columns[0])
            self._parts.append(columns)
        if not self._parts:
            raise ValueError("Concat needs at least one part")
        self._columns = [column for part in self._parts for column in part]
        self._sizes = [sum(map(len, part)) for part in self._parts]
        integer("the number of rows", sum(self._sizes))

    def __len__(self) -> int:
        return sum(self._sizes)

    def __repr__(self) -> str:
        return describe(self._columns)


def parts_of(column: object) -> list[Column]:
    """Any column that a user may give, as the parts that lie end to end in it."""
    if isinstance(column, Concat):
        return column._columns
    return [column if isinstance(column, Column) else Dense(column)]


def describe(parts: list[Column]) -> str:
    if len(parts) == 1:
        return repr(parts[0])
    more = f", and {len(parts) - 3:,} more" if len(parts) > 3 else ""
    return f"Concat([{', '.join(map(repr, parts[:3]))}{more}])"


def require_alike(first: Column, other: Column, first_name: str = "part 0") -> None:
    if type(other) is not type(first):
        raise TypeError(f"{other!r} is another kind of column than {first_name}, {first!r}")
    expected, found = first._traits(), other._traits()
    for trait in {**expected, **found}:
        ours, theirs = found.get(trait, "absent"), expected.get(trait, "absent")
        if ours != theirs:
            raise ValueError(f"its {trait} is {ours}, but that of {first_name} is {theirs}")
