"""Each kind of column as people batch it without batchloom. It is both a peer and the check."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from batchloom._arrays.offsets import Offsets
from batchloom._util.optional import require
from batchloom.columns import (
    Audio,
    Cast,
    ChunkedColumn,
    Graphs,
    Images,
    Objects,
    Ragged,
    Sparse,
    as_chunked,
    files_of,
    require_soxr,
)
from batchloom.io._internal import IMAGE_SIZE, all_rows, require_memory

Rows = NDArray[np.int64]
Fields = dict[str, Any]  # by what a batch's key has after the column's name

SHORTER_SIDE = 256
_MOST_FILES = 1024  # of images or audio
_PLAIN_PADDING: dict[str, Any] = {"pad_value": 0, "pad_multiple": 1, "pad_side": "right"}
_PLAIN_PADDING.update(time_major=False, shift=0, mask=False)


class ByHand:
    """`column` is the same data for batchloom, with the options that `join` has."""

    library = "NumPy"
    column: Any

    def item(self, row: int) -> Any:
        """What a dataset's `__getitem__` would give."""
        raise NotImplementedError

    def join(self, items: Sequence[Any]) -> Fields:
        raise NotImplementedError

    def take(self, rows: Rows) -> Fields:
        return self.join([self.item(row) for row in rows.tolist()])


class Indexed(ByHand):
    def __init__(self, column: Any, values: NDArray[Any], dtype: Any = None) -> None:
        self.column, self.values, self.dtype = column, np.asarray(values), dtype

    def item(self, row: int) -> Any:
        return self.values[row]

    def join(self, items: Sequence[Any]) -> Fields:
        return {"": np.array(items, self.dtype or self.values.dtype.newbyteorder("="))}

    def take(self, rows: Rows) -> Fields:
        # take() is the fastest way, except that it first copies the whole of a strided array.
        taken = self.values.take(rows, 0) if self.values.flags.c_contiguous else self.values[rows]
        return {"": taken.astype(self.dtype) if self.dtype else taken}


class _List(ByHand):
    def __init__(self, column: ChunkedColumn) -> None:
        self.column, self._values = column, all_rows(column)

    def item(self, row: int) -> Any:
        return self._values[row]

    def join(self, items: Sequence[Any]) -> Fields:
        return {"": list(items)}

    def take(self, rows: Rows) -> Fields:
        return {"": list(map(self._values.__getitem__, rows.tolist()))}


class _Sequences(ByHand):
    def __init__(self, column: ChunkedColumn) -> None:
        self.column = column.map(lambda each: each.replace(**_PLAIN_PADDING, dtype=None))
        arrays = _arrays_of(column)
        self._values, self._offsets = arrays["values"], _offsets(arrays["offsets"])

    def item(self, row: int) -> Any:
        return self._values[self._offsets[row] : self._offsets[row + 1]]

    def join(self, items: Sequence[Any]) -> Fields:
        lengths = np.array([len(each) for each in items])
        padded = np.zeros((len(items), lengths.max(), *self._values.shape[1:]), self._values.dtype)
        for line, each in zip(padded, items, strict=True):
            line[: len(each)] = each
        return {"": padded, "_lengths": lengths}


class _SparseRows(ByHand):
    library = "SciPy"

    def __init__(self, column: ChunkedColumn) -> None:
        scipy = require("scipy.sparse", "timing sparse rows", "sparse")
        self.column = column.map(lambda each: each.replace(dense=False, dtype=None))
        arrays = _arrays_of(column)
        shape = len(column), next(column.stored()).options["width"]
        parts = arrays["values"], arrays["indices"], _offsets(arrays["offsets"])
        self._matrix = scipy.csr_matrix(parts, shape, copy=True)
        self._matrix.sum_duplicates()  # and sorts each row, as batchloom does

    def item(self, row: int) -> Any:
        return row  # SciPy is far quicker at taking them together

    def join(self, items: Sequence[Any]) -> Fields:
        return self.take(np.array(items))

    def take(self, rows: Rows) -> Fields:
        return {"": self._matrix[rows]}


class _JoinedGraphs(ByHand):
    def __init__(self, column: ChunkedColumn) -> None:
        self.column = column.map(lambda each: each.replace(graph_index=False, pad_to=None))
        arrays, cut_by = _arrays_of(column), next(column.stored()).cut_by
        self._fields, self._indices = {}, {"_senders", "_receivers"}
        for role, values in arrays.items():
            group, _, name = role.partition(":")
            key = f"_n_{name}" if group == "offsets" else f"_{name or group}"
            lengths = arrays[cut_by[role]] if role in cut_by else np.ones(len(column), np.int64)
            self._fields[key] = values, _offsets(lengths)
            if group == "index":
                self._indices.add(key)

    def item(self, row: int) -> Any:
        return {key: values[at[row] : at[row + 1]] for key, (values, at) in self._fields.items()}

    def join(self, items: Sequence[Any]) -> Fields:
        joined = {key: np.concatenate([each[key] for each in items]) for key in self._fields}
        starts = _offsets(joined["_n_node"])[:-1]
        for key in self._indices:
            shifts = np.repeat(starts, [len(each[key]) for each in items])
            joined[key] = (joined[key].T + shifts).T
        return joined


