"""Frames and series of NumPy numbers.

pandas has no public way to learn that a frame's memory has been replaced, as it is by most edits.
So the guards watch the block manager. A pandas without one raises, and that refuses.
"""

import sys
from collections.abc import Iterable
from typing import Any

from batchloom.torch._recognise.getitem.refusal import Refusal
from batchloom.torch._recognise.getitem.rules.array import Array, shape_of
from batchloom.torch._recognise.getitem.rules.casts import converted
from batchloom.torch._recognise.getitem.rules.of_numpy import NUMPY
from batchloom.torch._recognise.getitem.rules.operations import require_constant
from batchloom.torch._recognise.getitem.rules.subscripts import positions_of, span_of
from batchloom.torch._recognise.getitem.sandbox.constant import is_constant
from batchloom.torch._recognise.getitem.sandbox.index import Index
from batchloom.torch._recognise.getitem.sandbox.library import Call, Library
from batchloom.torch._recognise.getitem.sandbox.stand_in import example_of, held
from batchloom.torch._recognise.getitem.sandbox.trace import Trace
from batchloom.torch._recognise.getitem.sandbox.value import Method, Value
from batchloom.torch._recognise.getitem.tree import build
from batchloom.torch._recognise.getitem.tree.dtypes import NUMBERS, dtype_of
from batchloom.torch._recognise.getitem.tree.nodes import Expression
from batchloom.torch._recognise.getitem.tree.placement import Span

_ADVICE = "store .to_numpy() of the numeric columns in __init__"


