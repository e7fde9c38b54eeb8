"""Kaldi's tables, and audio files."""

from collections.abc import Iterator, Sequence

from batchloom.columns import Objects
from batchloom.io import _audio
from batchloom.io._kaldi.read import kaldi_records, read_kaldi
from batchloom.io._source import ARRAY_BYTES, Columns, Source
from batchloom.io._utterances import Record, collect

_KEY = "key"


class KaldiSource(Source):
    """`key`, and `features` or `labels`."""

    def open(self) -> list[str]:
        first = next(kaldi_records(self._specifier), None)
        self._name = "labels" if first and first[1].dtype.kind == "i" else "features"
        return [_KEY, self._name]

    def read(self, names: Sequence[str]) -> Columns:
        keys, column = read_kaldi(self._specifier)
        return _picked({_KEY: Objects(keys), self._name: column}, names)

    def chunks(self, names: Sequence[str]) -> Iterator[Columns]:
        records: list[Record] = []
        size = 0
        for key, array in kaldi_records(self._specifier):
            # An empty matrix does not show its width, so no chunk begins with one.
            if size > ARRAY_BYTES and len(array):
                yield self._collected(records, names)
                records, size = [], 0
            records.append((key, array))
            size += array.nbytes and array.nbytes + 256
        yield self._collected(records, names)

    def stored_bytes(self) -> int:
        return 0 if _audio.is_list(self.path) or not self.path.exists() else super().stored_bytes()

    @property
    def _specifier(self) -> str:
        return str(self.path) if self.path.exists() else self.label

    def _collected(self, records: list[Record], names: Sequence[str]) -> Columns:
        keys, column = collect(records, self.label, {})
        return _picked({_KEY: Objects(keys), self._name: column}, names)


class AudioSource(Source):
    """A file, a folder of them or a wav.scp: `key`, and the columns of `read_audio`."""

    def open(self) -> list[str]:
        self._keys, files = _audio.recordings_at(self.path)
        if _audio.is_list(self.path) and self.path.with_name("segments").exists():
            self.note("each row is a whole recording; the segments file is not applied")
        self.recordings = _audio.describe(files)
        if not self.options.for_lengths:
            _audio.require_alike(self.recordings)
        self._dtype = _audio.dtype_of(self.recordings)
        return [_KEY, "audio", "sample_rate"]

    def read(self, names: Sequence[str]) -> Columns:
        return self._rows(slice(None), names)

    def chunks(self, names: Sequence[str]) -> Iterator[Columns]:
        first = size = 0
        for end, recording in enumerate(self.recordings, 1):
            size += recording.frames * recording.channels * self._dtype.itemsize
            if size > ARRAY_BYTES or end == len(self.recordings):
                self.progress = first / len(self.recordings)
                yield self._rows(slice(first, end), names)
                first, size = end, 0

    def _rows(self, rows: slice, names: Sequence[str]) -> Columns:
        columns = _audio.decode(self.recordings[rows], self._dtype, quiet=self.options.for_saving)
        return _picked({_KEY: Objects(self._keys[rows]), **columns}, names)


def _picked(columns: Columns, names: Sequence[str]) -> Columns:
    return {name: columns[name] for name in names}
