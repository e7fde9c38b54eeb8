"""WAV and FLAC files, through soundfile."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from batchloom._util.optional import require
from batchloom._util.terminal import StatusLine
from batchloom.columns import Ragged
from batchloom.io._errors import require_memory
from batchloom.io._text import numbered_lines
from batchloom.io._utterances import locate, report_repeats

SUFFIXES = (".wav", ".flac")
_TOO_FINE_FOR_FLOAT32 = ("PCM_32", "DOUBLE")
# libsndfile reads a cut WAV file as a shorter one, and only its log tells.
_CUT = re.compile(r"^data\s*: (\d+) \(should be (\d+)\)", re.MULTILINE)
_UNKNOWN_SIZES = 0x7FFF0000  # and above: what programs write when their output is a pipe


class Recording(NamedTuple):
    path: Path
    frames: int
    sample_rate: int
    channels: int
    subtype: str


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
    files = [file for each in given for file in recordings_at(Path(each).expanduser())[1]]
    recordings = describe(files)
    require_alike(recordings)
    return decode(recordings, dtype_of(recordings))


def recordings_at(path: Path) -> tuple[list[str], list[Path]]:
    """The keys and the files of a folder, a wav.scp or one file."""
    if not path.is_dir():
        return _read_list(path) if is_list(path) else ([path.name], [path])
    every = sorted(each.relative_to(path) for each in path.rglob("*"))
    visible = (each for each in every if not any(part.startswith(".") for part in each.parts))
    keys = [str(each) for each in visible if each.suffix.lower() in SUFFIXES]
    return keys, [path / key for key in keys]


def is_list(path: Path) -> bool:
    return path.name.lower().removesuffix(".gz").endswith(".scp")


def _read_list(path: Path) -> tuple[list[str], list[Path]]:
    keys, files = [], []
    for number, line in numbered_lines(path, names_files=True):
        key, *rest = line.strip().split(maxsplit=1)
        if not rest or rest[0].endswith("|"):
            found = "a command, which is never run" if rest else "no file"
            raise ValueError(
                f"line {number:,} of {path} has {found}; write the audio to a WAV or FLAC file, "
                "and give its path after the key"
            )
        name = rest[0][1:-1] if rest[0][0] == rest[0][-1] == '"' else rest[0]
        keys.append(key)
        files.append(locate(name, path))
    report_repeats(keys, path)
    return keys, files


def describe(files: Sequence[Path]) -> list[Recording]:
    """From the headers alone."""
    if not files:
        raise ValueError("there are no audio files to read")
    recordings: list[Recording] = []
    for path in files:
        with _open(path) as file:
            own = Recording(path, file.frames, file.samplerate, file.channels, file.subtype)
            cut = _CUT.search(file.extra_info)
        if cut and int(cut[2]) < int(cut[1]) < _UNKNOWN_SIZES:
            raise OSError(f"{path} is cut short: it has {cut[2]} of {cut[1]} bytes of samples")
        recordings.append(own)
    return recordings


def require_alike(recordings: Sequence[Recording]) -> None:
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


def dtype_of(recordings: Iterable[Recording]) -> np.dtype[Any]:
    return np.dtype("f8" if any(r.subtype in _TOO_FINE_FOR_FLOAT32 for r in recordings) else "f4")


def decode(
    recordings: Sequence[Recording], dtype: np.dtype[Any], *, quiet: bool = False
) -> dict[str, Any]:
    channels = recordings[0].channels
    require_memory(sum(each.frames for each in recordings) * channels * dtype.itemsize)
    offsets = np.cumsum([0, *(each.frames for each in recordings)])
    samples = np.empty((offsets[-1], channels), dtype)
    with StatusLine(delay=np.inf if quiet else 0.5) as status:
        for row, recording in enumerate(recordings):
            status.show(f"reading audio: {row:,} of {len(recordings):,} files")
            with _open(recording.path) as file:
                try:
                    read = len(file.read(out=samples[offsets[row] : offsets[row + 1]]))
                except RuntimeError as error:
                    raise OSError(f"{recording.path} is cut short or corrupt: {error}") from None
            if read != recording.frames:
                raise OSError(
                    f"{recording.path} is cut short: it has {read:,} of {recording.frames:,} frames"
                )
    return {
        "audio": Ragged(samples[:, 0] if channels == 1 else samples, offsets),
        "sample_rate": np.array([each.sample_rate for each in recordings], np.int64),
    }


def _open(path: Path) -> Any:
    soundfile = require("soundfile", "reading audio", "audio")
    path.open("rb").close()  # libsndfile calls each such failure a "System error"
    try:
        return soundfile.SoundFile(os.fsencode(path))
    except (RuntimeError, TypeError) as error:
        reason = getattr(error, "error_string", error)
        raise OSError(f"{path} is not a WAV or FLAC file, or is damaged: {reason}") from None
