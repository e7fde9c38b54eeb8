"""The values in a JSON file, one at a time, so that the file may be larger than memory."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple, TextIO

import numpy as np

from batchloom._util.limits import MAX_DEPTH, MAX_JSON_VALUE

_BLOCK = 1 << 20
_LONGEST_TOKEN = 16  # outside strings; an error this near the end may be the end of the block
_SPACE = re.compile(r"[\s\x1a\ufeff]*")
_ESCAPE = re.compile(r"\\.")
_STRING = re.compile(r'"[^"]*"')


class Value(NamedTuple):
    line: int  # on which it begins
    value: Any
    size: int  # in characters


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """The json module would keep only the last value of a key."""
    record = dict(pairs)
    if len(record) < len(pairs):
        seen: set[str] = set()
        key = next(key for key, _ in pairs if key in seen or seen.add(key))  # type: ignore[func-returns-value]
        raise ValueError(f"the key {key!r:.60} comes twice in one object")
    return record


class Scanner:
    def __init__(self, file: TextIO) -> None:
        self._file, self._text, self._at, self._line = file, "", 0, 1
        self._decode = json.JSONDecoder(object_pairs_hook=_unique).raw_decode

    def values(self) -> Iterator[Value]:
        """One after another, as in JSON Lines."""
        while self._peek():
            yield self._value()

    def items(self) -> Iterator[Value]:
        """Of the array that the file is."""
        self._expect("[")
        if self._peek() != "]":
            yield self._value()
            while self._peek() == ",":
                self._expect(",")
                yield self._value()
        self._expect("]")
        self._expect("")

    def _peek(self) -> str:
        """The next character that is not a space, or nothing at the end."""
        while True:
            self._advance(_SPACE.match(self._text, self._at).end())  # type: ignore[union-attr]
            if self._at < len(self._text) or not self._read_more():
                return self._text[self._at : self._at + 1]

    def _expect(self, mark: str) -> None:
        if (found := self._peek()) != mark:
            problem = f"has {found!r} where {repr(mark) if mark else 'the end'} belongs"
            raise ValueError(
                f"line {self._line:,} is not JSON: it {problem if found else 'is cut short'}"
            )
        self._advance(self._at + len(mark))

    def _value(self) -> Value:
        self._peek()
        while True:
            try:
                value, end = self._decode(self._text, self._at)
            except json.JSONDecodeError as error:
                cut = error.pos + _LONGEST_TOKEN > len(self._text) or "Unterminated" in error.msg
                if cut and self._read_more():
                    continue
                line = self._line + self._text[self._at : error.pos].rstrip().count("\n")
                raise ValueError(f"line {line:,} is not JSON: {error.msg}") from None
            except RecursionError:
                raise self._too_deep() from None
            except ValueError as error:
                raise ValueError(f"line {self._line:,} cannot be read: {error}") from None
            # A number may go on in the next block.
            if end + _LONGEST_TOKEN <= len(self._text) or not self._read_more():
                break
        if _depth(self._text[self._at : end]) > MAX_DEPTH:
            raise self._too_deep()
        found = Value(self._line, value, end - self._at)
        self._advance(end)
        return found

    def _advance(self, to: int) -> None:
        self._line += self._text.count("\n", self._at, to)
        self._at = to

    def _read_more(self) -> bool:
        """Doubles what is at hand, so that a long value costs time in proportion."""
        held = len(self._text) - self._at
        if held > MAX_JSON_VALUE:
            raise ValueError(
                f"the value in line {self._line:,} is longer than the limit of {MAX_JSON_VALUE:,} "
                "characters; write its rows as JSON Lines"
            )
        block = self._file.read(min(max(held, _BLOCK), MAX_JSON_VALUE + 1 - held))
        if block:
            self._text, self._at = self._text[self._at :] + block, 0
        return bool(block)

    def _too_deep(self) -> ValueError:
        return ValueError(f"line {self._line:,} nests deeper than the limit of {MAX_DEPTH}")


def _depth(text: str) -> int:
    """Or a bound on it, if that is within the limit."""
    if (bound := text.count("[") + text.count("{")) <= MAX_DEPTH:
        return bound
    marks = np.frombuffer(_STRING.sub("", _ESCAPE.sub("", text)).encode(), np.uint8)
    marks = marks[np.isin(marks, list(b"[]{}"))]
    return int(np.where(np.isin(marks, list(b"[{")), 1, -1).cumsum().max(initial=0))
