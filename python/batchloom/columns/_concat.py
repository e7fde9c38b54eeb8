from collections.abc import Iterable, Mapping

from batchloom._arguments import naming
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
        self._columns: list[Column] = []  # with nested concatenations flattened
        self._sizes: list[int] = []
        for number, part in enumerate(parts):
            with naming(f"part {number} of Concat"):
                columns = parts_of(part)
                _require_alike((self._columns or columns)[0], columns[0])
            self._columns += columns
            self._sizes.append(sum(map(len, columns)))
        if not self._columns:
            raise ValueError("Concat needs at least one part")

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


def _require_alike(first: Column, other: Column) -> None:
    if type(other) is not type(first):
        raise TypeError(f"{other!r} is another kind of column than part 0, {first!r}")
    expected = first._traits()
    for trait, value in other._traits().items():
        if value != expected[trait]:
            raise ValueError(f"its {trait} is {value}, but that of part 0 is {expected[trait]}")
