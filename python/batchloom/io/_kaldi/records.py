"""Walks an archive or a list, record by record."""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any, cast

from batchloom._arrays.mapped_file import map_whole
from batchloom._util.optional import require
from batchloom.io._kaldi import binary, other_files, text
from batchloom.io._kaldi.specifiers import KaldiTable
from batchloom.io._kaldi.values import Data, KaldiValue, RecordError

MAX_KEY_BYTES = 4096

_SPACE = re.compile(rb"[\s\x1a]*(?:\xef\xbb\xbf\s*)?")  # with DOS's end of file, and a BOM
_KEY = re.compile(rb"([^\x00-\x20\x7f]{1,%d})(?:[ \t]|(?=[\r\n]))" % MAX_KEY_BYTES)
_NO_KEY = re.compile(rb"\0B|\[\s")
_MAPS_KEPT = 16
_BYTES_DESCRIBED = 300


class Records:
    """The keys and values of a table. Their kind is that of the first which is not empty."""

    def __init__(self, table: KaldiTable) -> None:
        # Needed only for compressed matrices, but a table may have its first one anywhere.
        self._library = require("kaldi_native_io", "reading Kaldi files", "kaldi")
        self._table = table
        self._contents = lru_cache(_MAPS_KEPT)(_mapped)

    def first_kind(self) -> str:
        def peek(data: Data, start: int, _: Path) -> tuple[str | None, int]:
            if data[start : start + 2] == binary.MARK:
                return binary.kind_at(data, start + 2)
            return text.kind_at(data, start)

        return next((kind for _, kind in self._walk(peek, None) if kind), "matrix")

    def read(self, kind: str) -> Iterator[tuple[str, KaldiValue]]:
        def parse(data: Data, start: int, file: Path) -> tuple[KaldiValue, int]:
            if data[start : start + 2] == binary.MARK:
                return binary.parse(data, start + 2, kind, lambda: self._decompress(file, start))
            value, end = text.parse(data, start, kind)
            if end == len(data) and kind in ("alignment", "posterior"):
                self._refuse_if_cut(data, start)
            return value, end

        return self._walk(parse, kind)

    def _walk(
        self, parse: Callable[[Data, int, Path], tuple[Any, int]], kind: str | None
    ) -> Iterator[tuple[str, Any]]:
        table = self._table
        last_key, origin, data, start = None, "", self._contents(table.file), 0
        try:
            for key, file, start, origin, _ in table.entries or ():  # noqa: B007
                data = self._contents(file)
                if start >= len(data):
                    raise RecordError("the file ends before that")
                yield key, parse(data, start, file)[0]
                last_key = key
            end = len(data) if table.entries is not None else _after_space(data, 0)
            while end < len(data):
                start = end
                key, start = self._key_at(data, start, first=last_key is None)
                value, end = parse(data, start, table.file)
                yield key, value
                last_key, end = key, _after_space(data, end)
        except RecordError as error:
            head = data[start : start + _BYTES_DESCRIBED]
            if last_key is None and (told := other_files.describe(table.name, head)):
                raise OSError(told) from None
            place = f"after the key {last_key!r:.80}" if last_key else "before its first key"
            place += f" (at {origin})" if origin else ""
            place += f", read as {kind} data" if kind else ""
            line = "" if error.at is None else f"on line {_line_number(data, error.at):,}, "
            raise OSError(f"{table.name} is cut short or corrupt {place}: {line}{error}") from None
        if last_key is None:
            raise OSError(f"{table.name} is empty")

    def _key_at(self, data: Data, start: int, *, first: bool) -> tuple[str, int]:
        """A record's key, and where its value starts. A global cmvn.ark, say, has no key."""
        if first and _NO_KEY.match(data, start):
            return Path(self._table.name).name.partition(".")[0] or self._table.name, start
        match = _KEY.match(data, start)
        if match is None:
            raise RecordError(f"a key of at most {MAX_KEY_BYTES:,} bytes and a space must follow")
        return match[1].decode(errors="surrogateescape"), match.end()

    def _decompress(self, file: Path, start: int) -> Any:
        return self._library.FloatMatrix.read(f"{file}:{start}").numpy().copy()

    def _refuse_if_cut(self, data: Data, start: int) -> None:
        """People leave out the last newline. Kaldi, which puts a space before each, does not."""
        newline = data.rfind(b"\n", 0, start)
        if newline > 0 and data[newline - 1] == ord(" "):
            raise RecordError("its last line has no newline; add one if the line is whole")


def _mapped(path: Path) -> Data:
    if path.stat().st_size == 0:
        return b""
    return cast("Data", map_whole(path).base)


def _after_space(data: Data, start: int) -> int:
    match = _SPACE.match(data, start)
    return match.end() if match else start


def _line_number(data: Data, at: int) -> int:
    step = 1 << 24
    return 1 + sum(data[first : min(first + step, at)].count(b"\n") for first in range(0, at, step))
