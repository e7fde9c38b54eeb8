"""safetensors, and what `torch.save` wrote."""

import json
import pickle
import zipfile
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from batchloom._arrays import is_tensor
from batchloom._arrays.mapped_file import map_whole
from batchloom._util.limits import MAX_DEPTH
from batchloom._util.optional import require
from batchloom.columns import Ragged
from batchloom.io._errors import reading
from batchloom.io._source import Columns, Source
from batchloom.io._values import ColumnType, from_values

_MOST_COLUMNS = 4  # of one dtype in a list; more are samples
_KINDS = {"F": "f", "I": "i", "U": "u", "C": "c"}
_DTYPES = {
    f"{kind}{bits}": f"<{_KINDS[kind]}{bits // 8}" for kind in _KINDS for bits in (8, 16, 32, 64)
}


class SafetensorsSource(Source):
    """The library checks the file. It would copy arrays for NumPy, so they are mapped here."""

    def open(self) -> list[str]:
        self._library = require("safetensors", f"reading {self.label}", "safetensors")
        with reading(self.label), self._library.safe_open(self.path, "numpy") as file:
            return list(file.keys())

    def read(self, names: Sequence[str]) -> Columns:
        with self.path.open("rb") as file:
            header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
            start = file.tell()
        return self.without_scalars(
            {name: self._array(name, header[name], start) for name in names}
        )

    def _array(self, name: str, entry: dict[str, Any], start: int) -> Any:
        if dtype := {"BOOL": "?", **_DTYPES}.get(entry["dtype"]):
            return self.map(
                np.dtype(dtype), tuple(entry["shape"]), start + entry["data_offsets"][0]
            )
        torch = require("torch", f"the {entry['dtype']} values of {name!r:.80}", "torch")
        with reading(self.label), self._library.safe_open(self.path, "pt") as file:
            model = file.get_tensor(name)
        if not model.numel():
            return model
        # Copy-on-write, since torch cannot take read-only memory.
        first, end = (start + each for each in entry["data_offsets"])
        stored = map_whole(self.path, "c")[first:end]
        return torch.from_numpy(stored).view(model.dtype).reshape(model.shape)


class TorchSource(Source):
    """Tensors, and lists, tuples and dicts of them. No code in the file runs."""

    def open(self) -> list[str]:
        torch = require("torch", f"reading {self.label}", "torch")
        from batchloom._arrays.torch_files import load_mapped

        with reading(self.label):
            try:
                if zipfile.is_zipfile(self.path):
                    saved = load_mapped(self.path)
                else:
                    saved = torch.load(str(self.path), "cpu", weights_only=True)
            except pickle.UnpicklingError:
                raise ValueError(
                    "it is damaged, or holds more than tensors and plain values, which could run "
                    "any code; if you trust it, use torch.load(..., weights_only=False)"
                ) from None
        named = list(self._named(saved, "", 0))
        self._values = dict(named)
        if len(self._values) < len(named):
            raise ValueError("two of its columns have the same name; rename one")
        return list(self._values)

    def read(self, names: Sequence[str]) -> Columns:
        return self.without_scalars({name: self._column(name) for name in names})

    def _named(self, value: Any, name: str, depth: int) -> Iterator[tuple[str, Any]]:
        if depth > MAX_DEPTH:
            raise ValueError(f"it nests deeper than the limit of {MAX_DEPTH}")
        if isinstance(value, list) and value and isinstance(value[0], (dict, tuple)):
            value = _transposed(value)
        if isinstance(value, (tuple, list)) and not depth and _are_columns(value):
            self.note("each of its tensors is a column, called by its place")
            value = dict(enumerate(value))
        if isinstance(value, dict):
            for key, each in value.items():
                yield from self._named(each, f"{name}.{key}" if name else str(key), depth + 1)
        else:
            yield name or self.stem, value

    def _column(self, name: str) -> Any:
        value = self._values[name]
        if is_tensor(value):
            return value.detach()
        if not isinstance(value, (list, tuple)):
            return np.array(None)  # a single value
        if value and all(map(is_tensor, value)):
            if len({each.dtype for each in value}) > 1:
                raise TypeError(f"the tensors of {name!r:.80} differ in dtype")
            self.note(f"each tensor of {name!r:.80} is a row")
            if len({each.shape for each in value}) == 1:
                return require("torch", "", "torch").stack(list(value)).detach()
            return Ragged.from_list([each.detach() for each in value])
        return from_values(list(value), ColumnType())


def _are_columns(items: Sequence[Any]) -> bool:
    """Whether the items are columns, as in `(x, y)`, rather than a list of sequences."""
    if not (items and all(is_tensor(each) and each.ndim for each in items)):
        return False
    if len(items) > _MOST_COLUMNS and len({(each.dtype, each.ndim) for each in items}) == 1:
        return False
    alike = len({(each.dtype, each.shape[1:]) for each in items}) == 1
    return not alike or (isinstance(items, tuple) and len(set(map(len, items))) == 1)


def _transposed(rows: list[Any]) -> Any:
    """Samples, each a dict or a tuple, as a list for each field."""
    records = [dict(enumerate(row)) if isinstance(row, tuple) else row for row in rows]
    if not all(isinstance(each, dict) and each.keys() == records[0].keys() for each in records):
        return rows
    return {key: [each[key] for each in records] for key in records[0]}
