from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from batchloom._arrays.dtype import DType
from batchloom._arrays.libraries import refuse_dataset
from batchloom._stored import migrate
from batchloom._stored.pickles import pack, unpack
from batchloom._util.checks import naming
from batchloom.columns._chunked import ChunkedColumn, portable_column, restore_column, traits_of
from batchloom.columns._coerce import as_column
from batchloom.columns._column import Column
from batchloom.columns._view import SavedRows, View, with_chunks


class Concat(View):
    """Several columns of one kind as one, without copying them.

    The parts must agree in dtype and in the shape of a row; their strides and byte orders may
    differ, and so may the dtypes that they are cast from. `Mixture` draws from the parts by weight.

    Args:
        parts: The columns, in order: arrays, tensors, lists or any of the column classes. A
            `Concat` among them counts as one part.

    Example:
        >>> column = bl.Concat([np.array([1, 2, 3]), np.array([4, 5])])
        >>> [batch["x"].tolist() for batch in bl.Loader({"x": column}, bl.Sequential(2))]
        [[1, 2], [3, 4], [5]]
    """

    __slots__ = ("_column",)

    def __init__(self, parts: Iterable[object]) -> None:
        refuse_dataset(parts)
        # An array is iterable too, but it would be taken apart into its rows.
        if (
            not isinstance(parts, Iterable)
            or isinstance(parts, (str, Mapping))
            or hasattr(parts, "shape")
        ):
            raise TypeError(f"Concat takes a list of columns, not a {type(parts).__name__}")
        columns = []
        for number, part in enumerate(parts):
            with naming(f"part {number} of Concat"):
                columns.append(as_column(part))
        if not columns:
            raise ValueError("Concat needs at least one part")
        self._join(columns)

    def __repr__(self) -> str:
        return repr(self._column)

    def __getstate__(self) -> dict[str, Any]:
        return pack(self, {"parts": portable_column(self._column)})

    def __setstate__(self, state: dict[str, Any]) -> None:
        parts = unpack(self, migrate.pickled_concat(state))["parts"]
        self._join(list(map(restore_column, parts)))

    def _join(self, parts: Sequence[Column | View]) -> None:
        for number, part in enumerate(parts[1:], 1):
            with naming(f"part {number} of Concat"):
                require_alike(parts[0], part)
        self._column = ChunkedColumn(parts, has_parts=True)
        View.__init__(self, self._column._chunks, self._column._order)

    def _with_chunks(self, change: Callable[[Any], Column]) -> "Concat":
        concat = self._blank()
        concat._join([with_chunks(part, change) for part in self._column.parts])
        return concat

    def _saved(self) -> Iterator[SavedRows]:
        return self._column._saved()


def as_chunked(column: object) -> ChunkedColumn:
    """Any column that a user may give, as a table holds it."""
    if isinstance(column, Concat):
        return column._column
    return column if isinstance(column, ChunkedColumn) else ChunkedColumn([as_column(column)])


def require_alike(first: Column | View, other: Column | View, first_name: str = "part 0") -> None:
    (kind, expected), (other_kind, found) = traits_of(first), traits_of(other)
    if other_kind is not kind:
        raise TypeError(f"{other!r} is another kind of column than {first_name}, {first!r}")
    for trait in {**expected, **found}:
        ours, theirs = found.get(trait, "absent"), expected.get(trait, "absent")
        # torch's bfloat16 and that of ml_dtypes differ only in their spelling.
        if ours != theirs and not (_is_bfloat16(ours) and _is_bfloat16(theirs)):
            raise ValueError(f"its {trait} is {ours}, but that of {first_name} is {theirs}")


def _is_bfloat16(trait: object) -> bool:
    return isinstance(trait, DType) and trait.name == "bfloat16"