class Selection(Value):
    """Some columns of a stored frame or series, with all its rows or a span of them."""

    def __init__(
        self, trace: Trace, root: Any, example: Any, columns: list[int], rows: Span | None = None
    ) -> None:
        super().__init__(trace, type(example))
        self._root, self._example, self._columns, self._rows = root, example, columns, rows
        self._is_row = False  # a series whose labels are the columns

    def refusal(self, operation: str) -> Refusal:
        return Refusal(operation.replace("{}", f"a pandas {self.kind.__name__}"), _ADVICE)

    def example(self) -> Any:
        return self._example

    def for_numpy(self) -> Value:
        return self._array(self._example.to_numpy())

    def attribute(self, name: str) -> Any:
        self.trace.guards.attribute(self.kind, name)
        if name == "values":
            return self._array(self._example.values)
        if name == "to_numpy":
            return Method(self.trace, self._to_numpy)
        if name in ("shape", "ndim"):
            return self.trace.admit(getattr(self._example, name))
        if name == "iloc":
            return _ByPosition(self.trace, self)
        return super().attribute(name)

    def has_attribute(self, name: str) -> bool:
        """Any other name might become that of a column."""
        return hasattr(self.kind, name) or super().has_attribute(name)

    def length(self) -> int:
        return len(self._example)

    def items(self) -> Iterable[Any]:
        return self._labels() if self._example.ndim == 2 else super().items()

    def item(self, key: Any) -> Any:
        self.trace.guards.attribute(self.kind, "__getitem__")
        if self._example.ndim == 2 or self._is_row:
            wanted = example_of(key) if is_constant(key) else None
            names: list[Any] = wanted if type(wanted) is list else [wanted]
            labels = self._labels()
            if not all(type(name) is str and name in labels for name in names):
                raise self.refusal("indexes {} with something other than the names of columns")
            columns = [self._columns[labels.index(name)] for name in names]
            return self._select(self._example[wanted], columns, self._rows, self._is_row)
        index = held(key)
        if not isinstance(index, Index) or index.low < 0 or not self._has_default_labels():
            raise self.refusal("indexes {} by label")
        return self._at(self._example[index.example()], key, slice(None))

    def at(self, key: Any) -> Any:
        """`iloc[key]`."""
        if self._is_row:
            return self._at(self._example.iloc[example_of(key)], slice(None), key)
        rows, columns = key if type(key) is tuple else (key, slice(None))
        return self._at(self._example.iloc[example_of(key)], rows, columns)

    def _at(self, result: Any, rows: Any, columns: Any) -> Any:
        self.trace.index_types &= {int, *NUMPY.index_types}
        if not is_constant(_ends(columns)):
            raise self.refusal("chooses the columns of {} by the index or the data")
        wanted, count = example_of(columns), len(self._columns)
        if type(wanted) is list:
            chosen = [self._columns[each] for each in positions_of(wanted, count)]
        else:
            _, first, length, stride = span_of(columns, count)
            chosen = [self._columns[first + each * stride] for each in range(length)]
        if type(rows) is slice and all(end is None for end in _ends(rows)):
            return self._select(result, chosen, self._rows, self._is_row)
        if self._rows is not None:
            raise self.refusal("selects rows of {} twice")
        span = span_of(rows, len(self._root))
        return self._select(result, chosen, span, type(rows) is not slice)

    def _select(self, result: Any, columns: list[int], rows: Span | None, is_row: bool) -> Value:
        selection = Selection(self.trace, self._root, result, columns, rows)
        selection._is_row = is_row
        return selection if hasattr(result, "iloc") else selection._array(result)

    def _labels(self) -> list[str]:
        labels = self._root.columns[self._columns].tolist()
        if len(set(labels)) < len(labels) or any(type(label) is not str for label in labels):
            raise self.refusal("uses {} whose columns are not named by distinct strings")
        return list(labels)

    def _has_default_labels(self) -> bool:
        labels = self._root.index
        is_range = type(labels) is sys.modules["pandas"].RangeIndex
        return self._rows is None and is_range and (labels.start, labels.step) == (0, 1)

    def _to_numpy(self, *arguments: Any, **keywords: Any) -> Value:
        call = Call(self.trace, self._example.to_numpy, arguments, keywords)
        call.allow("dtype", "copy", arguments=1)
        result, plain = call.run(), self._example.to_numpy()
        require_constant(call, arguments)
        # A frame converts each column directly, and a row first to its own dtype.
        return self._array(result, plain if self._is_row else result)

    def _array(self, result: Any, first: Any = None) -> Value:
        if not hasattr(result, "dtype") or dtype_of(result) not in NUMBERS:
            raise self.refusal("reads values of {} that are not all NumPy numbers")
        parts = [
            converted(self.trace, part, result if first is None else first, one_by_one=False)
            for part in self._parts()
        ]
        joined = converted(self.trace, build.join(parts, 1), result, one_by_one=False)
        return Array(self.trace, result, build.reshape(joined, shape_of(result)))

    def _parts(self) -> list[Expression]:
        """Rows by columns, for each run of columns that lie side by side in one block."""
        guards, manager = self.trace.guards, self._root._mgr
        runs: list[list[int]] = []  # the block, the first place in it, and the length
        for column in self._columns:
            is_series = self._root.ndim == 1
            block, place = (
                (0, 0) if is_series else (manager.blknos[column], manager.blklocs[column])
            )
            if runs and runs[-1][0] == block and runs[-1][1] + runs[-1][2] == place:
                runs[-1][2] += 1
            else:
                runs.append([int(block), int(place), 1])
        parts = []
        for number, place, length in runs:
            guards.attribute(manager.blocks[number], "mgr_locs")
            values = held(self.trace.admit(guards.attribute(manager.blocks[number], "values")))
            if not isinstance(values, Array):
                raise self.refusal("reads values of {} that are not all NumPy numbers")
            stored = values.expression()
            stored = build.reshape(stored, (1, *stored.shape)[-2:])
            part = build.permute(build.narrow(stored, 0, Span(0, place, length)), (1, 0))
            parts.append(build.narrow(part, 0, self._rows) if self._rows else part)
        return parts


class _ByPosition(Value):
    def __init__(self, trace: Trace, selection: Selection) -> None:
        super().__init__(trace, type(selection.example().iloc))
        self._selection = selection

    def item(self, key: Any) -> Any:
        return self._selection.at(key)


def _ends(part: Any) -> list[Any]:
    return [part.start, part.stop, part.step] if type(part) is slice else [part]


def _value_for(trace: Trace, real: Any) -> Value | None:
    pandas = sys.modules.get("pandas")
    if pandas is None or type(real) not in (pandas.DataFrame, pandas.Series):
        return None
    trace.guards.attribute(trace.guards.attribute(real, "_mgr"), "blocks")
    trace.guards.attribute(real, "index")
    if real.ndim == 2:
        trace.guards.attribute(real, "columns")
    return Selection(trace, real, real, list(range(real.shape[1] if real.ndim == 2 else 1)))


PANDAS = Library(_value_for)
