from collections.abc import Sequence

from batchloom.io._saved import load
from batchloom.io._source import Columns, Source


class SavedSource(Source):
    """A folder that `save` wrote."""

    def open(self) -> list[str]:
        self._columns = load(self.path)
        return list(self._columns)

    def read(self, names: Sequence[str]) -> Columns:
        return {name: self._columns[name] for name in names}
