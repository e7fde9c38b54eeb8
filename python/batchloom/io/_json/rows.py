"""The rows of a table, in each of the ways that JSON is used to hold one."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from itertools import islice
from typing import Any, NamedTuple

from batchloom._util.terminal import listed
from batchloom.io._errors import require_equal_rows
from batchloom.io._json.values import Scanner, Value
from batchloom.io._text import TextFile

VALUE = "value"  # the column, if a row is a bare number or list
KEY = "key"
_OF_LINES = (".jsonl", ".ndjson")


class Row(NamedTuple):
    place: str  # for a message
    fields: dict[str, Any]  # those of nested objects are called `outer.inner`
    size: int


class JsonRows:
    def __init__(self, text: TextFile, suffix: str, note: Callable[[str], None]) -> None:
        self._text, self._note = text, note
        self._is_array = _is_one_array(text, suffix)
        with closing(self._values()) as values:
            first = list(islice(values, 2))
        self._whole: dict[str, Any] | None = None
        if not self._is_array and len(first) == 1 and isinstance(first[0].value, dict):
            record = first[0].value
            nested = all(isinstance(each, dict) for each in record.values())
            if suffix == ".json" or (suffix not in _OF_LINES and nested):
                self._whole = record

    def rows(self, names: Sequence[str] | None = None) -> Generator[Row, None, None]:
        """`names` chooses among lists of unequal length. Without it, all come."""
        if self._whole is None:
            return (_row(f"line {line:,}", value, size) for line, value, size in self._values())
        records = self._records(self._whole, names)
        return (_row(f"row {number:,}", each, 1) for number, each in enumerate(records, 1))

    def _values(self) -> Generator[Value, None, None]:
        with self._text.open() as file:
            yield from Scanner(file).items() if self._is_array else Scanner(file).values()

    def _records(self, whole: dict[str, Any], names: Sequence[str] | None) -> list[Any]:
        lists = {name: each for name, each in whole.items() if isinstance(each, list)}
        if _is_split(lists):
            self._note("'columns' names the cells of the rows in 'data'")
            columns = list(map(str, lists["columns"]))
            records = [dict(zip(columns, row, strict=True)) for row in lists["data"]]
            return _with_index(records, lists.get("index", []))
        if lists:
            if others := [name for name in whole if name not in lists]:
                self._note(f"only its lists are read, not {listed(others)}")
            return self._from_lists(lists, names)
        if len({(type(each) is dict, type(each) is str) for each in whole.values()}) > 1:
            return [whole]  # the fields of one row, since they differ in kind
        inner = [each for each in whole.values() if isinstance(each, dict)]
        if len(inner) == len(whole) > 0 and _are_columns(inner):
            self._note("each key is a column, with a value for each row's key")
            records = [{name: each[row] for name, each in whole.items()} for row in inner[0]]
            return _with_index(records, list(inner[0]))
        if len(inner) == len(whole) == 1 and all(type(e) is dict for e in inner[0].values()):
            self._note(f"the rows are those in {next(iter(whole))!r:.60}")
            return self._records(inner[0], names)
        self._note(f"each key is a row, and is in the column {KEY!r}")
        if any(KEY in each for each in inner):
            return list(whole.values())
        return [{KEY: k, **(v if isinstance(v, dict) else {VALUE: v})} for k, v in whole.items()]

    def _from_lists(self, lists: dict[str, list[Any]], names: Sequence[str] | None) -> list[Any]:
        if len(lists) == 1:
            ((name, items),) = lists.items()
            if items and isinstance(items[0], dict):
                self._note(f"the rows are those in {name!r:.60}")
                return items
        self._note("each list is a column")
        if names is None:
            return [{name: each} for name, items in lists.items() for each in items]
        wanted = {name.partition(".")[0] for name in names} | set(names)
        lists = {name: items for name, items in lists.items() if name in wanted}
        require_equal_rows({name: len(items) for name, items in lists.items()})
        return [dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True)]


def _is_one_array(text: TextFile, suffix: str) -> bool:
    """Rather than JSON Lines with an array in each."""
    with text.open() as file:
        start = file.read(1 << 20).lstrip()
    line, _, rest = start.partition("\n")
    closed = line.rstrip().endswith("]") and line.count("[") == line.count("]")
    if not start.startswith("[") or (closed and rest.lstrip().startswith("[")):
        return False
    return suffix not in _OF_LINES or line.strip() == "[" or line[1:].lstrip().startswith("{")


def _is_split(lists: dict[str, list[Any]]) -> bool:
    """As pandas writes with `orient="split"`."""
    if not {"columns", "data"} <= lists.keys() <= {"columns", "data", "index"}:
        return False
    width = len(lists["columns"])
    distinct = len(set(map(str, lists["columns"]))) == width
    return distinct and all(isinstance(row, list) and len(row) == width for row in lists["data"])


def _are_columns(inner: list[dict[str, Any]]) -> bool:
    """As pandas writes by default. Rows, too, would have the same keys, but not one type each."""
    rows = inner[0].keys()
    types = [set(map(type, each.values())) for each in inner]
    by_type = all(len(each) == 1 for each in types) and len(set().union(*types) - {float}) > 1
    return (by_type or all(map(str.isdecimal, rows))) and all(e.keys() == rows for e in inner)


def _with_index(records: list[dict[str, Any]], index: list[Any]) -> list[dict[str, Any]]:
    """Adds pandas' index, unless it only counts the rows."""
    if len(index) != len(records) or list(map(str, index)) == list(map(str, range(len(index)))):
        return records
    return [{KEY: key, **record} for key, record in zip(index, records, strict=True)]


def _row(place: str, value: Any, size: int) -> Row:
    if not isinstance(value, dict):
        return Row(place, {VALUE: value}, size)
    if dict not in map(type, value.values()):
        return Row(place, value, size)
    pairs = list(_flattened(value, ""))
    if len(fields := dict(pairs)) < len(pairs):
        raise ValueError(f"{place} has a key with a dot that is also the path of a nested one")
    return Row(place, fields, size)


def _flattened(record: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value
