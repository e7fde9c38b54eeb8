"""WAV and FLAC files, through soundfile."""

import io
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from batchloom._util.optional import require
from batchloom._util.paths import files_under
from batchloom._util.terminal import StatusLine
from batchloom.columns import Ragged
from batchloom.io._errors import require_memory
from batchloom.io._formats.media import MediaFiles
from batchloom.io._source import Columns, Record, plain_name
from batchloom.io._text import numbered_lines
from batchloom.io._utterances import locate, report_repeats

SUFFIXES = (".wav", ".flac", ".sph")
_TOO_FINE_FOR_FLOAT32 = ("PCM_32", "DOUBLE")
# libsndfile reads a cut file as a shorter one, and only its log tells.
_CUT = re.compile(r"^ ?(?:data|riff|SSND)\s*: (\d+) \(should be (\d+)\)", re.MULTILINE)
_PROMISED = re.compile(rb"(?:'ds64' chunk of|\nsample_count -i) (\d+)")  # RF64's and NIST's frames
_STREAMED = re.compile(rb"RIF[FX]....WAVE(?:(?!data).)*data\0{4}(?!LIST|(?i:id3) |\Z)", re.DOTALL)
_UNKNOWN_FRAMES = 2**63 - 1  # of a FLAC file that was written to a pipe
_UNKNOWN_SIZES = 0x7FFF0000  # and above: what programs write when their output is a pipe


class Recording(NamedTuple):
    path: Path
    frames: int
    sample_rate: int
    channels: int
    subtype: str
    start: int = 0  # the first of `frames`, if they are a segment of the file


def read_audio(paths: str | os.PathLike[str] | Iterable[str | os.PathLike[str]]) -> dict[str, Any]:
    """Reads WAV and FLAC files into memory, as the columns `audio` and `sample_rate`.

    `audio` is a `Ragged` with a row for each file, of shape (frames,) for one channel and
    (frames, channels) for more. Samples lie from -1 to 1. They are float32, or float64 if a file
    has 32-bit integers or doubles. Nothing is resampled or mixed down: files that differ in sample
    rate or in channels raise a ValueError that names two of them.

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
            files += sorted(Path(n) for n in files_under(path) if n.lower().endswith(SUFFIXES))
        else:
            files += _read_list(path).values() if is_list(path) else [path]
    recordings = _describe(files)
    return _decode(recordings, _common_dtype(recordings))


class AudioFiles(MediaFiles):
    """`key`, the columns of `read_audio`, and `label` if each class has a folder."""

    def open(self) -> list[str]:
        self.files = sorted(self.files)
        self.recordings = _describe(self.files)
        return ["key", "audio", "sample_rate", *self.open_classes()]

    def items(self) -> Sequence[Any]:
        return self.recordings

    def size_of(self, item: Any) -> int:
        return int(4 * item[1].frames * item[1].channels)

    @cached_property
    def _dtype(self) -> Any:
        return _common_dtype(self.recordings)

    def columns_of(self, records: Sequence[Record], names: Sequence[str]) -> Columns:
        recordings = [recording for _, (_, recording) in records]
        rates = np.array([each.sample_rate for each in recordings], np.int64)
        decoded = _decode(recordings, self._dtype) if "audio" in names else {"sample_rate": rates}
        return {**decoded, **self.labels_of(records)}


class AudioList(AudioFiles):
    """Kaldi's wav.scp, or the `segments` that cut the recordings of the wav.scp beside it."""

    def open(self) -> list[str]:
        is_cut = self.path.name == "segments"
        files = _read_list(self.path.with_name("wav.scp") if is_cut else self.path)
        self.recordings = _describe(list(files.values()))
        self._rows = [(key, each) for (_, key), each in zip(files, self.recordings, strict=True)]
        if is_cut:
            whole, lines = dict(self._rows), numbered_lines(self.path)
            self._rows = [_segment(number, line, whole) for number, line in lines]
        return ["key", "audio", "sample_rate"]

    def records(self) -> list[Record]:
        return [(key, (0, recording)) for key, recording in self._rows]


