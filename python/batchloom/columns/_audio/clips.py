"""The rows of an `Audio` column: where each lies, how long it is, and its samples."""

import io
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from functools import cached_property, partial
from itertools import accumulate, groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from batchloom._schema.shards import Shard
from batchloom._schema.sizes import Counts
from batchloom._util.cores import available_threads
from batchloom._util.optional import require
from batchloom._util.terminal import StatusLine
from batchloom.columns._audio.recording import Header, Recording, open_recording
from batchloom.columns._encoded.chunks import Encoded, ListedFiles

_HEADERS_AT_ONCE = 64
_SAMPLED = 16  # headers
_MOST_THREADS = 8  # more would only wait for the GIL
_OVERSHOOT = 0.5  # seconds. As in Kaldi, a span that ends so far past its recording ends with it.
_IN_FLAC, _FLAC_CHANNELS = ("PCM_S8", "PCM_16", "PCM_24"), 8


class Clips:
    """Recordings, or a span of each.

    Args:
        encoded: Chunks of files, which lie end to end.
        spans: Each row's start and end in seconds. An end below 0 is the recording's.
        order: The file that each row is, unless the rows are all the files as they lie.
    """

    def __init__(
        self,
        encoded: Sequence[Encoded],
        spans: NDArray[np.float64] | None = None,
        order: Counts | None = None,
    ) -> None:
        self.encoded, self.spans, self.order = encoded, spans, order
        self.headers: Counts | None = None  # a `Header` for each row, once they have been read
        self._starts = list(accumulate(map(len, encoded), initial=0))

    def __len__(self) -> int:
        return self._starts[-1] if self.order is None else len(self.order)

    def name(self, row: int) -> str:
        """A row's name, for errors."""
        chunk, own = self._find(row)
        return chunk.name(own) or f"the recording in row {row:,}"

    def path(self, row: int) -> str:
        """A row's path, if it is the whole of a file of its own, or else nothing."""
        chunk, own = self._find(row)
        is_file = isinstance(chunk, ListedFiles) and self.spans is None
        return chunk.name(own) if is_file else ""

    def open(self, row: int, *, copy: bool = False) -> AbstractContextManager[Recording]:
        chunk, own = self._find(row)
        return open_recording(chunk.open(own), partial(self.name, row), copy=copy)

    def header(self, row: int) -> Header:
        if self.headers is not None:
            return Header(*self.headers[row].tolist())
        with self.open(row) as recording:
            return recording.header()

    @cached_property
    def some_headers(self) -> dict[int, Header]:
        """The headers of a few rows from all over, which show most mistakes in a manifest."""
        rows = range(0, len(self), len(self) // _SAMPLED + 1)
        return {row: self.header(row) for row in rows}

    def frames(self, row: int, header: Header) -> range:
        """Those of its recording's frames that a row has."""
        if self.spans is None:
            return range(header.frames)
        seconds = self.spans[row].tolist()
        start, end = (round(each * header.sample_rate) for each in seconds)
        if seconds[1] < 0 or header.frames < end <= header.frames + header.sample_rate * _OVERSHOOT:
            end = header.frames
        if not 0 <= start <= end <= header.frames:
            raise ValueError(
                f"row {row:,} is from {seconds[0]:g} to {seconds[1]:g} seconds, which is not "
                f"within the {header.frames / header.sample_rate:g} of {self.name(row)}"
            )
        return range(start, end)

    def lengths(self) -> Counts:
        """Each row's frames at its own rate."""
        (headers,) = read_headers([self])
        if self.spans is None:
            return headers[:, 0]
        return np.array([len(self.frames(r, self.header(r))) for r in range(len(self))], np.int64)

    def seconds(self) -> NDArray[np.float64]:
        (headers,) = read_headers([self])
        return np.divide(self.lengths(), headers[:, 1], dtype=np.float64)

    def shards(self) -> Iterator[Shard]:
        """A shard for each chunk, or just one if an `order` takes the rows from any chunk."""
        stored = (chunk.shard() for chunk in self.encoded)
        if self.order is None:
            yield from stored
        else:
            size = sum(each.bytes for each in stored)
            yield Shard(len(self), size * len(self) // max(self._starts[-1], 1))

    def as_file(self, row: int) -> tuple[bytes, Header]:
        """A row's file as it is. A span becomes a file of its own, with no sample changed."""
        chunk, own = self._find(row)
        header = self.header(row)
        frames = self.frames(row, header)
        if len(frames) == header.frames:
            with chunk.open(own) as whole:
                return whole.read(), header
        with self.open(row) as recording:
            samples, subtype = recording.read(frames.start, frames.stop), recording.subtype
        return _lossless(samples, header.sample_rate, subtype), header._replace(frames=len(frames))

    def _headers_of(self, rows: range) -> Iterator[Header]:
        for _, same in groupby(rows, lambda row: row if self.spans is None else self.name(row)):
            first, *others = same
            yield from [self.header(first)] * (1 + len(others))

    def _find(self, row: int) -> tuple[Encoded, int]:
        row = row if self.order is None else int(self.order[row])
        at = bisect_right(self._starts, row) - 1
        return self.encoded[at], row - self._starts[at]


def _lossless(samples: NDArray[np.float32], sample_rate: int, subtype: str) -> bytes:
    """A file of samples that were decoded from this subtype."""
    file, write = io.BytesIO(), require("soundfile", "saving audio", "audio").write
    if subtype in _IN_FLAC and samples.size and samples.shape[1] <= _FLAC_CHANNELS:
        # As integers, since libsndfile scales floats differently as it reads and as it writes.
        write(file, (samples * 2**31).astype(np.int32), sample_rate, subtype, format="FLAC")
    else:
        write(file, samples, sample_rate, "FLOAT", format="WAV")
    return file.getvalue()


def read_headers(every: Sequence[Clips]) -> list[Counts]:
    """The `headers` of each, which are read now if they have not been."""
    from concurrent.futures import ThreadPoolExecutor  # slow to import

    def read(task: tuple[Clips, range]) -> None:
        clips, rows = task
        found[clips][rows.start : rows.stop] = list(clips._headers_of(rows))

    found = {
        c: np.empty((len(c), len(Header._fields)), np.int64) for c in every if c.headers is None
    }
    tasks = [
        (clips, range(len(clips))[first : first + _HEADERS_AT_ONCE])
        for clips in found
        for first in range(0, len(clips), _HEADERS_AT_ONCE)
    ]
    done, total = 0, sum(map(len, found))
    pool = ThreadPoolExecutor(min(available_threads(), _MOST_THREADS))
    try:
        with StatusLine(delay=1) as status:
            for (_, rows), _ in zip(tasks, pool.map(read, tasks), strict=True):
                done += len(rows)
                status.show(f"reading the headers of audio: {done:,} of {total:,}")
    finally:
        pool.shutdown(cancel_futures=True)
    for clips, headers in found.items():
        clips.headers = headers
    known: list[Any] = [clips.headers for clips in every]
    return known
