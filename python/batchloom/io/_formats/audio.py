"""Audio files: in folders, and in Kaldi's lists."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from batchloom._listing.folder import AUDIO_EXTENSIONS
from batchloom._util.paths import files_under
from batchloom._util.terminal import StatusLine
from batchloom.columns import Audio, Clips, ListedFiles, Ragged, read_headers
from batchloom.io._errors import require_memory
from batchloom.io._formats.media import MediaFiles
from batchloom.io._source import Columns, Record, plain_name
from batchloom.io._text import numbered_lines
from batchloom.io._utterances import locate, report_repeats

Span = tuple[float, float]  # in seconds; an end below 0 is the recording's

_MOST_SECONDS = 2**32
_TOO_FINE_FOR_FLOAT32 = ("PCM_32", "DOUBLE")


class Clip(NamedTuple):
    path: Path | str
    span: Span | None = None


def read_audio(paths: str | os.PathLike[str] | Iterable[str | os.PathLike[str]]) -> dict[str, Any]:
    """Decodes audio files into memory, as the columns `audio` and `sample_rate`.

    `audio` is a `Ragged` with a row for each file, of shape (frames,) for one channel and
    (frames, channels) for more. Samples lie from -1 to 1. They are float32, or float64 if a file
    has 32-bit integers or doubles. Nothing is resampled or mixed down: files that differ in sample
    rate or in channels raise a ValueError that names two of them. `Audio` can do both, and needs
    no memory for the corpus.

    Args:
        paths: A file, a folder, a list of them, or a Kaldi `wav.scp` of keys and plain paths.

    Example:
        >>> import soundfile
        >>> soundfile.write("a.wav", np.zeros(800), 16_000)
        >>> soundfile.write("b.flac", np.zeros(1200), 16_000)
        >>> bl.io.read_audio(["a.wav", "b.flac"])["audio"].lengths.tolist()
        [800, 1200]
    """
    given = [paths] if isinstance(paths, (str, os.PathLike)) else paths
    files: list[Path] = []
    for path in (Path(each).expanduser() for each in given):
        if path.is_dir():
            files += sorted(Path(name) for name in files_under(path) if is_audio(name))
        else:
            files += _read_list(path).values() if is_list(path) else [path]
    if not files:
        raise ValueError("there are no audio files to read")
    return _decoded(clips_of(list(map(Clip, files))))


class AudioFiles(MediaFiles):
    """`key`, `audio`, `sample_rate`, and `label` if each class has a folder."""

    def open(self) -> list[str]:
        self.files = sorted(self.files)
        return ["key", "audio", "sample_rate", *self.open_classes()]

    def items(self) -> Sequence[Any]:
        return list(map(Clip, self.files))

    def cut(self, record: Record, span: Span) -> Record:
        """The record of a part of a recording."""
        key, (label, clip) = record
        if clip.span:
            raise ValueError("both segments and the column 'offset' cut the recordings; drop one")
        return key, (label, Clip(clip.path, span))

    def columns_of(self, records: Sequence[Record], names: Sequence[str]) -> Columns:
        clips = clips_of([clip for _, (_, clip) in records])
        columns = {"audio": Audio(clips), **self.labels_of(records)}
        if "sample_rate" in names:
            columns["sample_rate"] = read_headers([clips])[0][:, 1].copy()
            clips.lengths()  # which refuses a span that is not within its recording
        return columns


class AudioList(AudioFiles):
    """Kaldi's wav.scp, or the `segments` that cut the recordings of the wav.scp beside it."""

    def open(self) -> list[str]:
        is_cut = self.path.name == "segments"
        files = _read_list(self.path.with_name("wav.scp") if is_cut else self.path)
        self._rows = [(key, Clip(path)) for (_, key), path in files.items()]
        if is_cut:
            whole, lines = dict(self._rows), numbered_lines(self.path)
            self._rows = [_segment(number, line, whole) for number, line in lines]
        return ["key", "audio", "sample_rate"]

    def records(self) -> list[Record]:
        return [(key, (0, clip)) for key, clip in self._rows]


def clips_of(rows: Sequence[Clip]) -> Clips:
    """Rows that all have a span, or none of which has."""
    spans = np.array([row.span for row in rows], np.float64) if rows and rows[0].span else None
    return Clips([ListedFiles([os.fspath(row.path) for row in rows])], spans)


def is_audio(name: str) -> bool:
    return name.lower().endswith(AUDIO_EXTENSIONS)


def is_list(path: Path) -> bool:
    return plain_name(path).suffix.lower() == ".scp"


def _segment(number: int, line: str, recordings: dict[str, Clip]) -> tuple[str, Clip]:
    try:
        key, name, *times = line.split()
        start, end = map(float, times)
        if abs(start) + abs(end) < _MOST_SECONDS:
            return key, recordings[name]._replace(span=(start, end))
    except (KeyError, ValueError):
        pass
    raise ValueError(f"line {number:,} needs a key, a recording of wav.scp, a start and an end")


def _read_list(path: Path) -> dict[tuple[int, str], Path]:
    """The files of a wav.scp, by line and key."""
    files = {}
    for number, line in numbered_lines(path):
        key, *rest = line.strip().split(maxsplit=1)
        if not rest or rest[0].endswith("|"):
            found = "a command, which is never run" if rest else "no file"
            raise ValueError(
                f"line {number:,} of {path} has {found}; write the audio to a WAV or FLAC file, "
                "and give its path after the key"
            )
        name = rest[0][1:-1] if rest[0][0] == rest[0][-1] == '"' else rest[0]
        files[number, key] = locate(name, path)
    report_repeats((key for _, key in files), path)
    return files


def _decoded(clips: Clips) -> Columns:
    (headers,) = read_headers([clips])
    for what, values in ("a sample rate", headers[:, 1]), ("a channel count", headers[:, 2]):
        if other := int(np.argmax(values != values[0])):
            raise ValueError(
                f"{clips.name(other)} has {what} of {values[other]}, but {clips.name(0)} has "
                f"{values[0]}; convert one kind of file, or read each kind by itself"
            )
    offsets, channels = np.cumsum([0, *headers[:, 0]]), headers[0, 2]
    samples = _room_for(offsets[-1], channels, np.float32)
    with StatusLine(delay=1) as status:
        for row in range(len(clips)):
            status.show(f"reading audio: {row:,} of {len(clips):,} files")
            with clips.open(row) as recording:
                if recording.subtype in _TOO_FINE_FOR_FLOAT32 and samples.dtype != np.float64:
                    before, samples = samples, _room_for(offsets[-1], channels, np.float64)
                    samples[: offsets[row]] = before[: offsets[row]]
                own = recording.read(0, headers[row, 0], samples.dtype)
            samples[offsets[row] : offsets[row + 1]] = own
    audio = Ragged(samples[:, 0] if channels == 1 else samples, offsets)
    return {"audio": audio, "sample_rate": headers[:, 1].copy()}


def _room_for(frames: int, channels: int, dtype: Any) -> Any:
    require_memory(int(frames) * int(channels) * np.dtype(dtype).itemsize)
    return np.empty((frames, channels), dtype)