def _segment(number: int, line: str, recordings: dict[str, Recording]) -> tuple[str, Recording]:
    """As in Kaldi, an end of -1 is the recording's, and so is one up to half a second past it."""
    try:
        key, name, *times = line.split()
        whole = recordings[name]
        start, end = (round(float(each) * whole.sample_rate) for each in times)
        if end < 0 or whole.frames < end <= whole.frames + whole.sample_rate / 2:
            end = whole.frames
        if 0 <= start <= end <= whole.frames:
            return key, whole._replace(start=start, frames=end - start)
    except (KeyError, ValueError, OverflowError):
        pass
    raise ValueError(f"line {number:,} needs a key, a recording, and a start and an end within it")


def is_list(path: Path) -> bool:
    return plain_name(path).suffix.lower() == ".scp"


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


def _describe(files: Sequence[Path]) -> list[Recording]:
    """The recordings, as far as their headers tell."""
    if not files:
        raise ValueError("there are no audio files to read")
    recordings = []
    for path in files:
        with _open(path) as file:
            frames, log = file.frames, file.extra_info
            if frames == _UNKNOWN_FRAMES:
                frames = sum(iter(lambda: len(file.read(1 << 16)), 0))
            recordings.append(Recording(path, frames, file.samplerate, file.channels, file.subtype))
            with path.open("rb") as header:
                promised = _PROMISED.search(header.read(1024) + log.encode())
        if (cut := _CUT.search(log)) and int(cut[2]) < int(cut[1]) < _UNKNOWN_SIZES:
            raise OSError(f"{path} is cut short: it has {cut[2]} of {cut[1]} bytes of samples")
        if promised and frames < int(promised[1]):
            raise OSError(f"{path} is cut short: it has {frames:,} of {int(promised[1]):,} frames")
    return recordings


def _common_dtype(recordings: Sequence[Recording]) -> Any:
    """The dtype that holds every sample. Recordings that differ otherwise are refused."""
    first = recordings[0]
    for own in recordings:
        for what, ours, theirs in (
            ("a sample rate", own.sample_rate, first.sample_rate),
            ("a channel count", own.channels, first.channels),
        ):
            if ours != theirs:
                raise ValueError(
                    f"{own.path} has {what} of {ours}, but {first.path} has {theirs}; convert one "
                    "kind of file, or read each kind by itself"
                )
    return np.dtype("f8" if any(r.subtype in _TOO_FINE_FOR_FLOAT32 for r in recordings) else "f4")


def _decode(recordings: Sequence[Recording], dtype: np.dtype[Any]) -> Columns:
    channels = recordings[0].channels
    require_memory(sum(each.frames for each in recordings) * channels * dtype.itemsize)
    offsets = np.cumsum([0, *(each.frames for each in recordings)])
    samples = np.empty((offsets[-1], channels), dtype)
    with StatusLine(delay=1) as status:
        for row, recording in enumerate(recordings):
            status.show(f"reading audio: {row:,} of {len(recordings):,} files")
            with _open(recording.path) as file:
                if recording.start:
                    file.seek(recording.start)
                read = len(file.read(out=samples[offsets[row] : offsets[row + 1]]))
            if read != recording.frames:
                raise OSError(
                    f"{recording.path} is cut short: it has {read:,} of {recording.frames:,} frames"
                )
    return {
        "audio": Ragged(samples[:, 0] if channels == 1 else samples, offsets),
        "sample_rate": np.array([each.sample_rate for each in recordings], np.int64),
    }


@contextmanager
def _open(path: Path) -> Iterator[Any]:
    soundfile = require("soundfile", "reading audio", "audio")
    with path.open("rb") as raw:  # libsndfile would call each failure here a "System error"
        start = raw.read(1024)
    source: Any = os.fsencode(path)
    # A WAV file that was streamed may say that it has no samples. The largest size means "all".
    if empty := _STREAMED.match(start):
        rest = path.read_bytes()[empty.end() :]
        source = io.BytesIO(start[: empty.end() - 4] + b"\xff" * 4 + rest)
    try:
        with soundfile.SoundFile(source) as file:
            if file.frames == _UNKNOWN_FRAMES:  # soundfile would seek after each read, and fail
                file._info.seekable = False
            yield file
    except (RuntimeError, TypeError) as error:
        reason = getattr(error, "error_string", error)
        raise OSError(f"{path} is not a WAV or FLAC file, or is damaged: {reason}") from None