class Pictures(ByHand):
    """The usual recipe for evaluation. Of encoded images, only the first are kept."""

    library = "Pillow"

    def __init__(self, column: ChunkedColumn) -> None:
        require("PIL.Image", "timing images", "images")
        self.column = column.map(lambda each: Images(each, size=IMAGE_SIZE, resize=SHORTER_SIDE))
        self.sources = [column[row] for row in range(min(len(column), _MOST_FILES))]

    def item(self, row: int) -> Any:
        from PIL import Image

        source = self.sources[row]
        if isinstance(source, np.ndarray):  # with any number of channels
            planes = [Image.fromarray(plane) for plane in source.transpose(2, 0, 1)]
            pixels = np.stack([_centre(plane) for plane in planes])
        else:
            with Image.open(io.BytesIO(source) if isinstance(source, bytes) else source) as image:
                pixels = _centre(image.convert("RGB")).transpose(2, 0, 1)
        return pixels.astype(np.float32, order="C") / np.float32(255)

    def join(self, items: Sequence[Any]) -> Fields:
        return {"": np.stack(items)}


class Recordings(_Sequences):
    """Audio files, each read whole. Only the first are kept."""

    library = "soundfile"

    def __init__(self, column: ChunkedColumn) -> None:
        self.column = column.map(lambda each: each.replace(**_PLAIN_PADDING, durations=None))
        self.sources = files_of(self.column, _MOST_FILES)
        self._values = self.column[0]
        first: Any = self.column.chunks[0]
        self._rate = first.sample_rate

    def item(self, row: int) -> Any:
        import soundfile

        source = self.sources[row]
        file = io.BytesIO(source) if isinstance(source, bytes) else source
        samples, rate = soundfile.read(file, dtype="float32")
        samples = samples.mean(axis=1) if samples.ndim > self._values.ndim else samples
        return samples if rate == self._rate else require_soxr().resample(samples, rate, self._rate)


def by_hand(given: Any, *, mmap: bool) -> ByHand:
    if isinstance(given, np.memmap) and not mmap:
        require_memory(given.nbytes, "pass --mmap to leave it on disk")
        given = np.array(given)
    if isinstance(given, np.ndarray):
        return Indexed(given, given)
    column = as_chunked(given)
    first = column.chunks[0]
    kinds = {Objects: _List, Ragged: _Sequences, Sparse: _SparseRows, Graphs: _JoinedGraphs}
    for kind, helper in {**kinds, Images: Pictures, Audio: Recordings}.items():
        if isinstance(first, kind):
            return helper(column)
    values = _arrays_of(column)["values"]
    if isinstance(first, Cast):
        return Indexed(column, values, np.dtype(next(column.stored()).options["dtype"]))
    # A tensor may have a dtype that NumPy lacks, whose bits are then batched as integers.
    return Indexed(values if hasattr(given, "detach") else column, values)


def _arrays_of(column: ChunkedColumn) -> dict[str, NDArray[Any]]:
    """Each of a column's arrays in one, with lengths in place of offsets."""
    stored = [each.arrays for each in column.stored()]
    chunks = {role: [_as_array(each[role]) for each in stored] for role in stored[0]}
    if len(stored) == 1:
        return {role: only for role, (only,) in chunks.items()}
    require_memory(sum(chunk.nbytes for each in chunks.values() for chunk in each))
    return {role: np.concatenate(each) for role, each in chunks.items()}


def _as_array(stored: Any) -> NDArray[Any]:
    return stored.lengths if isinstance(stored, Offsets) else np.asarray(stored.array())


def _offsets(lengths: NDArray[Any]) -> Rows:
    return np.concatenate([[0], lengths.cumsum()])


def _centre(image: Any) -> NDArray[np.uint8]:
    """As torchvision's `Resize` and `CenterCrop` make it."""
    from PIL.Image import Resampling

    short = min(image.size)
    size = [
        SHORTER_SIDE if side == short else int(SHORTER_SIDE * side / short) for side in image.size
    ]
    left, top = (round((side - IMAGE_SIZE) / 2) for side in size)
    resized = image.resize(size, Resampling.BILINEAR)
    return np.asarray(resized.crop((left, top, left + IMAGE_SIZE, top + IMAGE_SIZE)))
