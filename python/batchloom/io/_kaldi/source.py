"""Kaldi's tables for `io.read`."""

from collections.abc import Iterator, Sequence
from typing import Any

from batchloom.io._kaldi.read import kaldi_records
from batchloom.io._source import Columns, KeyedSource, Record
from batchloom.io._text import numbered_lines
from batchloom.io._utterances import collect


class KaldiSource(KeyedSource):
    """A table of Kaldi's, as the columns `key`, and `features` or `labels`."""

    def open(self) -> list[str]:
        first = next(self.records(), None)
        return ["key", "labels" if first and first[1].dtype.kind == "i" else "features"]

    def records(self) -> Iterator[Record]:
        return kaldi_records(str(self.path) if self.path.exists() else self.label)

    def size_of(self, item: Any) -> int:
        return int(item.nbytes and item.nbytes + 256)  # an empty matrix does not show its width

    def columns_of(self, records: Sequence[Record], names: Sequence[str]) -> Columns:
        return {self.names[1]: collect(records, self.label, {})[1]}


class KaldiText(KeyedSource):
    """The file `text`, whose lines are a key and its words."""

    def open(self) -> list[str]:
        return ["key", "text"]

    def records(self) -> Iterator[Record]:
        for _, line in numbered_lines(self.path, self.options.encoding, any_bytes=False):
            key, *words = line.strip().split(maxsplit=1)
            yield key, "".join(words)

    def columns_of(self, records: Sequence[Record], names: Sequence[str]) -> Columns:
        return {"text": [words for _, words in records]}
