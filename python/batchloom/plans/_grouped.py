from numbers import Integral
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from batchloom import _core
from batchloom._arrays.convert import as_rows
from batchloom._arrays.vectors import copy_vector
from batchloom._schema.sizes import Counts, DataSizes
from batchloom._util.checks import choice, flag, integer, naming, optional_integer
from batchloom.plans._checks import require_room
from batchloom.plans._plan import BoundPlan, Plan, Traits


class Grouped(Plan):
    """So many different classes in each batch, and so many different rows of each.

    This is what triplet and contrastive losses need. A class's rows lie together in the batch.
    Every class comes equally often, whatever its size: none comes again before all others have
    come, and no row before all others of its class, across epochs too.

    Args:
        labels: Each row's class, as a number or a string. The attribute has numbers for them.
        classes: The classes in a batch.
        per_class: The rows of each.
        num_batches: The batches in an epoch, over all ranks. The next epoch goes on where this one
            stops. The default is as many as it takes to hold the rows of all classes that come.
        short: What to do with a class that has fewer than `per_class` rows: "error", "drop" the
            class, or "repeat" its rows.
        drop_last: Whether to leave out batches that do not fill the last step of several ranks. If
            not, the last batches are split between classes, and so have fewer. With a `per_class`
            of two or more they are only halved, if the epoch has enough of them.

    Example:
        >>> labels = ["cat", "dog", "owl"] * 4
        >>> loader = bl.Loader({"label": labels}, bl.Grouped(labels, classes=2, per_class=2))
        >>> next(iter(loader))["label"]
        ['cat', 'cat', 'dog', 'dog']
    """

    def __init__(
        self,
        labels: ArrayLike,
        classes: int,
        per_class: int,
        *,
        num_batches: int | None = None,
        short: Literal["error", "drop", "repeat"] = "error",
        drop_last: bool = False,
    ) -> None:
        self.labels = _class_numbers(labels)
        self.classes = integer("classes", classes, minimum=1)
        self.per_class = integer("per_class", per_class, minimum=1)
        self.num_batches = optional_integer("num_batches", num_batches)
        self.short = choice("short", short, ["error", "drop", "repeat"])
        self.drop_last = flag("drop_last", drop_last)
        batch_size = integer("classes times per_class", self.classes * self.per_class)
        integer("num_batches times the rows in a batch", (self.num_batches or 0) * batch_size)

    def _traits(self) -> Traits:
        return Traits(batch_size=self.classes * self.per_class, repeats_rows=True)

    def _bind(self, data_sizes: DataSizes) -> BoundPlan:
        if len(self.labels) != data_sizes.rows:
            raise ValueError(
                f"Grouped needs one label a row, but has {len(self.labels):,} labels "
                f"for {data_sizes.rows:,} rows"
            )
        sizes = np.bincount(self.labels).astype(np.int64, copy=False)
        least = 1 if self.short == "repeat" else self.per_class
        self._require_enough(sizes, least)
        batch_size, steps = self.classes * self.per_class, self.num_batches
        rows = self.per_class
        require_room(self.classes, rows, entries_a_line=rows, unit="rows", settings="per_class")
        if steps is None:
            steps = -(-int(sizes[sizes >= least].sum()) // batch_size)
        settings = self.classes, self.per_class, least, steps, self.drop_last
        return BoundPlan(_core.Grouped(self.labels, sizes, *settings))

    def _require_enough(self, sizes: Counts, least: int) -> None:
        present, drawn = np.count_nonzero(sizes), np.count_nonzero(sizes >= least)
        if drawn < present and self.short == "error":
            row = int(np.argmax(sizes[self.labels] < least))
            raise ValueError(
                f"{present - drawn:,} of the {present:,} classes have fewer than "
                f"per_class={least:,} rows, such as that of row {row:,} with "
                f"{sizes[self.labels[row]]:,}; pass short='drop' or short='repeat'"
            )
        if drawn < self.classes:
            which = f" with at least {least:,} rows" if drawn < present else ""
            raise ValueError(
                f"a batch needs {self.classes:,} classes, but labels has {drawn:,}{which}; "
                "lower classes"
            )


def _class_numbers(given: ArrayLike) -> Counts:
    """Read-only numbers below the count of rows, in the order of the labels."""
    if isinstance(given, str):
        raise TypeError(f"labels must have a value for each row, not be {given!r:.60}")
    if isinstance(given, (list, tuple)):
        with naming("labels"):
            given = as_rows(given)  # which refuses to round large integers, and so merge classes
    labels = copy_vector("labels", given, "biufUSOT", "numbers or strings")
    if labels.dtype.kind in "OT":
        labels = _places_in_order(labels.tolist())
    if labels.dtype.kind == "f" and (gaps := np.flatnonzero(np.isnan(labels))).size:
        raise ValueError(f"labels[{gaps[0]}] is missing; leave such rows out, or label them")
    counted = labels.dtype.kind in "iu" and len(labels)
    if not (counted and labels.min() >= 0 and labels.max() < len(labels)):
        _, labels = np.unique(labels, return_inverse=True)
    numbers = labels.astype(np.int64, copy=False)
    numbers.flags.writeable = False
    return numbers


def _places_in_order(labels: list[Any]) -> Counts:
    """Numbers for Python's own values, as pandas holds strings, with NaN or None for a gap."""
    kind = next(
        (each for each in (str, bytes, Integral) if labels and isinstance(labels[0], each)), ()
    )
    for row, label in enumerate(labels):
        if not isinstance(label, kind):
            raise TypeError(
                f"labels must be all strings or all integers, but labels[{row}] is {label!r:.60}"
            )
    places = {label: place for place, label in enumerate(sorted(set(labels)))}
    return np.array([places[label] for label in labels], np.int64)
