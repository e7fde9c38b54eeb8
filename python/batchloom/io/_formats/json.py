"""JSON and JSON Lines, in each of the ways that they are used to hold a table."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

from batchloom._util.limits import MAX_CELLS_A_VALUE, MAX_COLUMNS, MAX_DEPTH, MAX_JSON_VALUE
from batchloom._util.terminal import listed
from batchloom.io._errors import require_equal_rows
from batchloom.io._tables import Block, TableFile, is_asked_for
from batchloom.io._text import TextReader, lines_in

VALUE = "value"  # the column, if a row is a bare number or list
_BLOCK = 1 << 18  # characters; its values are converted while they are still in the cache
_FEW_CELLS = 1 << 24
_BETWEEN_LINES = re.compile(r"(\s|\ufeff)*")
_BETWEEN_ITEMS = re.compile(r"\s*([,\]])\s*")
_LINES_OF_ARRAYS = re.compile(r"\[.*\]\s*[\r\n]\s*\[")


class JsonFile(TableFile):
    def open(self) -> list[str]:
        return list(next(self.blocks(None, whole=False, for_names=True)).columns)

    def blocks(
        self, columns: Sequence[str] | None, *, whole: bool, for_names: bool = False
    ) -> Iterator[Block]:
        keys: dict[str, None] = {}
        rows = values = 0
        with self.text() as text:
            for records in self._records(text, columns, for_names):
                self.track_text()
                flat = [_flattened(each) for each in records]
                keys.update(dict.fromkeys(chain.from_iterable(flat)))
                if len(keys) > MAX_COLUMNS:
                    raise ValueError(f"it has more than the limit of {MAX_COLUMNS:,} keys")
                names = [key for key in keys if is_asked_for(key, columns)]
                rows, values = rows + len(flat), values + sum(map(len, flat))
                if for_names:
                    flat = []
                elif rows * len(names) > max(_FEW_CELLS, MAX_CELLS_A_VALUE * values):
                    raise ValueError(
                        f"its rows share so few of their {len(keys):,} keys that nearly all cells "
                        "would be missing; choose among them with columns=[...] or --columns"
                    )
                yield Block(len(flat), {name: [row.get(name) for row in flat] for name in names})

    def _records(
        self, text: TextReader, columns: Sequence[str] | None, for_names: bool
    ) -> Iterator[list[Any]]:
        suffix = f".{self.options.format}" if self.options.format else self.suffix
        start = text.read(_BLOCK, whole_lines=False).lstrip()
        is_array = start.startswith("[") and not _LINES_OF_ARRAYS.match(start)
        if of_lines := suffix in (".jsonl", ".ndjson"):  # where "[1, 2]" is one row
            is_array = is_array and bool(re.match(r"\[\s*[{\r\n]", start))
        blocks = _values(text, start, is_array=is_array)
        first = next(blocks)
        if len(first) == 1 and isinstance(first[0], dict) and not (is_array or of_lines):
            first += chain.from_iterable(next(blocks, []) for _ in range(2))
            nested = all(isinstance(each, dict) for each in first[0].values())
            if len(first) == 1 and (suffix == ".json" or nested):
                first = self._rows_in(first[0], columns, for_names)
        return chain([first], blocks)

    def _rows_in(self, table: dict[str, Any], columns: Any, for_names: bool) -> list[Any]:
        """The rows of one object that holds a whole table."""
        lists = {name: each for name, each in table.items() if isinstance(each, list)}
        inner = [each for each in table.values() if isinstance(each, dict)]
        if {"columns", "data"} <= lists.keys() <= {"columns", "data", "index"}:  # pandas' "split"
            rows = [
                _unique(zip(map(str, lists["columns"]), row, strict=True)) for row in lists["data"]
            ]
            return _with_index(rows, lists.get("index", []))
        if lists:
            if others := [name for name in table if name not in lists]:
                self.note(f"only its lists are read, not {listed(others)}")
            (name, items), *more = lists.items()
            if not more and items and isinstance(items[0], dict):
                self.note(f"the rows are those in {name!r:.60}")
                return items
            self.note("each list is a column")
            if for_names:
                return [{name: each} for name, items in lists.items() for each in items[:100]]
            lists = {name: each for name, each in lists.items() if is_asked_for(name, columns)}
            require_equal_rows({name: len(items) for name, items in lists.items()})
            return [dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True)]
        if len({(type(each) is dict, type(each) is str) for each in table.values()}) > 1:
            return [table]  # the fields of one row, since they differ in kind
        if inner and _are_columns(inner):
            self.note("each key is a column, with a value for each row's key")
            rows = [{name: each[row] for name, each in table.items()} for row in inner[0]]
            return _with_index(rows, list(inner[0]))
        if len(inner) == 1 and all(type(each) is dict for each in inner[0].values()):
            self.note(f"the rows are those in {next(iter(table))!r:.60}")
            return self._rows_in(inner[0], columns, for_names)
        self.note("each key is a row, and is in the column 'key'")
        return [{"key": k, **(v if inner else {VALUE: v})} for k, v in table.items()]


def _values(text: TextReader, held: str, *, is_array: bool) -> Iterator[list[Any]]:
    """The items of one array, or else one value after another, in one block or more."""
    decode = json.JSONDecoder(object_pairs_hook=_unique).raw_decode
    between = (_BETWEEN_ITEMS if is_array else _BETWEEN_LINES).match
    held, closed = held[is_array:], False
    while True:
        if len(held) > MAX_JSON_VALUE:
            raise ValueError(
                f"a value is longer than the limit of {MAX_JSON_VALUE:,} characters; write its "
                "rows as JSON Lines"
            )
        # Doubling what is held gives a long value a cost in proportion to its length.
        size = min(max(len(held), _BLOCK), MAX_JSON_VALUE + 1 - len(held))
        more = text.read(size, whole_lines=False)
        held, values, at = (held + more).lstrip(), [], 0
        if is_array and not closed and held.startswith("]"):
            at, closed = 1, True
        try:
            while at < len(held) and not closed:
                value, end = decode(held, at)
                gap = between(held, end)
                if gap is None or (more and len(held) - end < 32):  # a number may go on
                    raise json.JSONDecodeError("it is cut short, or lacks a comma", held, end)
                values.append(value)
                at, closed = gap.end(), gap[1] == "]"
            if is_array and (held[at:].strip() or not (closed or more)):
                raise json.JSONDecodeError("it is cut short, or goes on after its array", held, at)
        except (ValueError, RecursionError) as error:
            where = getattr(error, "pos", at)
            may_go_on = len(held[where:].strip()) < 32 or "Unterminated" in str(error)
            if not (more and may_go_on):
                line = text.line - lines_in(
                    held[len(held[:where].rstrip()) if where > at else at :]
                )
                if isinstance(error, RecursionError):
                    raise ValueError(f"it nests deeper than the limit of {MAX_DEPTH}") from None
                problem = getattr(error, "msg", error)
                raise ValueError(f"line {line:,} is not JSON: {problem}") from None
        if values or not more:
            yield values
        if not more:
            return
        held = held[at:]


def _unique(pairs: Any) -> dict[str, Any]:
    """The json module would keep only the last value of a key."""
    record = dict(pairs := list(pairs))
    if len(record) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {key!r:.60} comes twice in one object")
    return record


def _flattened(record: Any, depth: int = 1) -> dict[str, Any]:
    """The fields of a row. Those of nested objects are called `outer.inner`."""
    if type(record) is not dict:
        return {VALUE: record}
    if depth > MAX_DEPTH:
        raise ValueError(f"it nests deeper than the limit of {MAX_DEPTH}")
    if dict not in map(type, record.values()):
        return record
    pairs: list[tuple[str, Any]] = []
    for key, value in record.items():
        inner = _flattened(value, depth + 1).items() if type(value) is dict else None
        pairs += [(key, value)] if inner is None else [(f"{key}.{n}", each) for n, each in inner]
    return _unique(pairs)


def _are_columns(inner: list[dict[str, Any]]) -> bool:
    """Whether they are columns, as pandas writes them. Rows would not have one type each."""
    rows = inner[0].keys()
    types = [set(map(type, each.values())) for each in inner]
    by_type = all(len(each) == 1 for each in types) and len(set().union(*types) - {float}) > 1
    return (by_type or all(map(str.isdecimal, rows))) and all(e.keys() == rows for e in inner)


def _with_index(rows: list[dict[str, Any]], index: list[Any]) -> list[dict[str, Any]]:
    """Adds pandas' index, unless it only counts the rows."""
    if len(index) != len(rows) or list(map(str, index)) == list(map(str, range(len(index)))):
        return rows
    return [{"key": key, **row} for key, row in zip(index, rows, strict=True)]
