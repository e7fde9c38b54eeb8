"""What tables in text and JSON share: each is read for its types, and then for its values."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from batchloom.columns import Ragged
from batchloom.io._source import Columns, Source
from batchloom.io._text import FALLBACKS, TextFile

CHUNK_BYTES = 1 << 22  # of text; parsed, it takes about twenty times as much


class TextSource(Source):
    """A format that is parsed in chunks, whose columns are arrays, `Ragged` or lists."""

    def open_text(self) -> TextFile:
        self.text = TextFile(self.path, self.label, any_bytes=self.options.for_lengths)
        self._types: dict[tuple[str, ...], dict[str, Any]] = {}
        if self.text.encoding in FALLBACKS:
            self.note(f"it is not UTF-8, and is read as {self.text.encoding}")
        return self.text

    def survey(self, names: Sequence[str]) -> dict[str, Any]:
        """Reads the whole file for the type of each column."""
        raise NotImplementedError

    def parse(self, types: dict[str, Any]) -> Iterator[Columns]:
        raise NotImplementedError

    def types_of(self, names: Sequence[str]) -> dict[str, Any]:
        if tuple(names) not in self._types:
            self._types[tuple(names)] = self.survey(names)
        return self._types[tuple(names)]

    def read(self, names: Sequence[str]) -> Columns:
        chunks = list(self.parse(self.types_of(names)))
        return self.as_columns({n: _joined([c.pop(n) for c in chunks]) for n in list(chunks[0])})

    def chunks(self, names: Sequence[str]) -> Iterator[Columns]:
        return map(self.as_columns, self.parse(self.types_of(names)))


def _joined(chunks: list[Any]) -> Any:
    if len(chunks) == 1:
        return chunks[0]
    if isinstance(chunks[0], list):
        return [value for chunk in chunks for value in chunk]
    if isinstance(chunks[0], Ragged):
        lengths = np.concatenate([[0], *(chunk.lengths for chunk in chunks)])
        return Ragged(np.concatenate([chunk.values for chunk in chunks]), lengths.cumsum())
    return np.concatenate(chunks)
