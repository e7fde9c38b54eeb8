from collections.abc import Callable, Iterable, Mapping
from typing import Any

from batchloom._arrays.libraries import refuse_dataset
from batchloom._util.checks import naming
from batchloom._util.pickling import pack, unpack
from batchloom.columns._chunked import ChunkedColumn
from batchloom.columns._coerce import as_column, in_company
from batchloom.columns._column import Column


class Concat:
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

    __slots__ = ("__dict__", "__weakref__", "_column")

    def __init__(self, parts: Iterable[object]) -> None:
        refuse_dataset(parts)
        # An array is iterable too, but it would be taken apart into its rows.
        if (
            not isinstance(parts, Iterable)
            or isinstance(parts, (str, Mapping))
            or hasattr(parts, "shape")
        ):
            raise TypeError(f"Concat takes a list of columns, not a {type(parts).__name__}")
        chunked: list[list[Column]] = []  # a nested concatenation is one part of several chunks
        for number, part in enumerate(parts):
            with naming(f"part {number} of Concat"):
                chunked.append(as_chunked(part).chunks)
        if not chunked:
            raise ValueError("Concat needs at least one part")
        self._column = _alike(chunked)

    def __len__(self) -> int:
        """The number of rows in all parts."""
        return len(self._column)

    def __repr__(self) -> str:
        return repr(self._column)

    def __getstate__(self) -> dict[str, Any]:
        return pack(self, {"parts": self._column.portable_parts()})

    def __setstate__(self, state: dict[str, Any]) -> None:
        parts = unpack(self, state, _upgrade)["parts"]
        self._column = ChunkedColumn.from_portable(parts, has_parts=True)

    def replace(self, **options: Any) -> "Concat":
        """The same parts, each with these options changed."""
        return self._with_chunks(lambda chunk: chunk.replace(**options))

    def _with_chunks(self, change: Callable[[Any], Column]) -> "Concat":
        concat = object.__new__(type(self))
        vars(concat).update(vars(self))
        concat._column = _alike(self._column.map(change).parts)
        return concat


def _alike(given: list[list[Column]]) -> ChunkedColumn:
    kinds = {type(chunk._pieces()[0]) for part in given for chunk in part}
    parts: list[list[Column]] = []
    for number, part in enumerate(given):
        with naming(f"part {number} of Concat"):
            parts.append([in_company(chunk, kinds) for chunk in part])
            for chunk in parts[-1]:
                require_alike(parts[0][0], chunk)
    return ChunkedColumn(parts, has_parts=True)


def _upgrade(fields: dict[str, Any]) -> dict[str, Any]:
    del fields["_columns"], fields["_sizes"]
    return {"parts": fields.pop("_parts")}


def as_chunked(column: object) -> ChunkedColumn:
    """Any column that a user may give."""
    if isinstance(column, Concat):
        return column._column
    return column if isinstance(column, ChunkedColumn) else ChunkedColumn([[as_column(column)]])


def require_alike(first: Column, other: Column, first_name: str = "part 0") -> None:
    if type(other._pieces()[0]) is not type(first._pieces()[0]):
        raise TypeError(f"{other!r} is another kind of column than {first_name}, {first!r}")
    expected, found = first._traits(), other._traits()
    for trait in {**expected, **found}:
        ours, theirs = found.get(trait, "absent"), expected.get(trait, "absent")
        if ours != theirs:
            raise ValueError(f"its {trait} is {ours}, but that of {first_name} is {theirs}")
