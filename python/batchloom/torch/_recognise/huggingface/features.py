"""The columns of a `Dataset`, and the Python values that its rows hold for them."""

import sys
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from batchloom._arrays import borrow
from batchloom._schema.sizes import Counts
from batchloom.columns import NODE, Cast, ChunkedColumn, Joined, JoinedField, as_chunked, from_arrow
from batchloom.torch._recognise.huggingface.conversions import conversions_of
from batchloom.torch._recognise.spec import Unsupported

_KINDS = {
    **{f"{sign}int{bits}": "int" for sign in ("", "u") for bits in (8, 16, 32)},
    **{"int64": "int", "float32": "float", "float64": "float", "bool": "bool"},
    **{"string": "text", "large_string": "text"},
}
_DTYPES = {"int": "int64", "float": "float32", "bool": "bool"}
_ARRAYS = ("Array2D", "Array3D", "Array4D", "Array5D")


class Feature:
    """One column. Its values are not looked at until they are needed.

    Attributes:
        kind: "int", "float", "bool" or "text".
        depth: The number of lists around a value.
        as_tensor: Whether a row holds a tensor or an array, and not Python's numbers and lists.
    """

    def __init__(self, dataset: Any, name: str, feature: Any, *, as_tensor: bool) -> None:
        self.dataset, self.name, self.as_tensor = dataset, name, as_tensor
        library, self.depth = sys.modules["datasets"], 0
        while type(feature) in (library.List, library.LargeList):
            feature, self.depth = feature.feature, self.depth + 1
        if type(feature) in (getattr(library, each) for each in _ARRAYS):
            self.depth += len(feature.shape)
        elif type(feature) not in (library.Value, library.ClassLabel):
            raise Unsupported(f"column {name!r} holds a {type(feature).__name__}")
        if feature.dtype not in _KINDS or (_KINDS[feature.dtype] == "text" and self.depth):
            raise Unsupported(f"column {name!r} holds {'lists of ' * self.depth}{feature.dtype}")
        self.kind = _KINDS[feature.dtype]

    @property
    def formatted_dtype(self) -> str:
        """The dtype of its numbers in a tensor or an array."""
        return _DTYPES[self.kind]

    @cached_property
    def column(self) -> Any:
        return self.converted(_from_arrow)

    @cached_property
    def lengths(self) -> Counts | None:
        """Its rows' lengths, or None unless its type lets them vary."""
        return getattr(self.column, "lengths", None)

    def converted(self, convert: Callable[["Feature"], Any]) -> Any:
        """What `convert` makes of the column's values, as it did for an earlier pass."""
        made = conversions_of(self.dataset)
        if (self.name, convert) not in made:
            made[self.name, convert] = convert(self)
        return made[self.name, convert]

    def stacked(self, dtype: str | None = None) -> Any:
        """As a column whose rows all have one shape. By default it has `torch.tensor`'s dtype."""
        dtype = dtype or _DTYPES.get(self.kind)
        if dtype is None:
            raise Unsupported(f"column {self.name!r} holds text, which the collator fails on")
        if self.lengths is not None and self.lengths.min() != self.lengths.max():
            raise Unsupported(
                f"the rows of column {self.name!r} differ in length, and get no padding"
            )
        if not np.size(self.column[0]):
            raise Unsupported(f"the rows of column {self.name!r} are empty")
        return (
            Cast(self.column, dtype) if self.lengths is None else self.column.replace(dtype=dtype)
        )

    def tokens(self, like: "Feature | None" = None) -> Counts:
        """Its lengths, if it has lists of integers, and those of `like`."""
        if (self.kind, self.depth) != ("int", 1) or self.lengths is None:
            raise Unsupported(
                f"column {self.name!r} is not a list of integers that may vary in size"
            )
        if like is not None and not np.array_equal(self.lengths, like.tokens()):
            raise Unsupported(f"column {self.name!r} has other lengths than {like.name!r}")
        return self.lengths


def _from_arrow(feature: Feature) -> Any:
    return from_arrow(feature.dataset, [feature.name])[feature.name]


def end_to_end(feature: Feature) -> ChunkedColumn:
    """A conversion: the same lists, as a column whose batch has them joined, and their lengths."""
    raggeds: Any = as_chunked(feature.column).chunks
    chunks = [
        Joined({NODE: each.offsets}, {"values": JoinedField(borrow(each.values), NODE)}, {}, {})
        for each in raggeds
    ]
    return ChunkedColumn(chunks)


def features_of(dataset: Any, formats: tuple[str | None, ...]) -> dict[str, Feature]:
    """The dataset's columns, in the order of a row's keys."""
    form, described = dataset.format, dataset.features
    if form["type"] not in formats:
        raise Unsupported(f"the Dataset's format is {form['type']!r}")
    if form["format_kwargs"]:
        raise Unsupported(
            f"the Dataset's format has the option {next(iter(form['format_kwargs']))}"
        )
    chosen = [name for name in dataset.column_names if name in form["columns"]]
    others = [name for name in dataset.column_names if name not in chosen]
    features = {
        name: Feature(
            dataset, name, described[name], as_tensor=bool(form["type"]) and name in chosen
        )
        for name in chosen + (others if form["output_all_columns"] else [])
    }
    if not features or not len(dataset):
        raise Unsupported("the Dataset is empty")
    return features
