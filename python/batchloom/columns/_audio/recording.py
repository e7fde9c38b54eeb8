"""One encoded recording, opened with soundfile.

libsndfile reads many a damaged file as a shorter one, and stops early in some whole ones. Both are
refused here.
"""

import io
import os
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from batchloom._util.optional import require

_START_BYTES = 1024
_CUT = re.compile(r"^ ?(?:data|riff|SSND)\s*: (\d+) \(should be (\d+)\)", re.MULTILINE)
_OGG_JUNK = "Junk after the last page"
_OGG_HOLE = re.compile("libogg reports a hole|Corrupted bitstream")
_OGG_PAGE = re.compile(rb"OggS\0.(.{8})(.{4})", re.DOTALL)  # its end in samples, and its stream
_OGG_PAGE_BYTES = 1 << 16  # at most
_PROMISED = re.compile(rb"(?:'ds64' chunk of|\nsample_count -i) (\d+)")  # RF64's and NIST's frames
_STREAMED = re.compile(rb"RIF[FX]....WAVE(?:(?!data).)*data\0{4}(?!LIST|(?i:id3) |\Z)", re.DOTALL)
_UNKNOWN_FRAMES = 2**63 - 1  # of a FLAC file that was written to a pipe
_UNKNOWN_SIZES = 0x7FFF0000  # and above: what programs write when their output is a pipe
_MP3_FRAME = re.compile(rb"\xff[\xe0-\xff]")
_XING = re.compile(rb"(?:Xing|Info)\0{3}([\1\3\5\7\x09\x0b\x0d\x0f]).{4}(.{4})", re.DOTALL)
_MORE_MP3 = re.compile(rb"(TAG.{125})?(ID3|\xff[\xe0-\xff])", re.DOTALL)
_MP3_GRANULE = 576  # samples
# An MP3 frame borrows bits from those before it, and libsndfile's seek reads too few of them.
_MP3_RUN_UP = 32 * _MP3_GRANULE
_COUNTED_AT_ONCE = 1 << 16  # frames


class Header(NamedTuple):
    frames: int
    sample_rate: int
    channels: int


class _Xing(NamedTuple):
    """The tag in which an MP3 file states its length."""

    end: int | None  # of its frames, in bytes


