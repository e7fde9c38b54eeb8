"""What a column of cells holds. Each cell keeps its value, or the column stays text."""

import math
import re
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from batchloom.io._csv.numbers import (
    MINUS,
    MISSING,
    choose_mark,
    for_python,
    marks_that_fit,
)
from batchloom.io._csv.records import SPACES
from batchloom.io._numbers import NumberRange
from batchloom.io._source import Note

_BOOLEANS = {"true": True, "false": False}
_PLAIN_INTEGER = re.compile(r"-?(?:0|[1-9]\d{0,17})", re.A)
# As codes, 007 and 7 differ, and so do a telephone number with its plus and without.
_CODE = re.compile(rf"[+\-{MINUS}]?0\d+|\+\d{{8,}}", re.A)
_INTEGER = re.compile(r"[+-]?\d+", re.A)
_LONGEST_INTEGER = 40

Place = tuple[int, str]  # a line, and its cell


class ColumnType:
    """Sees all cells, is settled, and then converts them."""

    def __init__(self, name: str, decimal: str | None, *, looks_numeric: bool) -> None:
        self.name, self._looks_numeric = name, looks_numeric
        self._decimal = decimal
        self.marks = decimal or ".,"  # with which all cells so far are numbers
        self._ranges = {mark: NumberRange() for mark in self.marks}
        self._boolean, self._filled = True, False
        self._missing: Place | None = None
        self._marked: Place | None = None  # the first with a point or a comma
        self._with_comma: Place | None = None
        self._text: Place | None = None  # the first that keeps the column from being numbers
        self._dtype: Any = None

    @property
    def is_empty(self) -> bool:
        return not self._filled and self._missing is not None and not self._missing[1]

    @property
    def proven_mark(self) -> str | None:
        return self.marks if self._marked and not self._text and len(self.marks) == 1 else None

    def see(self, lines: Sequence[int], cells: Sequence[str]) -> None:
        if self._text and not self._boolean:
            return

        def first(among: Collection[str]) -> Place:
            return next(
                (n, c.strip()) for n, c in zip(lines, cells, strict=True) if c.strip() in among
            )

        distinct = set(map(str.strip, cells))
        if not self._missing and not distinct.isdisjoint(MISSING):
            self._missing = first(MISSING)
        if not (values := distinct - MISSING):
            return
        self._filled = True
        self._boolean = self._boolean and all(value.lower() in _BOOLEANS for value in values)
        integers = set(filter(_PLAIN_INTEGER.fullmatch, values))
        for each in self._ranges.values():
            each.see_integers(list(map(int, integers)))
        others = values - integers
        if not self._with_comma and (with_comma := {each for each in others if "," in each}):
            self._with_comma = first(with_comma)
        if others and (words := self._see_others(others)):
            self._text = self._text or first(words)
        elif not self._marked and (
            marked := {each for each in others if "." in each or "," in each}
        ):
            self._marked = first(marked)

    def settle(self, separator: str, marks_elsewhere: Collection[str]) -> list[Note]:
        subject = f"column {self.name!r:.80}"
        if separator == SPACES and self._with_comma and not self._decimal:
            self._text = self._text or self._with_comma  # perhaps a shape, such as ESPnet's 161,80
        if self._filled and self._boolean and not self._missing:
            self._dtype = np.bool_
            return []
        if self._text or not self._filled:
            line, cell = self._text or (0, "")
            why = f"{subject} is text, since line {line:,} has {cell!r:.60}"
            return [Note(why, False)] if self._text and self._looks_numeric else []
        if self._marked and len(self.marks) > 1:
            self.marks = choose_mark(*self._marked, separator, marks_elsewhere)
        self.marks = self.marks[0]
        self._dtype = self._ranges[self.marks].dtype(missing=self._missing is not None)
        if self._dtype is None:
            return [Note(f"{subject} is text, since no dtype holds all its numbers exactly", False)]
        notes = [Note(f"{subject} has a decimal comma", False)] * (
            self.marks == "," and bool(self._marked)
        )
        if self._missing:
            line, cell = self._missing
            notes.append(
                Note(
                    f"{subject} has NaN for missing values, such as {cell!r} in line {line:,}",
                    False,
                )
            )
        return notes

    def unify(self, others: Sequence["ColumnType"]) -> None:
        """Gives this column one type here and in other files. All are settled."""
        every = [self, *others]
        filled = [each for each in every if each._filled]
        dtypes = {each._dtype for each in filled}
        missing = any(each._missing for each in every)
        dtype = np.bool_ if dtypes == {np.bool_} and not missing else None
        if filled and dtypes.isdisjoint([None, np.bool_]):
            numbers = NumberRange()
            for each in filled:
                numbers.include(each._ranges[each.marks])
            dtype = numbers.dtype(missing=missing)
        for each in every:
            each.marks, each._dtype = each.marks[0], dtype

    def convert(self, cells: Sequence[str]) -> Any:
        """An array, or a list of strings."""
        if self._dtype is None:
            shared: dict[str, str] = {}  # a category's name is then held once
            return list(map(shared.setdefault, cells, cells))
        values = {cell: self._value(cell.strip()) for cell in set(cells)}
        return np.fromiter(map(values.__getitem__, cells), self._dtype, len(cells))

    def _value(self, cell: str) -> float:
        if self._dtype is np.bool_:
            return _BOOLEANS[cell.lower()]
        if self._dtype is not np.float64:
            return int(for_python(cell, self.marks))
        return math.nan if cell in MISSING else float(for_python(cell, self.marks))

    def _see_others(self, cells: set[str]) -> set[str]:
        """Returns those that are not numbers, if there are any."""
        if codes := set(filter(_CODE.fullmatch, cells)):
            return codes
        marks = marks_that_fit(cells, self.marks)
        if not marks:
            return {cell for cell in cells if not marks_that_fit([cell], self.marks[0])}
        self.marks = marks
        for mark in marks:
            plain = [for_python(cell, mark) for cell in cells]
            integers = list(filter(_INTEGER.fullmatch, plain))
            self._ranges[mark].see_integers([int(each[:_LONGEST_INTEGER]) for each in integers])
            if len(integers) < len(plain):
                self._ranges[mark].see_floats()
                # Such as the hash 12e45678, which is no infinity.
                if overflows := {
                    c for c in cells if c[-1].isdecimal() and math.isinf(float(for_python(c, mark)))
                }:
                    return overflows
        return set()
