"""What has been made of a `Dataset`'s columns, kept since Arrow's memory never changes."""

from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from batchloom import _core


class _Kept(NamedTuple):
    attributes: list[Any]  # of the dataset; its table and its order of rows are among them
    made: dict[object, Any]


_BY_DATASET: WeakKeyDictionary[Any, _Kept] = WeakKeyDictionary()


def conversions_of(dataset: Any) -> dict[object, Any]:
    """For the caller to fill, with nothing that refers to the dataset.

    It is empty again once any attribute of the dataset has been replaced.
    """
    attributes, kept = list(vars(dataset).values()), _BY_DATASET.get(dataset)
    if kept is None or not _core.have_same_items(kept.attributes, attributes):
        kept = _BY_DATASET[dataset] = _Kept(attributes, {})
    return kept.made
