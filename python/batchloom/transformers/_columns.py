"""From a tokenised data set to the columns that a model takes."""

import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from batchloom._schema.sizes import Sequences
from batchloom._util.checks import naming
from batchloom.columns import (
    Cast,
    Concat,
    Ragged,
    as_chunked,
    from_arrow,
    is_arrow_table,
    open_table,
)

IGNORED = -100  # the label that losses leave out
_LABEL_NAMES = ("label", "label_ids")  # which transformers' collators rename
_TARGETS = ("labels", "start_positions", "end_positions")
USUAL_INPUTS = (
    *("input_ids", "attention_mask", "token_type_ids", "position_ids"),
    *("decoder_input_ids", "decoder_attention_mask", "shift_labels", *_TARGETS),
)
LOSS_MASKS = ("completion_mask", "assistant_masks")  # 0 for a token that carries no loss
_OF_THE_LOSS = re.compile(r"(?<!special_tokens_)mask|label|loss|weight")
_NO_TOKENS = (
    "the data set needs a column 'input_ids', with a list of tokens in each row; "
    "tokenise it first, without padding"
)


class Padding(NamedTuple):
    token: int
    token_type: int = 0
    side: str = "right"
    multiple: int = 1


class Tokenised:
    """The columns of one data set, or of a list of them, as int64 and float32.

    Args:
        wanted: The model's arguments. Other columns are left out. None keeps all.
        masks: Those of `LOSS_MASKS` that apply, where the data set has them.
    """

    def __init__(
        self, dataset: Any, wanted: Collection[str] | None, masks: Collection[str] = ()
    ) -> None:
        self._columns = _joined(dataset, None if wanted is None else {*wanted, *masks}, masks)
        self.masks = [name for name in masks if name in self._columns]
        self.names = [
            name for name in self._columns if wanted is None or name in wanted or name not in masks
        ]
        sizes = {name: as_chunked(column).sizes() for name, column in self._columns.items()}
        self._lengths = {n: s.lengths for n, s in sizes.items() if isinstance(s, Sequences)}
        if "input_ids" not in self._lengths:
            raise ValueError(_NO_TOKENS)
        self.lengths = self._lengths["input_ids"]
        self.per_token = [
            n for n, own in self._lengths.items() if np.array_equal(own, self.lengths)
        ]
        self.has_targets = any(name in self._columns for name in _TARGETS)
        for name in self.masks:
            if name not in self.per_token:
                raise ValueError(
                    f"column {name!r} must have a value for each token of 'input_ids'; "
                    "truncate both alike"
                )

    def padded(self, padding: Padding) -> dict[str, Any]:
        values = {"input_ids": padding.token, "decoder_input_ids": padding.token}
        values.update(token_type_ids=padding.token_type, labels=IGNORED, shift_labels=IGNORED)
        columns = dict(self._columns)
        for name in self._lengths:
            columns[name] = columns[name].replace(
                pad_value=values.get(name, 0),
                pad_multiple=padding.multiple if name in self.per_token else 1,
                # A decoder reads its labels from the first place on.
                pad_side=padding.side if name in self.per_token else "right",
                mask=name == "input_ids",
                time_major=False,
            )
        return columns


def names_in(dataset: Any) -> set[str]:
    """The columns of a data set, or of any in a list of them."""
    if isinstance(dataset, (list, tuple)):
        return {name for part in dataset for name in names_in(part)}
    if is_arrow_table(dataset):
        return set(open_table(dataset).selected)
    return set(dataset) if isinstance(dataset, Mapping) else set()


def unknown_loss_columns(dataset: Any, known: Collection[str]) -> Iterator[str]:
    """Other columns that have a value for each token, and a name such as 'loss_mask'."""
    for part in dataset if isinstance(dataset, (list, tuple)) else [dataset]:
        for name in sorted(names_in(part) - {*known, *_LABEL_NAMES}):
            with suppress(TypeError, ValueError):  # such as a column of text
                if (
                    _OF_THE_LOSS.search(name)
                    and name in Tokenised(part, {"input_ids", name}).per_token
                ):
                    yield name


def _joined(dataset: Any, wanted: Collection[str] | None, masks: Collection[str]) -> dict[str, Any]:
    if not isinstance(dataset, (list, tuple)):
        return _read(dataset, wanted, masks)
    parts, in_some = [], names_in(dataset)
    for number, part in enumerate(dataset):
        with naming(f"data set {number}"):
            parts.append(_read(part, wanted, masks))
            for name in masks:
                if name in in_some and name not in parts[-1]:
                    parts[-1][name] = _every_token(parts[-1].get("input_ids"))
            if parts[-1].keys() != parts[0].keys():
                raise ValueError(
                    f"its columns are {list(parts[-1])}, but the first has {list(parts[0])}"
                )
    return {name: Concat([part[name] for part in parts]) for name in parts[0]} if parts else {}


def _read(dataset: Any, wanted: Collection[str] | None, masks: Collection[str]) -> dict[str, Any]:
    def is_kept(name: str) -> bool:
        return wanted is None or name in wanted or name in (*_LABEL_NAMES, "seq_lengths")

    if is_arrow_table(dataset):
        columns = from_arrow(dataset, filter(is_kept, open_table(dataset).selected))
    elif isinstance(dataset, Mapping):
        columns = {name: dataset[name] for name in filter(is_kept, dataset)}
    else:
        raise TypeError(
            "a plan needs a datasets.Dataset, an Arrow table or a dict of columns, not a "
            f"{type(dataset).__name__}; try Dataset.from_list(list(dataset))"
        )
    if "seq_lengths" in columns:
        raise ValueError("TRL has packed this data set already; set packing=False, and use Packed")
    for name in _LABEL_NAMES:
        if name in columns:
            columns["labels"] = columns.pop(name)
    for name, column in columns.items():
        with naming(f"column {name!r}"):
            columns[name] = _widened(column, is_mask=name in masks)
    return columns


def _every_token(tokens: Any) -> Ragged:
    """A mask for a data set that has none, so that it can be mixed with those that have."""
    sizes = None if tokens is None else as_chunked(tokens).sizes()
    if not isinstance(sizes, Sequences):
        raise ValueError(_NO_TOKENS)
    offsets = np.r_[0, sizes.lengths.cumsum(dtype=np.int64)]
    return Ragged(np.ones(offsets[-1], np.int8), offsets, dtype="int64")


def _widened(column: Any, *, is_mask: bool) -> Any:
    """The column as `torch.tensor` would make it of a list, except that a mask is never bool."""
    if isinstance(column, list) and column and np.ndim(column[0]):
        column = Ragged.from_list(column)
    chunked = as_chunked(column)
    stored = getattr(chunked.traits()[1].get("dtype"), "name", "")
    if not (stored.startswith(("int", "uint", "float")) or (is_mask and stored == "bool")):
        return column
    dtype = "float32" if stored.startswith("float") else "int64"
    if stored == dtype:
        return column
    return Cast(column, dtype) if chunked.sizes() is None else column.replace(dtype=dtype)
