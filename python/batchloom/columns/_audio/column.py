import sys
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, Literal, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike, NDArray

from batchloom import _core
from batchloom._arrays import borrow
from batchloom._arrays.borrowed import BorrowedArray
from batchloom._arrays.offsets import offsets_of, read_only
from batchloom._listing.shards import Shards
from batchloom._schema.description import Description
from batchloom._schema.fields import BuildContext, Kernel
from batchloom._schema.sizes import Sequences
from batchloom._util.checks import flag, optional_integer
from batchloom._util.limits import MAX_LENGTH
from batchloom.columns._audio.clips import Clips, read_headers
from batchloom.columns._audio.decoder import LONGER, SHORTER, Chunk, Decoder, fits
from batchloom.columns._audio.recording import Header
from batchloom.columns._column import Column, checked_row
from batchloom.columns._concat import as_chunked
from batchloom.columns._copy_rows import Rows
from batchloom.columns._encoded.chunks import JoinedFiles, from_state, paths_in
from batchloom.columns._encoded.sources import files_in, tar_members
from batchloom.columns._ragged import Ragged

_MAX_SAMPLE_RATE = 1 << 20
_MAX_SECONDS = MAX_LENGTH // _MAX_SAMPLE_RATE
_SAVED_AT_ONCE = 16 << 20  # bytes
_FEW = 16  # up to one header in so many is read by itself, with no threads and no progress shown


