"""The samples of an `Audio` column's rows, as its batches have them."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from batchloom._arrays.offsets import read_only
from batchloom._schema.sizes import Counts
from batchloom.columns._audio.clips import Clips, read_headers
from batchloom.columns._audio.recording import Header, Recording
from batchloom.columns._audio.resampling import Samples, require_soxr, resampled, resampled_length
from batchloom.columns._encoded.attempts import attempt

# How many seconds a recording may be longer, and shorter, than its duration says. Manifests round
# to hundredths, and many programs count an MP3 encoder's padding.
LONGER, SHORTER = 0.01, 0.1
_NOISE = 1e-8  # seconds: more than the error of a float, and far less than a frame
_MOST_COPIED = 1 << 18  # frames of a recording that is copied although only part of it is wanted


class Chunk(NamedTuple):
    clips: Clips
    durations: NDArray[np.float64] | None  # if they stand in for the headers


class Decoder:
    """Decodes the rows of chunks that lie end to end. Safe to use from several threads.

    Args:
        sample_rate: None if the recordings must agree in theirs.
        mono: If false, they must agree in their channels.

    Attributes:
        lengths: The frames of each chunk's rows, or under `durations` the most that they may have.
    """

    def __init__(self, chunks: Sequence[Chunk], sample_rate: int | None, mono: bool) -> None:
        self._chunks, self._resamples, self._mono = chunks, sample_rate is not None, mono
        self._starts = list(accumulate((len(each.clips) for each in chunks), initial=0))
        read_headers([clips for clips, durations in chunks if durations is None])
        filled = [each for each in chunks if len(each.clips)]
        self._model = filled[0].clips.header(0) if filled else Header(0, 1, 1)
        self._model_name = filled[0].clips.name(0) if filled else ""
        self.sample_rate = sample_rate or self._model.sample_rate
        self.frame_shape = () if mono or self._model.channels == 1 else (self._model.channels,)
        for chunk in filled:
            for row, header in _telling_headers(chunk).items():
                self._require_fit(chunk, row, header)
                if header.sample_rate != self.sample_rate:
                    require_soxr()
        self.lengths = [read_only(self._lengths_of(each)) for each in chunks]

    def decode(self, row: int, first: int, end: int) -> Samples:
        """These frames of a row. Under `durations` it may end before `end`."""
        at = bisect_right(self._starts, row) - 1
        chunk, row = self._chunks[at], row - self._starts[at]
        clips = chunk.clips
        is_whole = clips.spans is None and end - first == self.lengths[at][row]
        size = self.lengths[at][row] if clips.headers is None else clips.headers[row, 0]
        with clips.open(row, copy=is_whole or size <= _MOST_COPIED) as recording:
            header = self._checked_header(chunk, row, recording)
            frames = clips.frames(row, header)

            def read(start: int, stop: int) -> Samples:
                samples = recording.read(frames.start + start, frames.start + stop)
                if self.frame_shape:
                    return samples
                return samples[:, 0] if header.channels == 1 else samples.mean(axis=1)

            rates = header.sample_rate, self.sample_rate
            end = min(end, resampled_length(len(frames), *rates))
            if rates[0] == rates[1]:
                return read(first, end)
            return np.ascontiguousarray(resampled(read, len(frames), rates, range(first, end)))

    def try_decode(self, row: int, first: int, end: int) -> Samples | None:
        """What `decode` gives, or None if it has an error to raise."""
        return attempt(self.decode, row, first, end)

    def _lengths_of(self, chunk: Chunk) -> Counts:
        clips, durations = chunk
        if durations is not None:
            return np.ceil((durations + LONGER - 2 * _NOISE) * self.sample_rate).astype(np.int64)
        (headers,) = read_headers([clips])
        lengths: Counts = resampled_length(clips.lengths(), headers[:, 1], self.sample_rate)
        return lengths

    def _checked_header(self, chunk: Chunk, row: int, recording: Recording) -> Header:
        clips, durations = chunk
        if durations is None:
            header, found = clips.header(row), recording.stated
            if found != header and (found[1:] != header[1:] or recording.states_length):
                raise OSError(f"{clips.name(row)} has changed since its header was read")
            return header
        header = recording.header()
        self._require_fit(chunk, row, header)
        return header

    def _require_fit(self, chunk: Chunk, row: int, header: Header) -> None:
        (clips, durations), model = chunk, self._model
        if header.sample_rate != model.sample_rate and not self._resamples:
            raise ValueError(
                f"{clips.name(row)} has a sample rate of {header.sample_rate}, but "
                f"{self._model_name} has {model.sample_rate}; resample them with "
                "replace(sample_rate=...)"
            )
        if header.channels != model.channels and not self._mono:
            raise ValueError(
                f"{clips.name(row)} has a channel count of {header.channels}, but "
                f"{self._model_name} has {model.channels}; mix them down with replace(mono=True)"
            )
        if durations is not None and not fits(header, durations[row]):
            raise ValueError(
                f"{clips.name(row)} lasts {header.frames / header.sample_rate:.3f} seconds, but "
                f"the duration of row {row:,} is {durations[row]:g}; correct that, or have the "
                "headers read with replace(durations=None)"
            )


def _telling_headers(chunk: Chunk) -> dict[int, Header]:
    """By row, a header for each rate and number of channels, as far as those are known."""
    if chunk.durations is not None:
        return chunk.clips.some_headers
    (headers,) = read_headers([chunk.clips])
    rows = np.unique(headers[:, 1] << 20 | headers[:, 2], return_index=True)[1]
    return {row: chunk.clips.header(row) for row in sorted(rows.tolist())}


def fits(header: Header, duration: float) -> bool:
    """Whether a recording is as long as its duration says, but for rounding."""
    return bool(-SHORTER <= header.frames / header.sample_rate - duration <= LONGER + _NOISE)