class Recording:
    """An open recording. `header` and `read` may each be called once, in that order."""

    def __init__(self, sound: Any, raw: Any, start: bytes, name: Callable[[], str]) -> None:
        self._sound, self._raw, self._start, self._name = sound, raw, start, name
        self.subtype: str = sound.subtype
        self._is_mp3 = self.subtype.startswith("MPEG")
        self._can_seek = sound.seekable()  # which GSM and some kinds of ADPCM cannot
        # Otherwise soundfile seeks after each read, which is slow, and upsets an MP3 decoder.
        sound._info.seekable = False
        self._has_moved = False
        self._xing = self._find_xing() if self._is_mp3 else None

    @property
    def stated(self) -> Header:
        """The header as libsndfile gives it, whose frames may be a guess."""
        return Header(self._sound.frames, self._sound.samplerate, self._sound.channels)

    @property
    def states_length(self) -> bool:
        """Whether the frames of `stated` are no guess."""
        if not self._is_mp3:
            return bool(self._sound.frames != _UNKNOWN_FRAMES)
        return self._xing is not None

    def header(self) -> Header:
        """The true header, of a file that is not cut short."""
        header = self.stated if self.states_length else self.stated._replace(frames=self._count())
        if self._start.startswith(b"fLaC"):  # whose decoder notices damage itself
            return header
        log = self._sound.extra_info
        if (cut := _CUT.search(log)) and int(cut[2]) < int(cut[1]) < _UNKNOWN_SIZES:
            raise self._cut_short(f"it has {cut[2]} of {cut[1]} bytes of samples")
        promised = _PROMISED.search(self._start + log.encode())
        if promised and header.frames < int(promised[1]):
            raise self._cut_short(f"it has {header.frames:,} of {int(promised[1]):,} frames")
        if self._xing and self._xing.end and _MORE_MP3.match(self._bytes_at(self._xing.end)):
            raise self._partly_read("is several MP3 files end to end")
        if _OGG_JUNK in log:
            self._require_whole_last_page(log)
        return header

    def read(self, first: int, end: int, dtype: DTypeLike = np.float32) -> NDArray[Any]:
        """These frames, of shape (frames, channels)."""
        start = max(first - _MP3_RUN_UP * self._is_mp3, 0) if self._can_seek else 0
        samples = np.empty((end - start, self._sound.channels), dtype)
        if end > first:
            if start or self._has_moved:
                self._sound.seek(start)
            found = start + len(self._sound.read(out=samples))
            # libsndfile leaves a damaged page out, so that all after it would come too early.
            if self._start.startswith(b"OggS") and _OGG_HOLE.search(self._sound.extra_info):
                raise OSError(f"{self._name()} is damaged: a page of it fails its checksum")
            if found < end:
                raise self._cut_short(f"it has {found:,} of {end:,} frames")
        return samples[first - start :]

    def _require_whole_last_page(self, log: str) -> None:
        """Checks an Ogg file that goes on after the last page that libsndfile found."""
        last = _OGG_PAGE.findall(self._bytes_at(-_OGG_PAGE_BYTES, _OGG_PAGE_BYTES))[-1:]
        if not last or last[0][1] != _OGG_PAGE.findall(self._start)[0][1]:
            raise self._partly_read("is several Ogg files end to end")
        if "end-of-stream" in log.lower() or f": {int.from_bytes(last[0][0], 'little')}" not in log:
            raise self._cut_short("its last page is not whole")

    def _count(self) -> int:
        self._has_moved = True
        frames = sum(iter(lambda: len(self._sound.read(_COUNTED_AT_ONCE, "float32")), 0))
        # libsndfile stops at the length that it guessed from the first frame.
        if self._is_mp3 and (frames % _MP3_GRANULE or _MP3_FRAME.match(self._raw.read(2))):
            raise self._partly_read("is an MP3 file that does not state its length")
        return frames

    def _find_xing(self) -> _Xing | None:
        first = 0
        if self._start.startswith(b"ID3"):  # whose size has seven bits in each byte
            first = 10 + sum(byte << 7 * place for place, byte in enumerate(self._start[9:5:-1]))
        if not (found := _XING.search(self._bytes_at(first))):
            return None
        has_size = found[1][0] & 2
        return _Xing(first + int.from_bytes(found[2], "big") if has_size else None)

    def _bytes_at(self, start: int, count: int = _START_BYTES) -> bytes:
        """Some of the file's bytes, from its end if `start` is negative. Its position is kept."""
        position = self._raw.tell()
        self._raw.seek(start if start >= 0 else max(self._raw.seek(0, os.SEEK_END) + start, 0))
        found: bytes = self._raw.read(count)
        self._raw.seek(position)
        return found

    def _partly_read(self, fault: str) -> OSError:
        return OSError(
            f"{self._name()} {fault}, and libsndfile would read only part of it; convert it to FLAC"
        )

    def _cut_short(self, evidence: str) -> OSError:
        return OSError(f"{self._name()} is cut short: {evidence}")


@contextmanager
def open_recording(raw: Any, name: Callable[[], str], *, copy: bool = False) -> Iterator[Recording]:
    """The recording in an unbuffered file, which this closes.

    With `copy`, bytes in memory first go to a file in memory, where the system has those.
    libsndfile then needs no callbacks, each of which takes the GIL and would swallow a Ctrl-C.
    """
    with ExitStack() as files:
        start = files.enter_context(raw).read(_START_BYTES)
        soundfile = require("soundfile", "reading audio", "audio")
        open_sound = _without_lock(soundfile.SoundFile)
        # A WAV file that was streamed may say that it has no samples. The largest size means "all".
        if empty := _STREAMED.match(start):
            raw = io.BytesIO(
                start[: empty.end() - 4] + b"\xff" * 4 + start[empty.end() :] + raw.read()
            )
        raw.seek(0)
        if copy and not isinstance(raw, io.FileIO) and hasattr(os, "memfd_create"):
            given, raw = raw, files.enter_context(io.FileIO(os.memfd_create("audio"), "r+"))
            shutil.copyfileobj(given, raw, 1 << 20)
            raw.seek(0)
        # libsndfile closes a descriptor if it fails, even one that it was told to leave open.
        source = os.dup(raw.fileno()) if isinstance(raw, io.FileIO) else raw
        try:
            yield Recording(files.enter_context(open_sound(source, "r")), raw, start, name)
        except soundfile.LibsndfileError as error:
            raise OSError(
                f"{name()} is damaged, or not WAV, FLAC, MP3 or Ogg: {error.error_string}"
            ) from None


@cache
def _without_lock(sound_file: type) -> Any:
    """The class of soundfile's files, without the lock under which it opens them.

    That lock only guards the text of an error. A loader's thread that waits for it would hang a
    fork, or a thread whose garbage collector stops the loader while it holds the lock.
    """
    return type("SoundFile", (sound_file,), {"_sf_error_lock": nullcontext()})