class Audio(Column):
    """Recordings that stay encoded, and are decoded for each batch on the loader's threads.

    It batches as a `Ragged` of float32 does: for a column called `x`, a batch holds `x`, padded,
    and `x_lengths`. A row has the shape (frames,) for one channel, and (frames, channels) for more.
    A plan's lengths count frames, and a plan that crops reads only the frames that it needs.

    Args:
        sources: WAV, FLAC, MP3, Opus or Vorbis files: a list of paths or of bytes, a column of
            Arrow's or of Hugging Face's, or tar shards.
        durations: Each recording's seconds, which save reading every header before the first
            batch. They may be rounded: a batch has room for 0.01 seconds more, and holds each
            recording whole, with its true length. One that is longer still, or shorter by over
            0.1 seconds, is an error. A plan that cuts or joins rows reads the headers all the same.
        sample_rate: The rate to resample to. By default the recordings must all have one rate.
        mono: Whether to average the channels. Otherwise all must have the same number.
        pad_value: As for `Ragged`, like the options after it.
        pad_multiple: The padded length is rounded up to a multiple of this.
        time_major: Whether a batch is (time, batch, ...).
        shift: Frame t holds frame t + shift.
        pad_side: "right" or "left".
        mask: Whether to add `x_mask`, which is false at padding.

    Example:
        >>> import soundfile
        >>> soundfile.write("a.flac", np.zeros(4000), 8000)
        >>> soundfile.write("b.wav", np.zeros((4410, 2)), 44_100)
        >>> audio = bl.Audio(["a.flac", "b.wav"], sample_rate=16_000, mono=True)
        >>> batch = next(iter(bl.Loader({"audio": audio}, bl.Sequential(2))))
        >>> batch["audio"].shape, batch["audio_lengths"].tolist()
        ((2, 8000), [8000, 1600])
    """

    __slots__ = ("_clips", "_decoder", "_durations", "_mono", "_padding", "_sample_rate")
    _KIND = "audio"

    def __init__(
        self,
        sources: Any,
        *,
        durations: ArrayLike | None = None,
        sample_rate: int | None = None,
        mono: bool = False,
        pad_value: float = 0,
        pad_multiple: int = 1,
        time_major: bool = False,
        shift: int = 0,
        pad_side: Literal["right", "left"] = "right",
        mask: bool = False,
    ) -> None:
        self._clips = sources if isinstance(sources, Clips) else _clips_in(sources)
        self._durations = None if durations is None else _checked_durations(durations, len(self))
        asked = options_of_feature(_feature_of(sources))
        rate = asked["sample_rate"] if sample_rate is None else sample_rate
        self._sample_rate = optional_integer(
            "sample_rate", rate, minimum=1, maximum=_MAX_SAMPLE_RATE
        )
        self._mono = flag("mono", mono) or asked["mono"]
        padding: dict[str, Any] = {"pad_value": pad_value, "pad_multiple": pad_multiple}
        padding.update(time_major=time_major, shift=shift, pad_side=pad_side, mask=mask)
        self._padding = _silence([], (), padding)._describe().options
        del self._padding["dtype"]
        self._decoder: Decoder | None = None

    @property
    def sample_rate(self) -> int:
        """The frames in a second of a batch."""
        return self._sample_rate or self._decoder_of([self]).sample_rate

    @property
    def lengths(self) -> NDArray[np.int64]:
        """The frames of each row, or under `durations` the most that it may have. Read-only."""
        return self._decoder_of([self]).lengths[0].view()

    @property
    def paths(self) -> list[str]:
        """The path of each row's file, if the sources are paths."""
        paths, order = paths_in(self._clips.encoded), self._clips.order
        return paths if order is None or not paths else [paths[row] for row in order]

    def __len__(self) -> int:
        return len(self._clips)

    def __getitem__(self, row: SupportsIndex) -> NDArray[np.float32]:
        """One recording, decoded, and neither padded nor shifted."""
        number = checked_row(row, self)
        return self._decoder_of([self]).decode(number, 0, int(self.lengths[number]))

    def __repr__(self) -> str:
        return f"Audio({len(self):,} recordings)"

    def _describe(self) -> Description:
        clips = self._clips
        options = {"durations": self._durations, **self._traits()}
        arrays = {
            "chunks": {number: chunk.state() for number, chunk in enumerate(clips.encoded)},
            "spans": clips.spans,
            "order": clips.order,
            "headers": None if clips.headers is None else BorrowedArray(clips.headers),
        }
        return Description(self._KIND, options, arrays, shards=clips.shards())

    def _restore(self, options: dict[str, Any], arrays: dict[str, Any]) -> None:
        if "chunks" in arrays:
            encoded = [from_state(**each) for each in arrays["chunks"].values()]
        else:
            encoded = [JoinedFiles({role: arrays[role] for role in ("values", "offsets")})]
        clips = Clips(encoded, arrays.get("spans"), order=arrays.get("order"))
        if arrays["headers"] is not None:
            clips.headers = _checked_headers(borrow(arrays["headers"]), len(clips))
        Audio.__init__(self, clips, **options)

    def _traits(self) -> dict[str, object]:
        return {"sample_rate": self._sample_rate, "mono": self._mono, **self._padding}

    def _sizes(self, chunks: Sequence["Audio"]) -> Sequences:
        def lengths() -> NDArray[np.int64]:
            return np.concatenate(self._decoder_of(chunks).lengths)

        own = self._padding
        options = own["pad_multiple"], own["time_major"], own["shift"], own["pad_side"] == "left"
        estimated = any(chunk._chunk().durations is not None for chunk in chunks)
        return Sequences(lengths, *options, estimated=estimated)

    def _kernels(self, name: str, chunks: Sequence["Audio"], ragged_before: int) -> list[Kernel]:
        decoder = self._decoder_of(chunks)
        lengths = np.concatenate(decoder.lengths)
        # One Ragged holds only so many frames, which a large corpus exceeds.
        cuts = np.flatnonzero(np.diff(lengths.cumsum() // (MAX_LENGTH // 2))) + 1
        shapes = [_silence(n, decoder.frame_shape, self._padding) for n in np.split(lengths, cuts)]
        (padding,) = shapes[0]._kernels(name, shapes, ragged_before)
        return [padding._replace(build=partial(_decoding, padding, decoder))]

    def _saved(self, rows: Rows) -> Iterator[Description]:
        options = {**self._describe().options, "durations": None}
        if len(rows) == len(self):
            read_headers([self._clips])  # all at once, which is quicker
        files: list[tuple[bytes, Header]] = []
        size = 0
        for row in rows:
            if size > _SAVED_AT_ONCE:
                yield _as_saved(self._KIND, options, files)
                files, size = [], 0
            files.append(self._clips.as_file(int(row)))
            size += len(files[-1][0])
        yield _as_saved(self._KIND, options, files)

    def _exact_near(self, limit: int) -> "Audio":
        """The column, with true lengths wherever a duration leaves open whether its row fits."""
        if (durations := self._chunk().durations) is None:
            return self
        may_fit = (durations - SHORTER) * self.sample_rate <= limit
        rows = np.flatnonzero(may_fit & (self.lengths > limit)).tolist()
        if len(rows) > len(self) // _FEW:
            return self.replace(durations=None)
        durations = durations.copy()
        for row in rows:
            if fits(header := self._clips.header(row), durations[row]):
                durations[row] = max(header.frames / header.sample_rate - LONGER, 0)
        return self.replace(durations=durations) if rows else self

    def _chunk(self) -> Chunk:
        """Where a row is shifted or padded on the left, its true length must be known ahead."""
        needs_length = self._padding["shift"] or self._padding["pad_side"] == "left"
        return Chunk(self._clips, None if needs_length else self._durations)

    def _decoder_of(self, chunks: Sequence["Audio"]) -> Decoder:
        own = [chunk._chunk() for chunk in chunks]
        if len(own) > 1 or chunks[0] is not self:
            return Decoder(own, self._sample_rate, self._mono)
        self._decoder = self._decoder or Decoder(own, self._sample_rate, self._mono)
        return self._decoder


Audio.__module__ = "batchloom"  # as pickles name it


def seconds_of(column: Any) -> NDArray[np.float64]:
    """The true duration of each row of a column of `Audio`, whatever their rates."""
    chunked = as_chunked(column)
    chunks: Any = chunked.chunks
    read_headers([chunk._clips for chunk in chunks])
    seconds: NDArray[np.float64] = np.concatenate([chunk._clips.seconds() for chunk in chunks])
    return seconds if chunked.order is None else seconds[chunked.order]


def headers_of(column: Any) -> NDArray[np.int64]:
    """The frames, sample rate and channels of each row of a column of `Audio`."""
    chunked = as_chunked(column)
    chunks: Any = chunked.chunks
    headers: NDArray[np.int64] = np.concatenate(read_headers([chunk._clips for chunk in chunks]))
    return headers if chunked.order is None else headers[chunked.order]


def files_of(column: Any, count: int) -> list[str | bytes]:
    """The first rows of a column of `Audio`, each as the path or the bytes of a whole file."""
    chunked = as_chunked(column)
    chunks: Any = chunked.chunks
    starts = np.cumsum([0, *map(len, chunks)])
    stored = np.arange(min(count, len(chunked))) if chunked.order is None else chunked.order[:count]
    owners = starts.searchsorted(stored, "right") - 1
    rows = [
        (chunks[at]._clips, int(row - starts[at])) for at, row in zip(owners, stored, strict=True)
    ]
    return [clips.path(row) or clips.as_file(row)[0] for clips, row in rows]


def options_of_feature(feature: dict[str, Any]) -> dict[str, Any]:
    """The options that decode as an `Audio` feature of Hugging Face's does, from its fields."""
    mono = bool(feature.get("mono")) or feature.get("num_channels") == 1
    return {"sample_rate": feature.get("sampling_rate"), "mono": mono}


def _feature_of(sources: Any) -> dict[str, Any]:
    return dict(vars(sources.features)) if _is_of_datasets(sources) else {}


def _is_of_datasets(sources: Any) -> bool:
    return type(sources) is getattr(sys.modules.get("datasets"), "Column", None)


def _clips_in(sources: Any) -> Clips:
    order = None
    # A Dataset that was shuffled or filtered would give each row as a chunk of its own.
    if _is_of_datasets(sources) and getattr(sources.source, "_indices", None) is not None:
        stored = sources.source.data.column(sources.column_name)
        if not stored.null_count:
            sources, order = stored, sources.source._indices.column(0).to_numpy().astype(np.int64)
    found = files_in(sources, "use io.read")
    if isinstance(found, Shards):
        return Clips(tar_members(found.recordings()))
    if type(found) is not tuple:
        raise TypeError("Audio needs encoded files, as paths or bytes; for samples, use Ragged")
    return Clips(found, order=order)


def _silence(lengths: Any, frame_shape: tuple[int, ...], padding: dict[str, Any]) -> Ragged:
    """A column of these lengths that takes no memory, and whose kernel lays the batches out."""
    offsets = offsets_of(lengths)
    frames = np.broadcast_to(np.float32(0), (offsets.ends()[1], *frame_shape))
    return Ragged(frames, offsets.array, **padding)


def _decoding(padding: Kernel, decoder: Decoder, context: BuildContext) -> _core.Kernel:
    kernel: Any = padding.build(context)
    decoding: _core.Kernel = kernel.decoded_by(decoder)
    return decoding


def _as_saved(kind: str, options: dict[str, Any], files: list[tuple[bytes, Header]]) -> Description:
    headers = np.array([header for _, header in files], np.int64).reshape(-1, len(Header._fields))
    arrays = {
        "values": BorrowedArray(np.frombuffer(b"".join(file for file, _ in files), np.uint8)),
        "offsets": offsets_of([len(file) for file, _ in files]),
        "headers": BorrowedArray(headers),
    }
    return Description(kind, options, arrays, {"values": "offsets"})


def _checked_headers(stored: BorrowedArray, rows: int) -> NDArray[np.int64]:
    headers = stored.reading(lambda: np.array(stored.array(), np.int64))
    if (
        headers.shape != (rows, len(Header._fields))
        or not ((headers >= [0, 1, 1]) & (headers <= [MAX_LENGTH, 2**31, 2**16])).all()
    ):
        raise ValueError("the headers of its recordings are damaged")
    return headers


def _checked_durations(given: Any, rows: int) -> NDArray[np.float64]:
    seconds = np.array(given if hasattr(given, "__array__") else list(given))
    if seconds.shape != (rows,) or (rows and seconds.dtype.kind not in "iuf"):
        raise ValueError(
            f"durations needs a number of seconds for each of the {rows:,} recordings, not "
            f"{seconds.dtype}{list(seconds.shape)}"
        )
    if not (good := (seconds >= 0) & (seconds <= _MAX_SECONDS)).all():
        row = int(good.argmin())
        raise ValueError(
            f"the duration of row {row:,} is {seconds[row]}, not from 0 to {_MAX_SECONDS:,} seconds"
        )
    return read_only(seconds.astype(np.float64))
